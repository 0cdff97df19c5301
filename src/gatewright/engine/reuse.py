"""`ReuseOptions` and `StaleResults`: how a submission treats a stored run with the same id."""

from dataclasses import dataclass

from gatewright._text import pluralize
from gatewright.errors import Refused, UsageError


@dataclass(frozen=True)
class ReuseOptions:
    keep: bool = False
    again: bool = False
    fresh: bool = False
    corrected: bool = False
    repeat_effects: bool = False

    def __post_init__(self) -> None:
        if self.keep and self.is_rerun:
            raise UsageError(
                "keep=True uses the stored results, and again=True or fresh=True replaces them.",
                code="conflicting_reuse_options",
                hint="Pass only one of them.",
            )
        if self.repeat_effects and not (self.is_rerun or self.corrected):
            raise UsageError(
                "repeat_effects=True applies only to runs that are replaced.",
                code="repeat_effects_without_rerun",
                hint="Also pass again=True, fresh=True or corrected=True.",
            )

    @property
    def is_rerun(self) -> bool:
        return self.again or self.fresh


class StaleResults(Refused):
    """Stored results for the given ids came from other code, prompts or models. Nothing was run.

    Args:
        count: The number of stale rows, which is also an attribute.
        cause: What differs, such as `"other models"`.
        has_effects: Whether the graph has an effect, likewise.
    """

    code = "stale_results"

    def __init__(self, count: int, cause: str, *, has_effects: bool) -> None:
        hint = (
            "Pass keep=True to use those results, again=True to run them again with each reply whose request has not "
            "changed, or fresh=True to reuse nothing."
        )
        if has_effects:
            hint += " Rows that have had an effect run again only with repeat_effects=True."
        super().__init__(f"{pluralize(count, 'row')} ended under {cause}.", hint=hint)
        self.count = count
        self.has_effects = has_effects

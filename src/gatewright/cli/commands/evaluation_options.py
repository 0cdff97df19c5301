"""The option groups that `eval`, `ladder` and `calibrate` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from gatewright.cli.options import DbOption, JsonOption, ModelOption, parse_assignments
from gatewright.engine.loading.targets import load_object


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class MeasurementOptions:
    """The flags that control how the cases are run and where the report is written."""

    repeats: Annotated[int, Parameter(help="The number of runs of each case. Each run makes its own calls.")] = 1
    html_path: Annotated[
        Path | None, Parameter(name="--html", help="Write the report as one self-contained HTML page.")
    ] = None
    output_path: Annotated[
        Path | None, Parameter(name=("--output", "-o"), help="Write each run's result to .csv, .tsv, .jsonl or .xlsx.")
    ] = None
    model_specs: ModelOption = None
    concurrency: Annotated[int | None, Parameter(help="The number of concurrent runs. Defaults to 32.")] = None
    db: DbOption = None
    as_json: JsonOption = False
    # These two flags are accepted and ignored: an evaluation always runs the current code and reuses its replies.
    keep: Annotated[bool, Parameter(show=False)] = False
    again: Annotated[bool, Parameter(show=False)] = False
    fresh: Annotated[
        bool, Parameter(help="Send every request again. Without it, an identical request reuses its stored reply.")
    ] = False


@Parameter(name="*", group=Group("Scoring", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class ScoringOptions:
    """The flags that control how a case is scored, and what replaces its reviews and effects."""

    scorer: Annotated[
        list[str] | None,
        Parameter(json_list=False, help="exact, loose, contains, f1, done, or a function or a gate as file.py:name."),
    ] = None
    reviews: Annotated[
        Literal["hold", "accept", "reject"],
        Parameter(help="The decision for every review. hold, the default, ends the case as waiting."),
    ] = "hold"
    stand_in: Annotated[
        list[str] | None,
        Parameter(
            json_list=False,
            metavar="EFFECT=TARGET",
            help="A function, as file.py:name, to call instead of an effect. An evaluation runs no effect.",
        ),
    ] = None

    def load_arguments(self) -> dict[str, Any]:
        """Import the scorers and stand-ins, and return the keyword arguments of `evaluate` and `ladder`."""
        stand_in_targets = parse_assignments(self.stand_in or (), "--stand-in", "EFFECT=file.py:name")
        return {
            "scorers": [load_object(name) if ":" in name else name for name in self.scorer or ()],
            "reviews": self.reviews,
            "stand_ins": {effect: load_object(target) for effect, target in stand_in_targets.items()},
        }


DEFAULT_MEASUREMENT_OPTIONS = MeasurementOptions()
DEFAULT_SCORING_OPTIONS = ScoringOptions()

"""Prompts at the terminal for a decision on each open review."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gatewright._text import escape_for_terminal, truncate_value
from gatewright.cli.errors import format_error
from gatewright.cli.rendering.formatting import format_status
from gatewright.cli.rendering.output import print_error, print_result
from gatewright.cli.rendering.queue_views import print_review
from gatewright.engine.engine import Engine
from gatewright.engine.operations.queue_records import Review
from gatewright.engine.operations.reviews import UNCHANGED
from gatewright.errors import Refused, UsageError

_ACTIONS_BY_REVIEW_KIND = {
    "gate": ("accept", "edit", "reject", "skip", "quit"),
    "effect": ("try again", "happened", "reject", "skip", "quit"),
}
_MAX_PROMPT_VALUE_LENGTH = 50


def parse_edit(text: str, current_value: Any) -> Any:
    """Parse `text` as JSON. If `current_value` is a string, its replacement needs no quotes."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        if isinstance(current_value, str):
            return text
        has_fields = isinstance(current_value, dict) and current_value
        example = json.dumps({next(iter(current_value)): "..."}) if has_fields else "[1, 2]"
        raise UsageError(
            f"The edit is not valid JSON ({error}).", code="invalid_edit_json", hint=f"Write it like '{example}'."
        ) from None
    return text if isinstance(current_value, str) and not isinstance(value, str) else value


class ReviewSession:
    """Shows reviews one at a time, and stores each decision as soon as it is made."""

    def __init__(self, engine: Engine, reviewer: str | None) -> None:
        self._engine = engine
        self._reviewer = reviewer
        self._editor_text: str | None = None
        """The last edit of the current review. If it was refused, the editor reopens with it."""

    def decide_reviews(self, reviews: Iterable[Review]) -> int:
        """Prompt until `reviews` is exhausted or the user quits, and return the number of decisions."""
        decision_count = 0
        if sys.stdin.isatty():
            with suppress(ImportError):
                import readline  # noqa: F401 (importing it enables line editing in `input`)
        with suppress(EOFError, KeyboardInterrupt):
            for listed_review in reviews:
                # Another reviewer may have decided it since it was listed.
                review = self._engine.review(listed_review.id)
                if review.status == "open":
                    print_result()
                    print_review(review)
                    if self._decide_review(review):
                        decision_count += 1
        return decision_count

    def _decide_review(self, review: Review) -> bool:
        """Return whether a decision was stored. Quitting raises `EOFError`, as the end of the input does."""
        self._editor_text = None
        while (action := _prompt_for_action(_ACTIONS_BY_REVIEW_KIND[review.kind])) != "skip":
            if action == "quit":
                raise EOFError
            try:
                if decided_review := self._apply_action(review, action):
                    edit_suffix = "" if decided_review.edit is None else " with an edit"
                    print_result(format_status(decided_review.status), edit_suffix)
                    return True
            except (Refused, UsageError) as error:
                print_error(format_error(error))
                if self._engine.review(review.id).status != "open":
                    break
        return False

    def _apply_action(self, review: Review, action: str) -> Review | None:
        """Return the decided review, or None if the action was an edit that changed nothing."""
        match action:
            case "reject":
                return self._engine.reject(review, input("Reason: ").strip() or None, by=self._reviewer)
            case "happened":
                response = input("The effect's result as JSON, if it has one: ").strip()
                result = parse_edit(response, None) if response else UNCHANGED
                return self._engine.accept(review, happened=True, edit=result, by=self._reviewer)
            case "edit":
                editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
                edit = self._edit_in_editor(editor, review.value) if editor else _edit_by_field(review.value)
                if edit == review.value:
                    print_result("Nothing was changed.")
                    return None
                return self._engine.accept(review, edit=edit, by=self._reviewer)
            case _:
                return self._engine.accept(review, by=self._reviewer)

    def _edit_in_editor(self, editor: str, value: Any) -> Any:
        initial_text = self._editor_text or json.dumps(value, indent=2, ensure_ascii=False) + "\n"
        with TemporaryDirectory(prefix="gatewright-") as directory:
            path = Path(directory, "value.json")
            path.write_text(initial_text, encoding="utf-8")
            try:
                subprocess.run([*shlex.split(editor, posix=os.name == "posix"), path], check=True)
                self._editor_text = path.read_text(encoding="utf-8-sig")
            except (OSError, ValueError, subprocess.CalledProcessError) as error:
                raise UsageError(
                    f"The editor {editor} failed, and nothing was recorded: {error}", code="editor_failed"
                ) from None
        return parse_edit(self._editor_text, None)


def _prompt_for_action(actions: tuple[str, ...]) -> str:
    """Prompt until the response is a prefix of one of `actions`, and return that action."""
    menu = "  ".join(f"[{action[0]}]{action[1:]}" for action in actions)
    while True:
        response = input(f"\n{menu} > ").strip().lower()
        for action in actions:
            if response and action.startswith(response):
                return action


def _edit_by_field(value: Any) -> Any:
    print_result("Press Enter to keep a value, or type null to clear it. Set EDITOR to use an editor.", style="dim")
    if isinstance(value, dict):
        return {name: _prompt_for_value(name, field_value) for name, field_value in value.items()}
    return _prompt_for_value("value", value)


def _prompt_for_value(name: str, current_value: Any) -> Any:
    prompt = f"  {name} [{truncate_value(current_value, _MAX_PROMPT_VALUE_LENGTH)}]: "
    response = input(escape_for_terminal(prompt)).strip()
    if not response:
        return current_value
    if response == "null":
        return None
    # The type of a null field is unknown here, so it is treated as a string unless the response is an array or object.
    is_text = current_value is None and not response.startswith(("[", "{"))
    return parse_edit(response, "" if is_text else current_value)

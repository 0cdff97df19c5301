"""Formats statuses, values, usage and suggested commands."""

import dataclasses
import shlex
from typing import Any

from rich.text import Text

from gatewright._text import dump_json, format_total_cost, pluralize, truncate_value
from gatewright.cli.rendering.output import make_text, print_result
lazy from gatewright.engine.batch.batch import Batch

_STATUSES_BY_COLOR = {
    "green": ("done", "accept", "accepted", "happened", "ok"),
    "yellow": ("stopped", "unsure", "expired", "paused", "reject", "rejected"),
    "magenta": ("waiting", "open"),
    "red": ("failed", "bad row", "failure", "problem"),
    "cyan": ("running", "queued"),
}
_STYLES_BY_STATUS = {status: f"bold {color}" for color, statuses in _STATUSES_BY_COLOR.items() for status in statuses}


def get_status_style(status: str) -> str:
    return _STYLES_BY_STATUS.get(status, "")


def format_status(status: str) -> Text:
    """Return a status or an outcome in its color."""
    return make_text(status, get_status_style(status))


def print_heading(status: str, title: str, subtitle: str) -> None:
    """Print the first line of a run, a review or a dead letter."""
    parts = [format_status(status), make_text(title, "bold"), make_text(subtitle, "dim")]
    print_result(Text("  ").join(part for part in parts if part))


def format_value(value: Any, max_length: int | None = None) -> str:
    """Return JSON-compatible data with one field or item per line, truncated to `max_length` characters."""
    if isinstance(value, dict) and value:
        text = "\n".join(f"{name}: {_format_item(item)}" for name, item in value.items())
    elif isinstance(value, list) and value:
        text = "\n".join(f"- {_format_item(item)}" for item in value)
    else:
        text = _format_item(value)
    if max_length is None or len(text) <= max_length:
        return text
    return f"{text[:max_length]}… ({len(text) - max_length:,} more characters)"


def format_inline_value(value: Any, max_length: int = 80) -> str:
    """Return JSON-compatible data as one line of at most `max_length` characters."""
    separator = "; " if isinstance(value, dict) else " "
    # `truncate_value` collapses whitespace, so it needs more than `max_length` characters to fill the line.
    return truncate_value(format_value(value, max_length * 8).replace("\n", separator), max_length)


def _format_item(value: Any) -> str:
    return value if isinstance(value, str) else dump_json(value)


def serialize_record(record: Any) -> dict[str, Any]:
    """Return the fields of a dataclass, without the deep copy that `dataclasses.asdict` makes."""
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def format_spend(call_count: int, known_cost: float, unpriced_calls: int) -> str:
    """Return text such as `3 calls, $0.0060`, or `no calls`."""
    if not call_count:
        return "no calls"
    return f"{pluralize(call_count, 'call')}, {format_total_cost(known_cost, unpriced_calls)}"


def format_call_bound(batch: Batch[Any]) -> str:
    return f"At most {pluralize(batch.most_calls or 0, 'model call')}, or {batch.most_requests:,} with every retry."


def format_command(subcommand: str, db: str | None, *arguments: object) -> str:
    """Return a `gatewright` command line in backticks. A `db` that is a URL is masked, as it may hold a password."""
    db_arguments = [] if db is None else ["--db", "URL" if "://" in db else db]
    return f"`{shlex.join(['gatewright', *subcommand.split(), *map(str, arguments), *db_arguments])}`"

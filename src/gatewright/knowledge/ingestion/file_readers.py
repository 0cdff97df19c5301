"""Read episodes and claims from files."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from os import PathLike
from typing import Any

from pydantic import BaseModel

import gatewright as gw
from gatewright.errors import UsageError
from gatewright.files import ReadOptions, Row, read_rows
from gatewright.files.column_names import normalize_name
from gatewright.files.parsing.dates import DateOrder, parse_date
from gatewright.knowledge.domain.claims import Claim, Episode
from gatewright.knowledge.domain.rules import REQUIRED_CLAIM_FIELDS
from gatewright.knowledge.domain.timestamps import (
    DateLike,
    InvalidDateError,
    coerce_date_to_text,
    format_local_time,
    parse_time_argument,
    parse_timestamp,
)

type _DateFormatter = Callable[[str, DateOrder | None], str]

_DEFAULT_OPTIONS = ReadOptions()
# By field, the normalized names of the columns that probably hold it.
_DATE_COLUMN_PATTERNS = {
    "start": r"(?:valid|date)?(?:start(?:s|ed)?|begins?|from|since)(?:date|time|at|on)?|validat",
    "end": r"(?:valid|date)?(?:end(?:s|ed)?|to|until)(?:date|time|at|on)?|invalidat",
}


class _ClaimInputRow(BaseModel):
    """A required cell may be empty here, so that the gate rejects the claim and records a dead letter."""

    subject: str | None
    subject_type: str | None
    relation: str | None
    object: str | None
    object_type: str | None
    start: str | None = None
    end: str | None = None
    episode: str | None = None
    time: str | None = None
    subject_id: str | None = None
    object_id: str | None = None
    quote: str | None = None
    confidence: float | None = None


class _EpisodeInputRow(BaseModel):
    text: str
    time: str | None = None
    id: str | None = None


class _DatedEpisodeInputRow(_EpisodeInputRow):
    time: str


def read_claims(
    source: str | PathLike[str], *, episode: str | None = None, options: ReadOptions = _DEFAULT_OPTIONS
) -> Iterator[Claim | gw.BadInput]:
    """Read the claims in a file, for `Knowledge.add`.

    Args:
        source: A file whose columns are the fields of `Claim`.
        episode: The episode id for the rows that have none.
        options: How to read the file.

    Yields:
        A `Claim` for each row, or a `BadInput` if the row cannot be read.

    Raises:
        UsageError: The file cannot be read, lacks a required column, has a date column under another name, or has
            dates whose order of day and month is ambiguous.
    """
    rows = _reject_unmapped_date_columns(read_rows(source, _ClaimInputRow, options=options), options)
    for row in _normalize_dates(rows, ("start", "end", "time"), options.dates, _format_utc_time):
        if row.value is None:
            yield gw.BadInput(row.error or "")
            continue
        fields = dict(vars(row.value))
        for name in REQUIRED_CLAIM_FIELDS:
            fields[name] = fields[name] or ""
        fields["episode"] = fields["episode"] or episode
        yield Claim(**fields)


def read_episodes(
    source: str | PathLike[str], *, time: DateLike | None = None, options: ReadOptions = _DEFAULT_OPTIONS
) -> Iterator[Episode | gw.BadInput]:
    """Read the episodes in a file or a directory, for `Knowledge.ingest`.

    Args:
        source: A file with the columns `text`, `time` and optionally `id`, or a directory of documents.
        time: The time for the rows that have none, such as the documents of a directory.
        options: How to read the file.

    Yields:
        An `Episode` for each row, or a `BadInput` if the row cannot be read.

    Raises:
        UsageError: `time` is not a date, or the file cannot be read, lacks a required column, or has dates whose
            order of day and month is ambiguous.
    """
    default_time = None if time is None else _format_default_time(time)
    rows = read_rows(source, _EpisodeInputRow if default_time else _DatedEpisodeInputRow, options=options)
    for row in _normalize_dates(rows, ("time",), options.dates, format_local_time):
        if row.value is None:
            yield gw.BadInput(row.error or "")
        else:
            yield Episode(text=row.value.text, time=row.value.time or default_time or "", id=row.value.id)


def _format_utc_time(text: str, order: DateOrder | None) -> str:
    return parse_timestamp(text, order).text


def _format_default_time(time: DateLike) -> str:
    """Return `time` with its UTC offset. `"now"` gets the offset of the local time zone."""
    parse_time_argument(time, "time")  # Raises an error that names the parameter.
    text = datetime.now().astimezone().isoformat() if time == "now" else str(coerce_date_to_text(time))
    return format_local_time(text)


def _reject_unmapped_date_columns(rows: Iterator[Row[Any]], options: ReadOptions) -> Iterator[Row[Any]]:
    """Yield `rows`, but raise `UsageError` for a column such as `valid_to`: ignoring it would leave every fact open."""
    checked_headers: set[tuple[str, ...]] = set()
    for row in rows:
        header = tuple(row.columns)
        if header not in checked_headers:
            checked_headers.add(header)
            unmapped_columns = {
                normalize_name(column): column for column in header if column not in options.map.values()
            }
            for field, pattern in _DATE_COLUMN_PATTERNS.items():
                similar_columns = [column for key, column in unmapped_columns.items() if re.fullmatch(pattern, key)]
                if similar_columns and field not in unmapped_columns and field not in options.map:
                    raise UsageError(
                        f"{row.where} has no column {field!r}, but has the column {similar_columns[0]!r}.",
                        code="unmapped_date_column",
                        hint=f"Pass options=ReadOptions(map={ {field: similar_columns[0]} }), or rename the column.",
                    )
        yield row


def _normalize_dates(
    rows: Iterator[Row[Any]], fields: Sequence[str], order: DateOrder | None, format_date: _DateFormatter
) -> Iterator[Row[Any]]:
    """Yield `rows` with the dates in `fields` as ISO 8601.

    With no `order`, the rows from the first ambiguous date, such as 03/04/2024, are buffered until the end of the file.
    The file's other dates must then prove exactly one order.
    """
    proven_orders: set[DateOrder] = set()
    buffered_rows: list[Row[Any]] = []
    ambiguity_message = None
    for row in rows:
        for field, text in _list_date_cells(row, fields) if order is None else ():
            if parsed_date := parse_date(text):
                if parsed_date.order:
                    proven_orders.add(parsed_date.order)
                if parsed_date.is_ambiguous and not ambiguity_message:
                    readings = f"{parsed_date.candidates[0]} or {parsed_date.candidates[1]}"
                    ambiguity_message = f"{row.where}: {field}: {text!r} could be {readings}."
        if ambiguity_message:
            row.columns = {}  # Only the parsed value is needed, so release the raw cells.
            buffered_rows.append(row)
        else:
            yield _format_date_cells(row, fields, order, format_date)

    if ambiguity_message:
        if len(proven_orders) != 1:
            raise UsageError(
                ambiguity_message,
                code="ambiguous_date_order",
                hint='Pass options=ReadOptions(dates="dmy") or options=ReadOptions(dates="mdy").',
            )
        (proven_order,) = proven_orders
        for row in buffered_rows:
            yield _format_date_cells(row, fields, proven_order, format_date)


def _list_date_cells(row: Row[Any], fields: Sequence[str]) -> list[tuple[str, str]]:
    """Return the name and the text of each of `fields` that is not empty in `row`."""
    return [(field, text) for field in fields if row.value and (text := getattr(row.value, field))]


def _format_date_cells(
    row: Row[Any], fields: Sequence[str], order: DateOrder | None, format_date: _DateFormatter
) -> Row[Any]:
    for field, text in _list_date_cells(row, fields):
        with suppress(InvalidDateError):  # The gate reports an invalid date.
            vars(row.value)[field] = format_date(text, order)
    return row

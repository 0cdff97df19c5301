"""Detection of a table's header row, which may follow title rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from gatewright.errors import UsageError
from gatewright.files.binding import Binding, bind_columns, build_column_not_found_error, find_missing_fields
from gatewright.files.column_names import normalize_name
from gatewright.files.errors import AmbiguousColumnError, convert_to_usage_error
from gatewright.files.rows import Record
from gatewright.files.schema import RowSchema

MAX_TITLE_ROWS = 30
_MAX_NAME_CHARS = 1000
_SAMPLE_ROW_COUNT = 10
"""The number of rows below a candidate whose widths show whether it starts a table."""


@dataclass(frozen=True)
class Header:
    """A row that is a candidate for the header, and its match with the schema."""

    line_number: int
    names: list[str]
    binding: Binding
    missing_fields: list[str]
    error: UsageError | None = None

    @property
    def is_match(self) -> bool:
        """Whether the row names at least one field and lacks none. An ambiguous row counts as a match."""
        return bool(self.binding or self.error) and not self.missing_fields

    @property
    def name_count(self) -> int:
        """The number of non-empty names."""
        return sum(map(bool, self.names))

    @property
    def width(self) -> int:
        """The number of cells up to the last non-empty name. A spreadsheet pads a title to the width of its table."""
        return max((column_number for column_number, name in enumerate(self.names, 1) if name), default=0)

    @property
    def sort_key(self) -> tuple[int, ...]:
        """Orders candidates from most to least likely: the first match, then the row with the most fields."""
        if self.is_match:
            return 0, self.line_number, -len(self.binding), -self.name_count
        return 1, -len(self.binding), self.name_count < 2, self.line_number


def find_header(records: Iterable[Record], schema: RowSchema) -> Header | None:
    """Return the row that is the header for `schema`, or else the closest candidate. Return None for no rows."""
    candidates = read_candidates(records, schema)
    header = select_first_match(candidates)
    return header and (find_header_below_title(header, candidates) or header)


def read_candidates(records: Iterable[Record], schema: RowSchema) -> list[Header]:
    """Match each row that may be the header, and a sample of the rows below those, against `schema`."""
    return [
        _build_header(line_number, [str(cell).strip()[:_MAX_NAME_CHARS] for cell in cells], schema)
        for line_number, cells, _ in islice(records, MAX_TITLE_ROWS + 1 + _SAMPLE_ROW_COUNT)
    ]


def select_first_match(candidates: Sequence[Header]) -> Header | None:
    """Return the first of `candidates` that matches, or else the closest. Return None if there are none."""
    return min(candidates[: MAX_TITLE_ROWS + 1], key=lambda candidate: candidate.sort_key, default=None)


def find_header_below_title(first_match: Header, candidates: Sequence[Header]) -> Header | None:
    """Return the real header if `first_match` is a title that names a field, as "Topic" above "id,topic" is.

    Return None if `first_match` is the header. If either row could be the header, the result has an `error`.
    """
    if not first_match.is_match or first_match.error:
        return None
    intervening_rows: list[Header] = []
    ambiguous_header: Header | None = None
    for index, candidate in enumerate(candidates[: MAX_TITLE_ROWS + 1]):
        if candidate.line_number <= first_match.line_number:
            continue
        if candidate.is_match:
            following_rows = candidates[index + 1 : index + 1 + _SAMPLE_ROW_COUNT]
            header = _compare_matches(first_match, intervening_rows, candidate, following_rows)
            if header is candidate:
                return header
            ambiguous_header = ambiguous_header or header  # Both rows may still be titles above a later header.
        intervening_rows.append(candidate)
    return ambiguous_header


def _compare_matches(
    first: Header, intervening_rows: Sequence[Header], second: Header, following_rows: Sequence[Header]
) -> Header | None:
    """Return `second` if `first` is a title, None if `second` is a data row, and an ambiguous header otherwise."""
    if len(second.binding) > len(first.binding):
        return second
    if first.name_count > 1 and len(second.binding) < len(first.binding):
        return None
    if second.width <= first.width:
        return _mark_ambiguous(first, second) if _may_be_narrow_title(first, intervening_rows, second) else None
    # Under several names, an empty one may belong to an unnamed column and so is not padding.
    column_count = len(first.names) if first.name_count > 1 else first.width
    wide_row_count = sum(len(row.names) > column_count for row in following_rows)
    if following_rows and not wide_row_count and len(second.names) > len(first.names):
        return None  # Only this row is wider, so its text contains the separator.
    is_table_start = all(row.width < second.width for row in intervening_rows)
    return second if is_table_start and 2 * wide_row_count > len(following_rows) else _mark_ambiguous(first, second)


def _may_be_narrow_title(first: Header, intervening_rows: Sequence[Header], second: Header) -> bool:
    """Return whether `first` may be a title although `second` is no wider, as "Topic" above "topic" may be."""
    if any(row.name_count > 1 for row in (first, *intervening_rows)):
        return False
    # Further down, an alias such as "value" is more likely data than a header.
    return not intervening_rows or normalize_name("".join(first.names)) in map(normalize_name, second.names)


def _mark_ambiguous(first: Header, second: Header) -> Header:
    error = UsageError(
        f"this line and line {second.line_number} both name the fields, so either could be the header.",
        code="ambiguous_header",
        hint="If this line is a title, delete it. If it is the header, give the table another named column, such as "
        "id, and quote any text that contains the separator.",
    )
    return replace(first, error=error)


def _build_header(line_number: int, names: list[str], schema: RowSchema) -> Header:
    try:
        binding = bind_columns(schema.fields, names, schema.column_map)
    except AmbiguousColumnError as error:
        return Header(line_number, names, [], [], error)
    return Header(line_number, names, binding, find_missing_fields(schema, binding))


def require_header(header: Header | None, schema: RowSchema, source_name: str) -> Header:
    """Return `header`, or raise `UsageError` if it is absent, ambiguous or incomplete."""
    if header is None:
        raise UsageError(
            f"{source_name} is empty.", code="empty_file", hint=f"Add a header row: {', '.join(schema.field_names)}."
        )
    if header.error:
        raise convert_to_usage_error(f"{source_name}, line {header.line_number}", header.error)
    if not header.is_match:
        names = [name for name in header.names if name]
        raise build_column_not_found_error(schema, source_name, header.missing_fields, names)
    return header

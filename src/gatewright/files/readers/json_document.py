"""Streaming of the rows in a JSON document, so that only one row is in memory at a time."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TextIO

from gatewright._text import quote_value
from gatewright.errors import UsageError
from gatewright.files.errors import RowError, convert_to_usage_error
from gatewright.files.limits import MAX_COLUMNS, MAX_ROW_CHARS
from gatewright.files.parsing.json_values import (
    JSON_DECODER,
    build_syntax_error,
    check_depth,
    check_value_count,
    convert_decode_error,
)
from gatewright.files.readers.source import FileSource
from gatewright.files.rows import Record

_MIN_READ_CHARS = 2**16
_WHITESPACE_PATTERN = re.compile(r"\s*")
_FENCE_PATTERN = re.compile(r"```\w*")
_ARRAY_OF_ARRAYS_PATTERN = re.compile(r"\[\s*[\[\]]")


def read_document_records(
    source: FileSource, has_row_keys: Callable[[list[str]], bool], *, is_list_row: bool
) -> Iterator[Record]:
    """Yield the items of a top-level array, the items of the one array in a wrapper object, or consecutive values.

    `has_row_keys` distinguishes a row from a wrapper object. If `is_list_row` is true, a flat array is one row.
    """
    rows_key = _find_rows_key(source, has_row_keys)
    with source.open_text() as file:
        scanner = _JsonScanner(file, source.name)
        while first_char := scanner.peek_after_fence():
            if first_char == "{" and rows_key is not None:
                for key in scanner.read_keys():
                    if key == rows_key and scanner.peek() == "[":
                        yield from scanner.read_items()
                    else:
                        scanner.skip_value()
            elif first_char == "[" and (not is_list_row or scanner.is_at_array_of_arrays()):
                yield from scanner.read_items()
            else:
                yield scanner.read_record()


def _find_rows_key(source: FileSource, has_row_keys: Callable[[list[str]], bool]) -> str | None:
    """Return "tickets" for a document such as `{"count": 2, "tickets": [...]}`, or None if it has no wrapper."""
    with source.open_text() as file:
        scanner = _JsonScanner(file, source.name)
        if scanner.peek_after_fence() != "{":
            return None
        has_objects_by_key = {key: scanner.skip_value() for key in islice(scanner.read_keys(), MAX_COLUMNS)}
    array_keys = [key for key, has_objects in has_objects_by_key.items() if has_objects]
    if not array_keys or has_row_keys(list(has_objects_by_key)):
        return None
    if len(array_keys) > 1:
        raise UsageError(
            f"{source.name} has several arrays of rows: {', '.join(map(quote_value, array_keys))}.",
            code="ambiguous_row_array",
            hint="Keep only one of them.",
        )
    return array_keys[0]


class _JsonScanner:
    """Scans the outer brackets of a document and tracks the line number. `JSON_DECODER` decodes each value."""

    def __init__(self, file: TextIO, source_name: str) -> None:
        self._file = file
        self._source_name = source_name
        self._buffer = ""
        self._offset = 0
        self._line_number = 1

    def peek(self) -> str:
        """Skip whitespace and return the next character without consuming it, or "" at the end of the file."""
        while True:
            if match := _WHITESPACE_PATTERN.match(self._buffer, self._offset):
                self._advance_to(match.end())
            if self._offset < len(self._buffer) or not self._fill_buffer():
                return self._buffer[self._offset : self._offset + 1]

    def peek_after_fence(self) -> str:
        """Like `peek`, but first skip the opening or closing line of a Markdown fence."""
        if self.peek() == "`":
            self._fill_buffer()
            if match := _FENCE_PATTERN.match(self._buffer, self._offset):
                self._advance_to(match.end())
        return self.peek()

    def is_at_array_of_arrays(self) -> bool:
        """Return whether the next value is an empty array or an array that starts with an array."""
        self._fill_buffer()
        return _ARRAY_OF_ARRAYS_PATTERN.match(self._buffer, self._offset) is not None

    def read_record(self) -> Record:
        """Consume the next value."""
        self.peek()
        value, end_offset = self._decode_value()
        line_number, text = self._line_number, self._buffer[self._offset : end_offset]
        self._advance_to(end_offset)
        try:
            check_depth(value, text)
        except RowError as error:
            return line_number, text, error
        return line_number, value, None

    def read_items(self) -> Iterator[Record]:
        """Consume an array and yield its items."""
        return (self.read_record() for _ in self._iterate_entries("[", "]"))

    def read_keys(self) -> Iterator[str]:
        """Consume an object and yield its keys. The caller must consume the value after each key."""
        for _ in self._iterate_entries("{", "}"):
            _, key, _ = self.read_record()
            self._expect(":")
            yield str(key)

    def skip_value(self) -> bool:
        """Consume the next value, and return whether it is an array that contains an object."""
        if self.peek() != "[":
            self.read_record()
            return False
        item_types = {type(value) for _, value, _ in self.read_items()}
        return dict in item_types

    def _decode_value(self) -> tuple[Any, int]:
        """Return the next value and the buffer offset of its end, reading more of the file as needed."""
        while True:
            try:
                value, end_offset = JSON_DECODER.raw_decode(self._buffer, self._offset)
                # A number near the end of the buffer may continue in the next chunk.
                if end_offset + 2 < len(self._buffer) or not self._fill_buffer():
                    return value, end_offset
            except RecursionError as error:
                raise self._locate_error(convert_decode_error(error)) from None
            except ValueError as error:
                if not self._fill_buffer():
                    self._advance_to(getattr(error, "pos", self._offset))
                    raise self._locate_error(convert_decode_error(error)) from None
            try:
                check_value_count(self._buffer)
            except RowError as error:
                raise self._locate_error(error) from None

    def _iterate_entries(self, opening_bracket: str, closing_bracket: str) -> Iterator[None]:
        """Yield once at the start of each entry, which the caller must consume. A trailing comma is accepted."""
        self._expect(opening_bracket)
        while self.peek() != closing_bracket:
            yield
            if self.peek() != closing_bracket:
                self._expect("," if self.peek() else closing_bracket)
        self._expect(closing_bracket)

    def _expect(self, expected_char: str) -> None:
        actual_char = self.peek()
        if actual_char != expected_char:
            description = quote_value(actual_char) if actual_char else "the end of the file"
            raise self._locate_error(build_syntax_error(f"expected {expected_char!r}, got {description}"))
        self._offset += 1

    def _fill_buffer(self) -> bool:
        """Replace the consumed text with the next chunk of the file. Return False at the end of the file."""
        unread_length = len(self._buffer) - self._offset
        if unread_length > MAX_ROW_CHARS:
            error = RowError(
                f"the JSON is invalid, or the row exceeds the limit of {MAX_ROW_CHARS:,} characters.",
                code="row_too_long",
                hint="Correct the syntax, or split the row.",
            )
            raise self._locate_error(error)
        chunk = self._file.read(min(max(_MIN_READ_CHARS, unread_length), MAX_ROW_CHARS + 1 - unread_length))
        if chunk:
            self._buffer, self._offset = self._buffer[self._offset :] + chunk, 0
        return bool(chunk)

    def _advance_to(self, offset: int) -> None:
        self._line_number += self._buffer.count("\n", self._offset, offset)
        self._offset = offset

    def _locate_error(self, error: RowError) -> UsageError:
        return convert_to_usage_error(f"{self._source_name}, line {self._line_number}", error)

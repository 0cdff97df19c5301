"""The reader of a directory of documents, which yields one row for each file."""

import mimetypes
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from gatewright._text import escape_for_terminal
from gatewright.errors import UsageError
from gatewright.files.binding import Binding, build_column_not_found_error, find_missing_fields, get_column_indexes
from gatewright.files.column_names import normalize_name
from gatewright.files.errors import AmbiguousFormatError, RowError, convert_to_row_error
from gatewright.files.limits import MAX_ROW_CHARS, build_row_too_long_error
from gatewright.files.parsing.attachments import build_unreadable_file_error, join_inside_directory, load_file
from gatewright.files.parsing.cells import CellParser, RowParser
from gatewright.files.readers.mail import parse_mail
from gatewright.files.readers.source import FileSource
from gatewright.files.readers.validation import RowValidator, set_row_error
from gatewright.files.rows import ReadOptions, Row
from gatewright.files.schema import RowSchema, SchemaField, get_item_type
from gatewright.graph.file import File

_DOCUMENT_COLUMNS = ("name", "text", "file")
_HEADER_COLUMNS = ("from", "to", "cc", "date", "subject", "message_id")
_MAIL_COLUMNS = (*_DOCUMENT_COLUMNS, *_HEADER_COLUMNS, "body", "attachments")
_MAIL_COLUMNS_BY_FIELD = {normalize_name(column): column for column in (*_HEADER_COLUMNS, "attachments")}
_MAIL_COLUMNS_BY_FIELD |= {"sender": "from", "recipient": "to", "recipients": "to"}
_NAME_FIELDS = {"id", "name", "file", "filename", "path", "filepath", "source", "title"}
_TEXT_FIELDS = {"text", "content", "contents", "body", "document"}
_SYSTEM_FILE_NAMES = {"thumbs.db", "desktop.ini", "__macosx"}
_HIDDEN_FILE_PREFIXES = (".", "~$")


def is_media(path: Path) -> bool:
    """Return whether the suffix of `path` denotes an image or a PDF."""
    return (mimetypes.guess_type(path.name)[0] or "").startswith(("image/", "application/pdf"))


def is_mail(path: Path) -> bool:
    return path.suffix.lower() == ".eml"


def walk_directory(directory: Path, subdirectory: Path = Path()) -> Iterator[Path]:
    """Yield each file's path relative to `directory`, sorted by name, without hidden files and system files."""
    for name in sorted(os.listdir(directory / subdirectory)):
        if name.startswith(_HIDDEN_FILE_PREFIXES) or name.lower() in _SYSTEM_FILE_NAMES:
            continue
        full_path = directory / subdirectory / name
        if full_path.is_dir() and not full_path.is_symlink():
            yield from walk_directory(directory, subdirectory / name)
        else:
            yield subdirectory / name


def read_documents(
    directory: Path, list_paths: Callable[[], Iterable[Path]], validator: RowValidator, options: ReadOptions
) -> Iterator[Row[Any]]:
    """Yield a row for each path that `list_paths` returns. The paths are relative to `directory`."""

    @cache
    def build_parser(columns: tuple[str, ...]) -> tuple[Binding, RowParser]:
        binding = _bind_document_columns(validator.schema, str(directory), columns)
        cell_parser = CellParser(options, directory, prefers_decimal_point=True)
        return binding, cell_parser.build_row_parser(binding, is_table=True)

    def read_document(path: Path) -> Any:
        try:
            binding, parse_row = build_parser(_MAIL_COLUMNS if is_mail(path) else _DOCUMENT_COLUMNS)
        except UsageError:
            raise RowError(
                "the input has mail fields, and the file is not an .eml file.",
                code="not_mail",
                hint="Move it out of the directory.",
            ) from None
        read_cells = _read_mail_cells if is_mail(path) else _read_document_cells
        return validator.validate(parse_row(read_cells(directory, path, binding, options.encoding)))

    # A contract that no file can fill is an error of the whole directory, and is raised before the first row.
    build_parser(_MAIL_COLUMNS if any(map(is_mail, list_paths())) else _DOCUMENT_COLUMNS)
    for row_number, path in enumerate(list_paths(), 1):
        row = Row[Any](row_number, escape_for_terminal(str(directory / path)), {"file": path.as_posix()})
        try:
            row.value = read_document(path)
        except RowError as error:
            set_row_error(row, error)
        except AmbiguousFormatError as error:
            set_row_error(row, convert_to_row_error(error))
        yield row


def _bind_document_columns(schema: RowSchema, source_name: str, columns: tuple[str, ...]) -> Binding:
    """Match the fields of `schema` to `columns`, which is `_DOCUMENT_COLUMNS` or `_MAIL_COLUMNS`."""
    columns_by_field = _match_fields(schema, columns)
    if "subject" in columns_by_field.values():
        # Without a subject field, a body field takes the whole message, so that the subject is not lost.
        for name in columns_by_field:
            if normalize_name(name) == "body" and name not in schema.column_map:
                columns_by_field[name] = "body"
    unbound_fields = [
        field for field in schema.required_fields if field.name not in {*columns_by_field, *schema.column_map}
    ]
    has_content = not {"text", "body", "file"}.isdisjoint(columns_by_field.values())
    if len(unbound_fields) == 1 and unbound_fields[0].type is str and not has_content:
        columns_by_field[unbound_fields[0].name] = "text"
    binding: Binding = [
        (field, columns.index(columns_by_field[field.name]))
        for field in schema.fields
        if field.name in columns_by_field
    ]
    missing_fields = find_missing_fields(schema, binding)
    if missing_fields or not binding:
        raise build_column_not_found_error(schema, source_name, missing_fields, columns)
    return binding


def _match_fields(schema: RowSchema, columns: tuple[str, ...]) -> dict[str, str]:
    """Return the column of each field whose mapping, type or name selects one."""
    columns_by_normalized_name = {normalize_name(column): column for column in columns}
    columns_by_field: dict[str, str] = {}
    for field in schema.fields:
        if field.name in schema.column_map:
            if column := columns_by_normalized_name.get(normalize_name(schema.column_map[field.name])):
                columns_by_field[field.name] = column
        elif field.type is File:
            if "file" not in columns_by_field.values():
                columns_by_field[field.name] = "file"
        elif columns is _MAIL_COLUMNS and (column := _find_mail_column(field)):
            columns_by_field[field.name] = column
        elif field.type is str and normalize_name(field.name) in _TEXT_FIELDS:
            columns_by_field[field.name] = "text"
        elif field.type is str and normalize_name(field.name) in _NAME_FIELDS:
            columns_by_field[field.name] = "name"
    return columns_by_field


def _find_mail_column(field: SchemaField) -> str | None:
    if get_item_type(field.type) is File:
        return "attachments"
    names = map(normalize_name, (field.name, *field.aliases))
    return next((_MAIL_COLUMNS_BY_FIELD[name] for name in names if name in _MAIL_COLUMNS_BY_FIELD), None)


def _read_mail_cells(directory: Path, path: Path, binding: Binding, encoding: str | None) -> list[Any]:
    """Return a value for each of `_MAIL_COLUMNS`."""
    file = load_file(path, directory)
    mail = parse_mail(file.data, encoding)
    text = mail.format_message()
    if len(text) > MAX_ROW_CHARS:
        raise build_row_too_long_error()
    item_types = {_MAIL_COLUMNS[index]: get_item_type(field.type) for field, index in binding if isinstance(index, int)}
    cells: dict[str, Any] = {
        "name": path.as_posix(),
        "text": text,
        "file": file,
        "date": mail.get_iso_date(),
        "subject": mail.headers["Subject"],
        "message_id": mail.headers["Message-ID"],
        "body": mail.body if "attachments" in item_types else mail.format_body(),
        "attachments": _get_attachments_cell(mail.attachments, item_types.get("attachments")),
    }
    for header in ("From", "To", "Cc"):
        cells[header.lower()] = mail.get_addresses(header) if item_types.get(header.lower()) else mail.headers[header]
    return [cells[column] for column in _MAIL_COLUMNS]


def _get_attachments_cell(attachments: list[File], item_type: Any) -> list[File] | list[str] | str:
    if item_type is File:
        return attachments
    names = [attachment.name for attachment in attachments]
    return names if item_type else "; ".join(names)


def _read_document_cells(directory: Path, path: Path, binding: Binding, encoding: str | None) -> list[Any]:
    """Return a value for each of `_DOCUMENT_COLUMNS`. A column that `binding` does not read is None."""
    bound_columns = {_DOCUMENT_COLUMNS[index] for index in get_column_indexes(binding)}
    file = load_file(path, directory) if "file" in bound_columns else None
    text = None
    if "text" in bound_columns:
        if not is_media(path):
            text = _read_text(directory, path, encoding)
        elif file is None:
            raise RowError(
                "the file is an image or a PDF, and the input has no field for one.",
                code="file_field_required",
                hint="Add a gw.File field.",
            )
    return [path.as_posix(), text, file]


def _read_text(directory: Path, path: Path, encoding: str | None) -> str:
    if path.suffix.lower() in (".mbox", ".emlx"):
        raise RowError(
            f"the mail format {path.suffix} is not supported.",
            code="unsupported_format",
            hint="Export each message as an .eml file.",
        )
    try:
        full_path = join_inside_directory(directory, path)
        if not full_path.is_file():
            raise RowError(
                "the path is not a regular file.", code="not_regular_file", hint="Move it out of the directory."
            )
        with FileSource(full_path, "the file", directory, encoding).open_text() as file:
            text = file.read(MAX_ROW_CHARS + 1)
    except UsageError as error:
        raise convert_to_row_error(error) from None
    except (OSError, RuntimeError) as error:
        raise build_unreadable_file_error(path, error) from None
    if len(text) > MAX_ROW_CHARS:
        raise build_row_too_long_error()
    if "\0" in text.rstrip("\0"):
        raise RowError(
            "the file is not text, an image or a PDF.",
            code="binary_file",
            hint="Convert it, or move it out of the directory.",
        )
    return text

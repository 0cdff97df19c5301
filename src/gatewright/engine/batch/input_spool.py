"""A batch's inputs, read once into a temporary database, so that memory does not grow with their number."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from gatewright._text import escape_for_database
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.submission.inputs import BadInput, InvalidInputError, read_input
from gatewright.errors import StoreError
from gatewright.graph.contracts import FileContents
from gatewright.store.database import Database
from gatewright.store.tables import runs
lazy from gatewright.files import Row
lazy from gatewright.files.inputs import BatchInputs, iterate_inputs

MAX_PAGE_ROWS = 500
MAX_PAGE_CHARACTERS = 4 * 2**20

_NUMBER_EQUAL_ROWS = (
    "UPDATE rows SET id = id || '-' || equal.occurrence FROM (SELECT position, "
    "ROW_NUMBER() OVER (PARTITION BY id ORDER BY position) AS occurrence FROM rows) AS equal "
    "WHERE equal.occurrence > 1 AND equal.position = rows.position"
)
_MARK_DUPLICATES = (
    "UPDATE rows SET duplicate_of = equal.first FROM (SELECT position, "
    "MIN(position) OVER (PARTITION BY id, digest) AS first FROM rows WHERE error IS NULL) AS equal "
    "WHERE equal.first < equal.position AND equal.position = rows.position"
)


class SpooledRow(NamedTuple):
    position: int
    """From 1."""
    id: str
    digest: str
    input: str
    error: str | None = None
    error_code: str | None = None
    duplicate_of: int | None = None
    """The position of an earlier row with the same id and value."""


class InputSpool:
    """If the graph has no `id` function, a row's id is `salt`, its digest, and its number among equal rows."""

    def __init__(self, graph: CompiledGraph, values: BatchInputs[Any], salt: str, database: Database) -> None:
        inputs = iterate_inputs(values, graph.input.type)
        self.size = 0
        self._graph = graph
        self._salt = salt
        self._page_ends = [0]
        self._connection = connection = sqlite3.connect("", check_same_thread=False)
        self._identity_hash = hashlib.sha256(f"{graph.name}\0{salt}".encode())
        try:
            connection.executescript(
                "PRAGMA journal_mode=OFF; CREATE TABLE files (position, sha256, data); "
                "CREATE TABLE rows (position INTEGER PRIMARY KEY, id, digest, input, error, error_code, duplicate_of)"
            )
            row_values = (_get_row_value(graph, value, database) if type(value) is Row else value for value in inputs)
            while page := self._read_page(row_values):
                self._page_ends.append(self.size)
                connection.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", page)
            connection.execute("CREATE INDEX by_position ON files (position)")
            connection.execute(_NUMBER_EQUAL_ROWS if graph.definition.id is None else _MARK_DUPLICATES)
        except sqlite3.OperationalError as error:
            self.close()
            raise StoreError(
                f"The rows cannot be held in a temporary file: {error}.",
                code="spool_failed",
                hint="Free some disk space.",
            ) from error
        except BaseException:
            self.close()
            raise

    def _read_page(self, values: Iterator[Any]) -> list[SpooledRow]:
        page, character_count = [], 0
        for value in values:
            row = self._read_row(value)
            page.append(row)
            character_count += len(row.input)
            if len(page) == MAX_PAGE_ROWS or character_count > MAX_PAGE_CHARACTERS:
                break
        return page

    def _read_row(self, value: Any) -> SpooledRow:
        self.size += 1
        position = self.size
        try:
            if isinstance(value, BadInput):
                raise InvalidInputError(self._graph, str(value.reason))
            serialized, files, digest, run_id = read_input(self._graph, value)
        except InvalidInputError as error:
            return SpooledRow(position, f"row-{position}", "", "", escape_for_database(error.cause), error.code)
        if files:
            rows = [(position, sha256, data) for sha256, data in files.items()]
            self._connection.executemany("INSERT INTO files VALUES (?, ?, ?)", rows)
        self._identity_hash.update(digest.encode())
        return SpooledRow(position, run_id or self._salt + digest, digest, serialized.text)

    @property
    def identity(self) -> str:
        """A hash of the graph's name and all valid inputs, from which the batch's id is made."""
        return self._identity_hash.hexdigest()[:16]

    def iterate_pages(self) -> Iterator[list[SpooledRow]]:
        query = "SELECT * FROM rows WHERE position > ? AND position <= ?"
        for bounds in pairwise(self._page_ends):
            yield list(map(SpooledRow._make, self._connection.execute(query, bounds)))

    def has_conflicting_row(self, row: SpooledRow) -> bool:
        """Return whether another row has the id of `row` and another value."""
        self._connection.execute("CREATE INDEX IF NOT EXISTS by_id ON rows (id)")
        query = "SELECT 1 FROM rows WHERE id = ? AND digest <> ? AND error IS NULL"
        return bool(self._connection.execute(query, (row.id, row.digest)).fetchone())

    def load_files(self, position: int) -> FileContents:
        return dict(self._connection.execute("SELECT sha256, data FROM files WHERE position = ?", (position,)))

    def close(self) -> None:
        self._connection.close()


def _get_row_value(graph: CompiledGraph, row: Row[Any], database: Database) -> Any:
    """Return the value of `row`, without its number formats if the store has run the row under that value's id.

    Store format 1 holds a workbook's `007` as `7`. Under the new id, the row would repeat its effects.
    """
    if row.error:
        return BadInput(row.error)
    unformatted_value = row.read_unformatted() if graph.definition.id and row.read_unformatted else None
    if unformatted_value not in (None, row.value):
        with suppress(InvalidInputError):
            current, earlier = read_input(graph, row.value), read_input(graph, unformatted_value)
            assert current.id is not None and earlier.id is not None
            if current.id != earlier.id:
                with database.read_only_connection() as connection:
                    rows_by_id = runs.get_runs_by_id(connection, graph.name, [current.id, earlier.id])
                if list(rows_by_id) == [earlier.id] and rows_by_id[earlier.id].digest == earlier.digest:
                    return unformatted_value
    return row.value

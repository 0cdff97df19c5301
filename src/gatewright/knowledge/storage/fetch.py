"""Run queries, in batches that stay within the databases' limits on parameters."""

from collections.abc import Iterator, Sequence
from itertools import batched, chain
from typing import Any, Protocol

from gatewright.store.database import build_placeholders

MAX_VALUES_PER_QUERY = 500
MAX_PARAMETERS_PER_QUERY = 30_000
_MAX_QUERIES_PER_UNION = 25

type Query = tuple[str, Sequence[Any]]
"""SQL text and its parameters."""


class ReadConnection(Protocol):
    """A database connection, or the read-only `context.store` of a node."""

    def execute(self, sql: str, parameters: Any = ..., /) -> Any: ...


class WriteConnection(ReadConnection, Protocol):
    """A database connection in a transaction, or the `gw.Tx` of an effect."""

    def executemany(self, sql: str, rows: Sequence[Sequence[Any]], /) -> Any: ...


def is_valid_id(row_id: int) -> bool:
    """Return whether `row_id` fits a `BIGINT` id column. The drivers raise an error for a larger parameter."""
    return 0 < row_id < 2**63


def fetch_rows(connection: ReadConnection, sql: str, *parameters: Any) -> list[Any]:
    return list(connection.execute(sql, parameters).fetchall())


def fetch_column(connection: ReadConnection, sql: str, *parameters: Any) -> list[Any]:
    """Return the values of a query that selects one column."""
    return [value for (value,) in connection.execute(sql, parameters).fetchall()]


def fetch_value(connection: ReadConnection, sql: str, *parameters: Any) -> Any:
    """Return the value of a query that selects one column of one row."""
    return connection.execute(sql, parameters).fetchall()[0][0]


def fetch_rows_for_values(connection: ReadConnection, sql: str, values: Sequence[Any]) -> Iterator[Any]:
    """Yield the rows of `sql`, whose `IN ({})` receives any number of `values`."""
    for batch in batched(values, MAX_VALUES_PER_QUERY, strict=False):
        yield from fetch_rows(connection, sql.format(build_placeholders(batch)), *batch)


def fetch_rows_for_pairs(connection: ReadConnection, sql: str, pairs: Sequence[tuple[Any, Any]]) -> Iterator[Any]:
    """Yield the rows of `sql`, whose `{}` becomes a table of `pairs` with the columns `column1` and `column2`."""
    for batch in batched(pairs, MAX_VALUES_PER_QUERY, strict=False):
        table = f"(VALUES {','.join('(?,?)' for _ in batch)}) AS pairs"
        yield from fetch_rows(connection, sql.format(table), *chain.from_iterable(batch))


def fetch_rows_per_query(connection: ReadConnection, queries: Sequence[Query]) -> Iterator[list[Any]]:
    """Yield a list of rows, in unspecified order, for each of `queries`.

    The queries must have the same columns: they are combined with `UNION ALL` to save round trips to a server.
    """
    max_parameter_count = max((len(parameters) for _, parameters in queries), default=0)
    batch_size = min(_MAX_QUERIES_PER_UNION, MAX_PARAMETERS_PER_QUERY // (max_parameter_count + 1)) or 1
    for batch in batched(queries, batch_size, strict=False):
        union = " UNION ALL ".join(
            f"SELECT {index}, part.* FROM ({sql}) AS part" for index, (sql, _) in enumerate(batch)
        )
        rows_per_query: list[list[Any]] = [[] for _ in batch]
        for row in fetch_rows(connection, union, *chain.from_iterable(parameters for _, parameters in batch)):
            rows_per_query[row[0]].append(row[1:])
        yield from rows_per_query

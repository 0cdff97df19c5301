"""The `gw_reports` table, which holds finished reports as JSON."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gatewright._text import compute_hash, escape_for_database, quote_value
from gatewright.engine.engine import Engine
from gatewright.errors import NotFound
from gatewright.evals.rendering.summary import format_summary, format_title
from gatewright.evals.reports import Calibration, Evaluation, Ladder, Report
from gatewright.store.schema import get_format_version, migrate

_SCHEMA_NAME = "reports"
_MIGRATIONS = (
    """CREATE TABLE gw_reports (
        id {permanent_id}, digest TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, title TEXT NOT NULL, summary TEXT NOT NULL,
        created DOUBLE PRECISION NOT NULL, data TEXT NOT NULL
    )""",
)
_REPORT_TYPES: dict[str, type[Report]] = {"eval": Evaluation, "ladder": Ladder, "calibration": Calibration}
_MAX_ID_DIGITS = 17
"""A longer id could overflow a 64-bit column."""


class StoredReport(NamedTuple):
    """An entry in the list of stored reports.

    Attributes:
        id: The id to pass to `load_report`.
        kind: `"eval"`, `"ladder"` or `"calibration"`.
        title: The title of the report.
        summary: The main result, in one or more sentences.
        created: When the report was stored, in seconds since the epoch.
    """

    id: int
    kind: str
    title: str
    summary: str
    created: float


def save_report[R: (Evaluation, Ladder, Calibration)](engine: Engine, report: R) -> R:
    """Store `report`, set its `id` and return it. An identical report is stored only once.

    Nothing is stored if the report is unfinished or the engine has no persistent store.
    """
    if report.unfinished or not engine.is_persistent:
        return report
    report_json = report.model_dump_json()
    digest = compute_hash(report_json)
    title, summary = escape_for_database(format_title(report)), escape_for_database(format_summary(report))
    migrate(engine.database, _SCHEMA_NAME, _MIGRATIONS)
    with engine.database.transaction() as connection:
        connection.execute(
            "INSERT INTO gw_reports (digest, kind, title, summary, created, data) VALUES (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (digest) DO NOTHING",
            (digest, report.kind, title, summary, engine.clock.now(), report_json),
        )
        report.id = connection.execute("SELECT id FROM gw_reports WHERE digest = ?", (digest,)).fetchall()[0][0]
    return report


def list_reports(engine: Engine, kind: str | None = None, limit: int | None = None) -> list[StoredReport]:
    """Return the stored reports, newest first.

    Args:
        engine: The engine whose store holds the reports.
        kind: `"eval"`, `"ladder"` or `"calibration"`. None lists every kind.
        limit: The maximum number of reports. None lists all of them.

    Returns:
        The id, title and summary of each report.
    """
    where_clause, parameters = ("", []) if kind is None else ("WHERE kind = ?", [kind])
    limit_clause = "" if limit is None else f"LIMIT {max(int(limit), 0)}"
    query = f"SELECT id, kind, title, summary, created FROM gw_reports {where_clause} ORDER BY id DESC {limit_clause}"
    return [StoredReport(*row) for row in _fetch_rows(engine, query, parameters)]


def load_report(engine: Engine, id: int | str) -> Report:
    """Return a stored report.

    Args:
        engine: The engine whose store holds the report.
        id: The id of the report, as in `report.id` or `list_reports`.

    Returns:
        An `Evaluation`, a `Ladder` or a `Calibration`.

    Raises:
        NotFound: No report has this id.
    """
    is_valid_id = str(id).isdecimal() and len(str(id)) <= _MAX_ID_DIGITS
    rows = _fetch_rows(engine, "SELECT kind, data FROM gw_reports WHERE id = ?", [int(id)]) if is_valid_id else []
    if not rows:
        raise NotFound(f"No report has the id {quote_value(id)}.", code="report_not_found")
    kind, report_json = rows[0]
    return _REPORT_TYPES[kind].model_validate_json(report_json).model_copy(update={"id": int(id)})


def _fetch_rows(engine: Engine, query: str, parameters: Sequence[object]) -> list[tuple[Any, ...]]:
    """Return the rows of `query`, or no rows if the table has not been created yet."""
    with engine.database.read_only_connection() as connection:
        has_table = get_format_version(engine.database, connection, _SCHEMA_NAME, len(_MIGRATIONS))
        return connection.execute(query, parameters).fetchall() if has_table else []

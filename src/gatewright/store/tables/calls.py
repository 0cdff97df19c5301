"""Model calls: each request, its outcome, and the usage that it adds to its run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gatewright.step_path import StepPath
from gatewright.store.database import Connection, build_placeholders, insert_row
from gatewright.store.errors import LeaseLostError
from gatewright.store.tables.budgets import NO_SPEND, Spend
from gatewright.store.tables.columns import join_columns
from gatewright.store.tables.journal import BranchRange, build_branch_condition
from gatewright.store.tables.leases import Lease
from gatewright.types import FailureCategory

HEALTH_CHECK = "health_check"
"""The `question_key` and the `request_hash` of a call that the circuit breaker sent, and that no node requested."""


class CallRow(NamedTuple):
    """A row of `gw_calls`, without its run and epoch.

    Attributes:
        redrive_count: How often the step had been redriven.
        question_key: The question's hash and its occurrence in the step. Retries and corrections share it.
        request_hash: The hash of this request, including its model.
        prefix_id: The id in `gw_preambles` of the system prompt, schema and examples.
        ended: None if no outcome is recorded, because the request is in flight or was in flight at a crash.
        is_reused: 1 if the reply is that of an earlier call, and no request was sent.
        reply: The reply's text, encoded as a JSON string so that every character is preserved.
    """

    id: int
    step_path: StepPath
    redrive_count: int
    question_key: str
    request_hash: str
    node: str
    role: str
    model: str
    prefix_id: str
    messages: str
    started: float
    ended: float | None = None
    is_reused: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    category: FailureCategory | None = None
    error: str | None = None
    retry_at: float | None = None
    reply: str | None = None


def _build_insert(attributes: Sequence[str]) -> str:
    columns, values = join_columns(attributes), build_placeholders(attributes)
    return f"INSERT INTO gw_calls (run, epoch, {columns}) SELECT key, epoch, {values}"


COLUMNS = join_columns(CallRow._fields)
_ENDED_INDEX = CallRow._fields.index("ended")
_INSERT_PENDING_CALL = _build_insert((*CallRow._fields[1:_ENDED_INDEX], "cost"))
_INSERT_COMPLETE_CALL = _build_insert(CallRow._fields[1:])


def begin_call(connection: Connection, lease: Lease, call: CallRow, prefix: str, estimate: Spend = NO_SPEND) -> int:
    """Record `call` before it is sent, and return its id. Its run is charged `estimate` until `complete_call`.

    `prefix` is the JSON that `call.prefix_id` identifies. A reused call is recorded with its reply, and costs nothing.
    """
    if call.is_reused:
        statement, values = _INSERT_COMPLETE_CALL, [*call[1:]]
    else:
        statement, values = _INSERT_PENDING_CALL, [*call[1:_ENDED_INDEX], call.cost]
    call_id = insert_row(connection, f"{statement} {lease.condition}", (*values, *lease.token), "id")
    if call_id is None:
        raise LeaseLostError
    connection.execute("INSERT INTO gw_preambles VALUES (?, ?) ON CONFLICT DO NOTHING", (call.prefix_id, prefix))
    if not call.is_reused:
        _add_usage(connection, lease.run_key, call, int(call.cost is None), estimate)
    return call_id


def complete_call(
    connection: Connection, lease: Lease, call: CallRow, estimate_change: Spend, *, was_unpriced: bool
) -> None:
    """Record the outcome of `call`. `was_unpriced` says whether `begin_call` recorded its cost as unknown."""
    usage = (call.input_tokens, call.output_tokens, call.cost)
    cursor = connection.execute(
        "UPDATE gw_calls SET ended = ?, category = ?, error = ?, retry_at = ?, reply = ?, "
        f"input_tokens = ?, output_tokens = ?, cost = ? WHERE id = ? AND run = (SELECT key {lease.condition})",
        (call.ended, call.category, call.error, call.retry_at, call.reply, *usage, call.id, *lease.token),
    )
    if not cursor.rowcount:
        raise LeaseLostError
    _add_usage(connection, lease.run_key, call, int(call.cost is None) - int(was_unpriced), estimate_change)


def _add_usage(
    connection: Connection, run_key: int, call: CallRow, unpriced_change: int, estimate_change: Spend
) -> None:
    connection.execute(
        "UPDATE gw_runs SET input_tokens = input_tokens + ?1, output_tokens = output_tokens + ?2, "
        "known_cost = known_cost + ?3, unpriced_calls = unpriced_calls + ?4, "
        "cost = CASE WHEN unpriced_calls + ?4 = 0 THEN known_cost + ?3 END, calls = calls + ?5, "
        "estimated_tokens = estimated_tokens + ?6, estimated_cost = estimated_cost + ?7 WHERE key = ?8",
        (call.input_tokens, call.output_tokens, call.cost or 0.0, unpriced_change, *estimate_change, run_key),
    )


def mark_malformed(connection: Connection, call_id: int, error: str) -> None:
    connection.execute("UPDATE gw_calls SET category = 'malformed', error = ? WHERE id = ?", (error, call_id))


def parse_row(row: Sequence[Any]) -> CallRow:
    """Convert the values of `COLUMNS`."""
    return CallRow(row[0], StepPath(row[1]), *row[2:])


def select(connection: Connection, clause: str, params: Sequence[Any] = ()) -> list[CallRow]:
    """Return the calls that match `clause`, which is the SQL after WHERE."""
    rows = connection.execute(f"SELECT {COLUMNS} FROM gw_calls WHERE {clause}", params).fetchall()
    return [parse_row(row) for row in rows]


def list_calls(connection: Connection, run_key: int, branches: BranchRange | None = None) -> list[CallRow]:
    """Return the calls of a run in order. With `branches`, omit those of that fan-out's other branches."""
    condition, params = build_branch_condition(branches)
    return select(connection, f"run = ?{condition} ORDER BY id", (run_key, *params))


def load_prefixes(connection: Connection, run_key: int) -> dict[str, str]:
    """Return the JSON of each request prefix that the run has used, by `prefix_id`."""
    query = "SELECT id, data FROM gw_preambles WHERE id IN (SELECT preamble FROM gw_calls WHERE run = ?)"
    return dict(connection.execute(query, (run_key,)).fetchall())


def find_runs_by_model_node(
    connection: Connection, run_keys: Sequence[int], nodes: Sequence[str]
) -> list[tuple[str, int]]:
    """Return pairs of one of `nodes` and one of `run_keys` in which that node made a model call."""
    query = (
        f"SELECT DISTINCT node, run FROM gw_calls WHERE run IN ({build_placeholders(run_keys)}) "
        f"AND node IN ({build_placeholders(nodes)}) ORDER BY run"
    )
    return list(connection.execute(query, (*run_keys, *nodes)).fetchall())


def get_last_call_id(connection: Connection) -> int:
    return int(connection.execute("SELECT COALESCE(MAX(id), 0) FROM gw_calls").fetchall()[0][0])

"""Caps on what a run or a batch may spend. They are stored, so they apply across restarts and processes.

A budget belongs to a scope: the key of one run, or a name that the runs of one input file share. A run's shared scope
is its `budget_scope` column or, where that is NULL, its batch id.
"""

from collections.abc import Collection, Sequence
from dataclasses import astuple
from typing import NamedTuple

from gatewright.errors import UsageError
from gatewright.store.database import Connection, Database, build_placeholders
from gatewright.store.errors import BudgetExceededError
from gatewright.store.tables.columns import join_columns
from gatewright.store.tables.runs import RERUN_KINDS, SHARED_SCOPE_EXPRESSION
from gatewright.types import UNLIMITED, Budget

OVERRUN_FACTOR = 1.1
"""The worst case of the requests in flight may reach this multiple of a cap."""
_ROUNDING_TOLERANCE = 1e-12
_BATCH_PREFIX = "batch:"
_IN_SHARED_SCOPE = "(budget_scope = ?1 OR (budget_scope IS NULL AND batch = ?1))"
_SPEND_QUERY = (
    "SELECT CAST(COALESCE(SUM(calls), 0) AS BIGINT), "
    "CAST(COALESCE(SUM(input_tokens + output_tokens + estimated_tokens), 0) AS BIGINT), "
    "COALESCE(SUM(known_cost + estimated_cost), 0) FROM gw_runs"
)


def has_cost_cap(*budgets: object) -> bool:
    """Return whether any of `budgets` caps the cost. Raise `UsageError` if one is neither a `Budget` nor None."""
    for budget in budgets:
        if budget is not None and not isinstance(budget, Budget):
            raise UsageError(
                f"budget must be a gw.Budget, got {budget!r}.",
                code="invalid_budget_type",
                hint=f"Name the measure to cap: gw.Budget(calls={budget!r}), or tokens=, or cost=.",
            )
    return any(isinstance(budget, Budget) and budget.cost is not None for budget in budgets)


class Spend(NamedTuple):
    """An amount in each measure that a budget can cap."""

    calls: int
    tokens: int
    cost: float

    def subtract(self, other: Spend) -> Spend:
        return Spend(self.calls - other.calls, self.tokens - other.tokens, self.cost - other.cost)


NO_SPEND = Spend(0, 0, 0.0)
_CAP_COLUMNS = [f"max_{measure}" for measure in Spend._fields]


def get_budget_name(scope: int | str) -> str:
    """Return the primary key in `gw_budgets` for a run's key or a shared scope."""
    return f"run:{scope}" if isinstance(scope, int) else f"{_BATCH_PREFIX}{scope}"


def get_spend(connection: Connection, scope: int | str) -> Spend:
    """Return what the runs in `scope` have spent, with each call of unknown usage at its estimate."""
    condition = "key = ?" if isinstance(scope, int) else _IN_SHARED_SCOPE
    return Spend._make(connection.execute(f"{_SPEND_QUERY} WHERE {condition}", (scope,)).fetchall()[0])


def set_budget(connection: Connection, scope: int | str, budget: Budget | None) -> None:
    """Store the caps that `budget` names, or remove all caps if it names none. None changes nothing.

    Earlier spend counts against a new budget. An existing budget keeps its counters.
    """
    name = get_budget_name(scope)
    if budget == UNLIMITED:
        connection.execute("DELETE FROM gw_budgets WHERE name = ?", (name,))
    elif budget is not None:
        caps = ", ".join(f"{column} = COALESCE(excluded.{column}, gw_budgets.{column})" for column in _CAP_COLUMNS)
        connection.execute(
            "INSERT INTO gw_budgets (name, max_calls, max_tokens, max_cost, calls, tokens, cost) "
            f"VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET {caps}",
            (name, *astuple(budget), *get_spend(connection, scope)),
        )


def recount_spend(connection: Connection, scope: str) -> None:
    """Raise the counters of `scope` to the spend of its runs. They never fall, so pruning a run refunds nothing."""
    counters = ", ".join(
        f"{measure} = CASE WHEN {measure} < ?{index} THEN ?{index} ELSE {measure} END"
        for index, measure in enumerate(Spend._fields, 1)
    )
    connection.execute(
        f"UPDATE gw_budgets SET {counters} WHERE name = ?4", (*get_spend(connection, scope), get_budget_name(scope))
    )


def get_rerun_ids(connection: Connection, scopes: Collection[str]) -> dict[str, str | None]:
    """Return, for each of `scopes` that has a budget, the id that `mark_rerun` stored, if any."""
    query = "SELECT rerun_id FROM gw_budgets WHERE name = ?"
    return {
        scope: rerun_id
        for scope in scopes
        for (rerun_id,) in connection.execute(query, (get_budget_name(scope),)).fetchall()
    }


def mark_rerun(connection: Connection, scope: str, rerun_id: str) -> None:
    """Record that a rerun (`again` or `fresh`) uses the budget of `scope`, under the code and models `rerun_id`."""
    connection.execute("UPDATE gw_budgets SET rerun_id = ? WHERE name = ?", (rerun_id, get_budget_name(scope)))


def merge_scopes(connection: Connection, source: str, destination: str) -> None:
    """Move the runs of `source` to `destination`, and add its caps and counters. Both must have a budget."""
    columns = [*_CAP_COLUMNS, *Spend._fields]
    names = (get_budget_name(destination), get_budget_name(source))
    sums = ", ".join(f"{column} = (SELECT SUM({column}) FROM gw_budgets WHERE name IN (?1, ?2))" for column in columns)
    connection.execute(f"UPDATE gw_budgets SET {sums} WHERE name = ?1", names)
    connection.execute(f"UPDATE gw_runs SET budget_scope = ?2 WHERE {_IN_SHARED_SCOPE}", (source, destination))


def assign_scope(connection: Connection, graph: str, run_ids: Sequence[str], scope: str) -> None:
    """Move the runs with `run_ids`, and all runs linked to them other than by a rerun, to `scope`."""
    continues_parent = f"link NOT IN {RERUN_KINDS}"
    connection.execute(
        f"""
        WITH RECURSIVE ancestors (member, next) AS (
            SELECT key, CASE WHEN {continues_parent} THEN parent END FROM gw_runs
            WHERE graph = ? AND id IN ({build_placeholders(run_ids)})
            UNION SELECT key, CASE WHEN {continues_parent} THEN parent END FROM gw_runs JOIN ancestors ON key = next
        ), members (member) AS (
            SELECT member FROM ancestors
            UNION SELECT key FROM gw_runs JOIN members ON parent = member WHERE {continues_parent}
        )
        UPDATE gw_runs SET budget_scope = ?
        WHERE key IN (SELECT member FROM members) AND COALESCE({SHARED_SCOPE_EXPRESSION}, '') <> ?
        """,
        (graph, *run_ids, scope, scope),
    )


def get_active_budgets(connection: Connection, run_key: int, shared_scope: str | None) -> dict[str, Budget]:
    """Return the budgets that apply to a run, by name."""
    query = "SELECT name, max_calls, max_tokens, max_cost FROM gw_budgets WHERE name IN (?, ?)"
    rows = connection.execute(query, (get_budget_name(run_key), get_budget_name(shared_scope or ""))).fetchall()
    return {name: Budget(calls=calls, tokens=tokens, cost=cost) for name, calls, tokens, cost in rows}


def delete_unused_budgets(connection: Connection) -> None:
    """Delete the shared budgets that no run is in, and the reservations that a former owner left."""
    connection.execute(
        "DELETE FROM gw_budgets WHERE name LIKE ? AND name NOT IN "
        f"(SELECT '{_BATCH_PREFIX}' || {SHARED_SCOPE_EXPRESSION} FROM gw_runs "
        f"WHERE {SHARED_SCOPE_EXPRESSION} IS NOT NULL)",
        (f"{_BATCH_PREFIX}%",),
    )
    connection.execute(
        "DELETE FROM gw_reservations "
        "WHERE NOT EXISTS (SELECT 1 FROM gw_runs r WHERE r.key = run AND r.epoch = gw_reservations.epoch)"
    )


def require_headroom(
    connection: Connection, database: Database, names: Sequence[str], is_free: bool, now: float
) -> None:
    """Lock the budgets `names`, and raise `BudgetExceededError` unless each allows one more request.

    A request is allowed while the spend is under the cap, and the worst case of the requests in flight is within
    `OVERRUN_FACTOR` of it. The total therefore exceeds that multiple by at most the last request.
    If `is_free` is True, the request costs nothing, and a cost cap that has been reached does not refuse it.
    """
    rows = connection.execute(
        "SELECT name, max_calls, max_tokens, max_cost, calls, tokens, cost FROM gw_budgets "
        f"WHERE name IN ({build_placeholders(names)}) ORDER BY name{database.for_update_clause}",
        names,
    ).fetchall()
    for name, max_calls, max_tokens, max_cost, calls, tokens, cost in rows:
        is_batch = name.startswith(_BATCH_PREFIX)
        if max_calls is not None and calls >= max_calls:
            raise BudgetExceededError(name, "calls", max_calls, is_batch=is_batch, has_requests_in_flight=False)
        for measure, cap, spend in (("tokens", max_tokens, tokens), ("cost", max_cost, cost)):
            if cap is None:
                continue
            margins = _get_margins_by_owner(connection, name, measure, now)
            is_exhausted = spend >= cap - _ROUNDING_TOLERANCE and not (is_free and measure == "cost")
            headroom = max(OVERRUN_FACTOR * cap - spend, 0)
            if is_exhausted or sum(margins.values()) > headroom:
                live_margins = [margin for owner, margin in margins.items() if database.is_alive(owner)]
                if is_exhausted or sum(live_margins) > headroom:
                    raise BudgetExceededError(
                        name, measure, cap, is_batch=is_batch, has_requests_in_flight=bool(live_margins)
                    )


def _get_margins_by_owner(connection: Connection, name: str, measure: str, now: float) -> dict[str, float]:
    """Return, by owner, the sum of `measure` over the budget's unexpired reservations whose leases are valid."""
    rows = connection.execute(
        f"SELECT v.owner, SUM(v.{measure}) FROM gw_reservations v CROSS JOIN gw_runs r "
        "WHERE v.budget = ? AND v.expires > ? AND r.key = v.run AND r.epoch = v.epoch GROUP BY v.owner",
        (name, now),
    ).fetchall()
    return {owner: float(margin) for owner, margin in rows}


class Reservation(NamedTuple):
    """The margin by which a request in flight could exceed the estimate at which it is charged."""

    call_id: int
    run_key: int
    epoch: int
    owner: str
    expires: float
    tokens: int
    cost: float


_INSERT_RESERVATION = (
    f"INSERT INTO gw_reservations (budget, {join_columns(Reservation._fields)}) "
    f"VALUES (?, {build_placeholders(Reservation._fields)})"
)


def add_reservation(connection: Connection, names: Sequence[str], reservation: Reservation) -> None:
    for name in names:
        connection.execute(_INSERT_RESERVATION, (name, *reservation))


def delete_reservation(connection: Connection, names: Sequence[str], call_id: int) -> None:
    statement = f"DELETE FROM gw_reservations WHERE budget IN ({build_placeholders(names)}) AND call = ?"
    connection.execute(statement, (*names, call_id))


def add_spend(connection: Connection, names: Sequence[str], change: Spend) -> None:
    """Add `change`, which may be negative, to the counters of the budgets `names`."""
    connection.execute(
        "UPDATE gw_budgets SET calls = calls + ?, tokens = tokens + ?, cost = cost + ? "
        f"WHERE name IN ({build_placeholders(names)})",
        (*change, *names),
    )

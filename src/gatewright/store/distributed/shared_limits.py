"""A model's rate limits, shared by all workers.

Times are the server's, so the workers' clocks need not agree.
"""

from typing import Literal, NamedTuple

from gatewright.store.backends.liveness import build_alive_condition
from gatewright.store.database import Connection

_TOKEN_WINDOW_SECONDS = 60.0


class SharedLimits(NamedTuple):
    """The limits of one model. A limit that is None does not apply."""

    model: str
    request_interval_seconds: float
    tokens_per_minute: float | None
    concurrency: int | None

    @property
    def stores_permits(self) -> bool:
        """Whether these limits need a row in `gw_tickets` for each request."""
        return bool(self.tokens_per_minute or self.concurrency)


def request_permit(
    connection: Connection, limits: SharedLimits, permit_id: str, tokens: int, owner: str
) -> float | Literal["concurrency", "tokens"]:
    """Return the seconds to wait before the request is sent, or the limit that allows no request yet."""
    model = limits.model
    # The upsert locks the model's row, which serializes the workers.
    next_slot, now = connection.execute(
        "INSERT INTO gw_limits VALUES (?, 0) ON CONFLICT (model) DO UPDATE SET model = excluded.model "
        "RETURNING next_slot, date_part('epoch', clock_timestamp())",
        (model,),
    ).fetchall()[0]
    slot = max(next_slot, now)
    if limits.stores_permits:
        is_in_flight = f"holder IS NOT NULL AND {build_alive_condition('holder')}"
        window_start = now - _TOKEN_WINDOW_SECONDS if limits.tokens_per_minute else now
        connection.execute(
            f"DELETE FROM gw_tickets WHERE model = ? AND sent <= ? AND NOT ({is_in_flight})", (model, window_start)
        )
        in_flight_count, window_tokens = connection.execute(
            f"SELECT COUNT(*) FILTER (WHERE {is_in_flight}), COALESCE(SUM(tokens) FILTER (WHERE sent > ?), 0)::bigint "
            "FROM gw_tickets WHERE model = ?",
            (window_start, model),
        ).fetchall()[0]
        if limits.concurrency and in_flight_count >= limits.concurrency:
            return "concurrency"
        # A request above the whole limit is sent alone. Otherwise it would never be sent.
        if limits.tokens_per_minute and window_tokens and window_tokens + tokens > limits.tokens_per_minute:
            return "tokens"
        connection.execute("INSERT INTO gw_tickets VALUES (?, ?, ?, ?, ?)", (permit_id, model, slot, tokens, owner))
    connection.execute(
        "UPDATE gw_limits SET next_slot = ? WHERE model = ?", (slot + limits.request_interval_seconds, model)
    )
    return float(slot - now)


def release_permit(connection: Connection, permit_id: str, tokens: int | None) -> None:
    """End a request. `tokens` replaces its estimate, unless it is None."""
    statement = "UPDATE gw_tickets SET holder = NULL, tokens = COALESCE(?, tokens) WHERE id = ?"
    connection.execute(statement, (tokens, permit_id))

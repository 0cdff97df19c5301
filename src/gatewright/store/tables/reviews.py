"""Reviews: the questions that runs ask a person, and their decisions."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from gatewright.step_path import StepPath
from gatewright.store.database import Connection, build_placeholders
from gatewright.store.tables.columns import join_columns
from gatewright.types import ReviewStatus


class ReviewRow(NamedTuple):
    """A row of `gw_reviews`.

    Attributes:
        kind: `gate` for a `gw.review`, and `effect` for the question whether an unconfirmed effect should run again.
        type: The name of the contract of `value`.
        value: The value to decide on, as JSON.
        context_values: The values that are shown with `value`, as JSON.
        edit: The reviewer's replacement for `value`, as JSON.
        scope: The hash of the items of the enclosing branches. Empty outside any fan-out, and None in format 1.
        is_confirmation: 1 if the engine opened the review because a reviewer objected in a related run.
    """

    id: int
    run_key: int
    step_path: StepPath
    node: str
    kind: Literal["gate", "effect"]
    created: float
    type: str | None
    reason: str
    value: str | None
    context_values: str | None = None
    deadline: float | None = None
    status: ReviewStatus = "open"
    decided_by: str | None = None
    decided_at: float | None = None
    note: str | None = None
    edit: str | None = None
    scope: str | None = None
    is_confirmation: int = 0


_COLUMNS = join_columns(ReviewRow._fields)
_INSERTED_ATTRIBUTES = ReviewRow._fields[1:]
_INSERT = (
    f"INSERT INTO gw_reviews ({join_columns(_INSERTED_ATTRIBUTES)}, root) "
    f"VALUES ({build_placeholders(_INSERTED_ATTRIBUTES)}, (SELECT COALESCE(root, key) FROM gw_runs WHERE key = ?)) "
    "RETURNING id"
)


def insert_review(connection: Connection, review: ReviewRow) -> ReviewRow:
    """Store `review`, and return it with its new id."""
    [(review_id,)] = connection.execute(_INSERT, (*review[1:], review.run_key)).fetchall()
    return review._replace(id=review_id)


def select(connection: Connection, clause: str, params: Sequence[Any] = ()) -> list[ReviewRow]:
    """Return the reviews that match `clause`, which is the SQL after WHERE."""
    rows = connection.execute(f"SELECT {_COLUMNS} FROM gw_reviews WHERE {clause}", params).fetchall()
    return [ReviewRow(row[0], row[1], StepPath(row[2]), *row[3:]) for row in rows]


def list_for_run(connection: Connection, run_key: int) -> list[ReviewRow]:
    """Return the reviews of a run, oldest first."""
    return select(connection, "run = ? ORDER BY id", (run_key,))


def get_review(connection: Connection, review_id: int) -> ReviewRow:
    return select(connection, "id = ?", (review_id,))[0]


def record_decision(connection: Connection, review: ReviewRow) -> bool:
    """Store the status and the decision in `review`. Return False if the stored review is not open."""
    cursor = connection.execute(
        "UPDATE gw_reviews SET status = ?, decided_by = ?, decided_at = ?, note = ?, edit = ? "
        "WHERE id = ? AND status = 'open'",
        (review.status, review.decided_by, review.decided_at, review.note, review.edit, review.id),
    )
    return bool(cursor.rowcount)


def reassign_reviews(connection: Connection, review_ids: Sequence[int], run_key: int) -> None:
    statement = "UPDATE gw_reviews SET run = ? WHERE id = ?"
    connection.executemany(statement, [(run_key, review_id) for review_id in review_ids])


def withdraw_open_reviews(connection: Connection, run_key: int, now: float) -> None:
    statement = "UPDATE gw_reviews SET status = 'withdrawn', decided_at = ? WHERE run = ? AND status = 'open'"
    connection.execute(statement, (now, run_key))

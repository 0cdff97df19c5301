"""`ReviewService`: lists the review queue and records decisions."""

import getpass
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

from pydantic_core import PydanticSerializationError, to_json

from gatewright.clock import Clock
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.execution.reasons import truncate_reason
from gatewright.engine.operations.base import StoreService, format_id, parse_row_id, require_choice
from gatewright.engine.operations.paging import DEFAULT_PAGE_SIZE, ResultPage, build_page, iter_pages
from gatewright.engine.operations.queue_records import QueueItem, Review
from gatewright.engine.operations.run_inputs import RunInputCache
from gatewright.engine.operations.run_records import load_json
from gatewright.engine.operations.runs import RunService
from gatewright.errors import NotFound, Refused, UsageError
from gatewright.graph.contracts import Contract, ContractError, FileContents
from gatewright.store.database import Database
from gatewright.store.queries import queues, run_search
from gatewright.store.queries.queues import QueueFilter
from gatewright.store.tables import lineage, reviews, runs
from gatewright.store.tables.files import load_files, save_files
from gatewright.store.tables.reviews import ReviewRow
from gatewright.store.tables.runs import RunRow
from gatewright.types import ReviewStatus

UNCHANGED: Any = sentinel("UNCHANGED")
"""The default of `edit`, because None is a valid edit."""

type _ReviewWithRun = tuple[ReviewRow, RunRow]


class ReviewService(StoreService):
    """Operations on reviews. A `reference` is a review's id, or an object that has one, such as a `Review`."""

    def __init__(
        self,
        get_database: Callable[[], Database],
        graphs: GraphRegistry,
        clock: Clock,
        run_service: RunService,
        input_cache: RunInputCache,
    ) -> None:
        super().__init__(get_database, graphs, clock)
        self._run_service = run_service
        self._input_cache = input_cache

    def get_review(self, reference: object) -> Review:
        return self._build_reviews([self._find_review(reference)])[0]

    def iter_reviews(
        self,
        *,
        status: str | None = "open",
        graph: str | None = None,
        run: object | None = None,
        node: str | None = None,
        limit: int | None = None,
    ) -> Iterator[Review]:
        """Yield the matching reviews, oldest first."""
        require_choice("status", status, ReviewStatus)
        run_key = None if run is None else self._run_service.find_run(run).key
        fetch_page = partial(self._fetch_page, QueueFilter(status=status, graph=graph, node=node, run_key=run_key))
        return (review for rows in iter_pages(fetch_page, limit) for review in self._build_reviews(rows))

    def list_page(
        self,
        *,
        status: str | None = "open",
        graph: str | None = None,
        node: str | None = None,
        run_key: int | None = None,
        ids: Collection[int] | None = None,
        cursor: int = 0,
        page_size: int = DEFAULT_PAGE_SIZE,
    ) -> ResultPage[QueueItem]:
        """Return a page of the matching reviews, oldest first."""
        queue_filter = QueueFilter(status=status, graph=graph, node=node, run_key=run_key, ids=ids)
        page = self._fetch_page(queue_filter, cursor, page_size)
        return ResultPage([_build_queue_item(review, run) for review, run in page.items], page.next_cursor)

    def find_previous_id(self, review_id: int, *, graph: str | None = None, node: str | None = None) -> int | None:
        """Return the id of the last matching open review before `review_id`."""
        queue_filter = QueueFilter(status="open", graph=graph, node=node)
        with self._database.read_only_connection() as connection:
            return queues.find_previous_review_id(connection, queue_filter, review_id)

    def count_open(self) -> int:
        with self._database.read_only_connection() as connection:
            return queues.count_open_reviews(connection)

    def count_by_node(self, status: str) -> list[tuple[str, str, int]]:
        """Return each graph and node that has reviews with `status`, and their number."""
        with self._database.read_only_connection() as connection:
            return queues.count_reviews_by_node(connection, status)

    def get_edit_schema(self, reference: object) -> dict[str, Any] | None:
        """Return the JSON Schema of an edit, or None if the review takes none. This loads the run's graph."""
        contract = self._find_edit_contract(*self._find_review(reference))
        return contract.adapter.json_schema(by_alias=False) if contract else None

    def decide_review(
        self,
        reference: object,
        status: ReviewStatus,
        *,
        reviewer: str | None = None,
        note: str | None = None,
        edit: Any = UNCHANGED,
    ) -> Review:
        """Record a decision durably, and make the review's run due."""
        review, run = self._find_review(reference)
        return self._build_reviews([(self._record_decision(review, run, status, reviewer, note, edit), run)])[0]

    def decide_reviews(
        self,
        review_ids: Sequence[int],
        status: Literal["accepted", "rejected"],
        *,
        reviewer: str | None = None,
        note: str | None = None,
    ) -> dict[int, Refused]:
        """Record one decision for each review that allows it. Return the error for each of the others, by id."""
        refusals = {}
        for review_id in dict.fromkeys(review_ids):
            try:
                review, run = self._find_review(review_id)
                if review.kind == "effect":
                    raise Refused(
                        f"Review {review_id} asks whether an effect should run again.",
                        code="effect_review_in_bulk",
                        hint="Decide it individually.",
                    )
                self._record_decision(review, run, status, reviewer, note, UNCHANGED)
            except Refused as refusal:
                refusals[review_id] = refusal
        return refusals

    def _record_decision(
        self, review: ReviewRow, run: RunRow, status: ReviewStatus, reviewer: str | None, note: str | None, edit: Any
    ) -> ReviewRow:
        _require_open(review)
        if review.deadline is not None and review.deadline <= self._clock.now():
            raise Refused(
                f"Review {review.id} expired at {_format_utc(review.deadline)}.",
                code="review_expired",
                hint="Resume its run to continue.",
            )
        has_edit = edit is not UNCHANGED
        if review.kind == "gate" and status == "happened":
            raise UsageError(
                f"Review {review.id} is about a value and not about an effect, so it cannot be marked as happened.",
                code="not_an_effect_review",
                hint="Accept or reject it.",
            )
        if review.kind == "effect" and status == "accepted" and has_edit:
            raise UsageError(
                f"Accepting review {review.id} runs its effect again, which takes no edit.",
                code="edit_requires_happened",
                hint="To record the edit as the effect's result, pass happened=True.",
            )
        files: FileContents = {}
        edit_json = self._encode_edit(review, run, edit, files) if has_edit or status == "happened" else None
        decided_review = review._replace(
            status=status,
            decided_by=truncate_reason(reviewer or getpass.getuser()),
            decided_at=self._clock.now(),
            note=truncate_reason(note) if note else None,
            edit=edit_json,
        )
        with self._database.transaction() as connection:
            runs.wake_run(connection, run.key)
            if not reviews.record_decision(connection, decided_review):
                _require_open(reviews.get_review(connection, review.id))
            save_files(connection, run.key, files)
        self._database.sync()
        return decided_review

    def _find_edit_contract(self, review: ReviewRow, run: RunRow) -> Contract | None:
        """Return the contract of the judged value, or of the result of an effect that is marked as happened."""
        compiled_graph = self._run_service.load_graph(run)
        if review.is_confirmation:
            type_name = compiled_graph.translate_type_name(review.type)
            return next(
                (contract for contract in compiled_graph.contracts.values() if contract.name == type_name), None
            )
        node = compiled_graph.find_node(review.step_path)
        if node is None:
            raise Refused(
                f"The graph {run.graph} no longer has the node {review.node}.",
                code="review_node_missing",
                hint="If the node was renamed, pass its old and new names to the graph as renamed=.",
            )
        if review.kind == "gate":
            return node.signature.subject
        return next(filter(None, node.signature.outcomes.values()), None)

    def _encode_edit(self, review: ReviewRow, run: RunRow, edit: Any, files: FileContents) -> str | None:
        """Validate `edit`, return its JSON, and add the files that it holds to `files`."""
        contract = self._find_edit_contract(review, run)
        if contract is None:
            if edit is UNCHANGED:
                return None
            raise UsageError(f"{review.node} returns nothing.", code="edit_not_allowed", hint="Leave out the edit.")
        if edit is UNCHANGED:
            raise UsageError(
                f"{review.node} returns a {contract.name}.", code="edit_required", hint="Give its result as the edit."
            )
        stored_files = self._load_files(run) if contract.has_files else {}
        try:
            if not contract.is_typed_value(edit):
                edit = contract.decode(_apply_partial_edit(contract, review, edit), stored_files)
            return contract.encode(edit, files)[0].decode()
        except (ContractError, PydanticSerializationError) as error:
            raise Refused(
                f"The edit is not a valid {contract.name}, and nothing was recorded. {error}.", code="invalid_edit"
            ) from None

    def _load_files(self, run: RunRow) -> FileContents:
        """Return the files of `run` and of the runs whose input it inherits."""
        with self._database.read_only_connection() as connection:
            source_runs = lineage.get_source_runs(connection, run.key) if run.branch_path else []
            files = load_files(connection, run.key)
            for source_run in source_runs:
                files |= load_files(connection, source_run.key)
        return files

    def _find_review(self, reference: object) -> _ReviewWithRun:
        with self._database.read_only_connection() as connection:
            review = queues.find_review(connection, parse_row_id(reference))
            if review and (run := run_search.load_runs(connection, [review.run_key]).get(review.run_key)):
                return review, run
            open_review_id = queues.find_open_review_id(connection, format_id(reference))
        message = f"No review has the id {format_id(reference)}."
        if open_review_id is not None:
            message += f" That is the id of a run, which waits for review {open_review_id}."
        raise NotFound(message, code="review_not_found", hint="engine.reviews() lists the open reviews.")

    def _fetch_page(self, queue_filter: QueueFilter, cursor: int, page_size: int) -> ResultPage[_ReviewWithRun]:
        with self._database.read_only_connection() as connection:
            rows = queues.list_reviews(connection, queue_filter, after_id=cursor, limit=page_size + 1)
            page = build_page(rows, page_size, lambda review: review.id)
            runs_by_key = run_search.load_runs(connection, {review.run_key for review in page.items})
        items = [(review, runs_by_key[review.run_key]) for review in page.items if review.run_key in runs_by_key]
        return ResultPage(items, page.next_cursor)

    def _build_reviews(self, rows: Sequence[_ReviewWithRun]) -> list[Review]:
        with self._database.read_only_connection() as connection:
            inputs = self._input_cache.load_inputs(connection, {run.key: run for _, run in rows}.values())
            input_types = {
                version_id: load_json(self._graphs.load_version(connection, version_id).graph_structure).get("input")
                for version_id in {run.version for _, run in rows}
            }
        return [
            Review(
                id=review.id,
                run=run.id,
                graph=run.graph,
                node=review.node,
                place=review.step_path,
                kind=review.kind,
                type=review.type,
                value=load_json(review.value),
                reason=review.reason,
                given=load_json(review.context_values),
                source=inputs[run.key],
                status=review.status,
                created=review.created,
                deadline=review.deadline,
                decided_by=review.decided_by,
                decided_at=review.decided_at,
                note=review.note,
                edit=load_json(review.edit),
                input_type=input_types[run.version],
            )
            for review, run in rows
        ]


def _build_queue_item(review: ReviewRow, run: RunRow) -> QueueItem:
    return QueueItem(
        id=review.id,
        graph=run.graph,
        run=run.id,
        node=review.node,
        place=review.step_path,
        kind=review.kind,
        status=review.status,
        reason=review.reason,
        value=load_json(review.value),
        created=review.created,
    )


def _apply_partial_edit(contract: Contract, review: ReviewRow, edit: Any) -> bytes:
    """Return the JSON of the edited value. A dict may name only the fields that change."""
    original_value = load_json(review.value) if review.kind == "gate" else None
    if isinstance(edit, dict) and isinstance(original_value, dict):
        field_names = contract.field_names
        # A misspelt field must not pass as an edit that changes nothing.
        if field_names and (unknown_names := edit.keys() - field_names - original_value.keys()):
            raise ContractError(f"It has no field {min(unknown_names)}; its fields are {', '.join(field_names)}")
        edit = original_value | edit
    return to_json(edit, by_alias=False)


def _require_open(review: ReviewRow) -> None:
    if review.status != "open":
        reviewer = f" by {review.decided_by}" if review.decided_by else ""
        raise Refused(
            f"Review {review.id} was already decided: {review.status}{reviewer} at {_format_utc(review.decided_at)}.",
            code="review_already_decided",
        )


def _format_utc(timestamp: float | None) -> str:
    return datetime.fromtimestamp(timestamp or 0, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")

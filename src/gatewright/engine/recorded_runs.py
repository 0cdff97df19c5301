"""Reads the record of a stored run into the form that execution replays, and updates its stored result."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.execution.decisions import DecisionIndex, LineageDecisions, build_decision_scopes
from gatewright.engine.execution.history import History, PendingStep, ReplyKey
from gatewright.engine.results import RunSummary
from gatewright.graph.nodes.review import EXPIRED_OUTCOME
from gatewright.step_path import StepPath
from gatewright.store.database import Connection
from gatewright.store.tables import calls, dead_letters, decisions, journal, lineage, reviews, runs
from gatewright.store.tables.calls import CallRow
from gatewright.store.tables.files import share_files
from gatewright.store.tables.journal import BranchRange, JournalEntry
from gatewright.store.tables.reviews import ReviewRow
from gatewright.store.tables.runs import NewRun, RunRow

_CACHED_LINEAGE_COUNT = 8


def _load_current_entries(
    connection: Connection, run_key: int, graph: CompiledGraph, branches: BranchRange | None = None
) -> list[JournalEntry]:
    """Return the journal with current node names, and without the failures that were redriven later."""
    entries = journal.list_entries(connection, run_key, branches)
    if graph.has_renames:
        entries = [entry._replace(step_path=graph.translate_path(entry.step_path)) for entry in entries]
    last_redrive_indexes = {entry.step_path: index for index, entry in enumerate(entries) if entry.kind == "redrive"}
    return [
        entry
        for index, entry in enumerate(entries)
        if entry.kind not in ("failure", "retry") or index > last_redrive_indexes.get(entry.step_path, -1)
    ]


def load_reusable_entries(connection: Connection, run_key: int, graph: CompiledGraph) -> list[JournalEntry]:
    """Return the journal entries that another run can copy from this one."""
    return [entry for entry in _load_current_entries(connection, run_key, graph) if entry.kind != "redrive"]


def load_history(
    connection: Connection, row: RunRow, graph: CompiledGraph, branches: BranchRange | None = None
) -> History:
    """Return everything that `row` has recorded. `branches` leaves out the other branches of that fan-out."""
    history = History.from_entries(_load_current_entries(connection, row.key, graph, branches))
    pending_steps = defaultdict(PendingStep, history.pending_steps)
    for call in calls.list_calls(connection, row.key, branches):
        step_path = graph.translate_path(call.step_path)
        if call.ended is not None and call.redrive_count == pending_steps[step_path].redrive_count:
            pending_steps[step_path].calls.setdefault((call.question_key, call.request_hash), []).append(call)
            if call.reply is not None:
                history.mark_started(step_path)
    confirmations: dict[StepPath, ReviewRow] = {}
    # `branches` does not apply, because a decision follows its item to any index.
    for review in reviews.list_for_run(connection, row.key):
        step_path = graph.translate_path(review.step_path)
        if not review.is_confirmation:
            pending_steps[step_path].reviews.append(review)
            history.mark_started(step_path)
        elif review.status != "withdrawn":
            type_name = graph.translate_type_name(review.type)
            confirmations[step_path.branch] = review._replace(step_path=step_path, type=type_name)
    if row.derivation_kind in ("again", "merge"):
        history.reusable_replies = _load_reusable_replies(connection, row, graph)
    if row.branch_path:
        history.branch_path = graph.translate_path(row.branch_path)
    history.set_pending_steps(pending_steps)
    history.decisions = _load_decisions(connection, row, graph, history, confirmations)
    return history


def _load_decisions(
    connection: Connection,
    row: RunRow,
    graph: CompiledGraph,
    history: History,
    confirmations: dict[StepPath, ReviewRow],
) -> LineageDecisions | None:
    if row.parent is None and not lineage.has_derived_runs(connection, row.key):
        return None
    index = load_decision_index(connection, graph, lineage.get_root(connection, row.key))
    if index is None:
        return None
    scopes = build_decision_scopes(history.branch_path, None)
    reopens_rejections = row.derivation_kind == "redrive" and index.find_rejection(scopes) is not None
    lineage_decisions = LineageDecisions(index, row.key, row.digest, reopens_rejections, confirmations)
    lineage_decisions.entered_fan_outs.update(scope.branch.parent_step.position for scope in history.outcomes)
    for entries in history.outcomes.values():
        for entry in entries:
            if entry.kind == "decision":
                lineage_decisions.add_confirmation(entry)
            elif entry.outcome != EXPIRED_OUTCOME:
                lineage_decisions.step_times[entry.step_path] = index.times_by_note.get(entry.note, entry.ended)
    return lineage_decisions


def load_decision_index(connection: Connection, graph: CompiledGraph, root: int) -> DecisionIndex | None:
    """Return the decisions in the lineage of the run `root`, or None if there is none."""
    revision = decisions.get_revision(connection, root)
    if revision is None:
        return None
    cache_slot = _get_cache_slot(graph, root, revision)
    if not cache_slot:
        cache_slot.append(DecisionIndex(graph, decisions.list_decisions(connection, root)))
    return cache_slot[0]


@lru_cache(_CACHED_LINEAGE_COUNT)
def _get_cache_slot(graph: CompiledGraph, root: int, revision: decisions.Revision) -> list[DecisionIndex]:
    """Without the cache, each redriven branch of a wide run would read the decisions of all the others."""
    return []


def list_contributing_runs(connection: Connection, row: RunRow) -> list[int]:
    """Return the keys, oldest first, of the run's ancestors and their redriven branches, whose replies it may hold."""
    members = {member.key: member for member in lineage.list_lineage(connection, row.key)}
    keys = {key for key, member in members.items() if member.branch_path and member.branch_path != row.branch_path}
    ancestor = members.get(row.parent or 0)
    while ancestor:
        keys.add(ancestor.key)
        ancestor = None if ancestor.derivation_kind in ("fresh", "corrected") else members.get(ancestor.parent or 0)
    return sorted(keys)


def _load_reusable_replies(connection: Connection, row: RunRow, graph: CompiledGraph) -> dict[ReplyKey, CallRow]:
    """Return the latest reply to each request."""
    keys = list_contributing_runs(connection, row)
    replies = (call for key in keys for call in calls.list_calls(connection, key) if call.reply is not None)
    return {
        (graph.translate_path(call.step_path), call.question_key, call.request_hash): call for call in sorted(replies)
    }


def add_linked_runs(connection: Connection, run_key: int, run_ids: Iterable[str]) -> None:
    """Add `run_ids` to `Run.linked` of the stored run `run_key`."""
    summary = RunSummary.from_json(lineage.get_summary(connection, run_key))
    linked = list(dict.fromkeys([*summary.linked, *run_ids]))
    if linked != summary.linked:
        lineage.set_summary(connection, run_key, summary._replace(linked=linked).to_json())


def replace_run(connection: Connection, old: RunRow, new: NewRun) -> RunRow | None:
    """Queue `new` under the id of `old`, which stays stored. Return None if `old` has changed since it was read."""
    if not runs.mark_replaced(connection, old):
        return None
    dead_letters.mark_run_redriven(connection, old.key, old.id)
    created_run = lineage.create_derived_run(connection, new._replace(parent=old.key))
    assert created_run is not None
    share_files(connection, old.key, created_run.key)
    return created_run

"""Prunes ended runs, and retains what their lineages need to repeat no effect and to lose no decision."""

from collections.abc import Sequence

from gatewright.store.database import Connection, Database
from gatewright.store.tables import decisions, lineage, retention
from gatewright.store.tables.effects import has_started_effect, list_effect_nodes
from gatewright.store.tables.lineage import LineageEntry
from gatewright.store.tables.retention import PrunableRun


def prune_ended_runs(database: Database, ended_by: float, graph_name: str | None) -> int:
    """Prune the runs that had ended by `ended_by`, except those that open work needs. Return their number."""
    pruned_count, last_key, has_pruned_branch = 0, 0, False
    with database.read_only_connection() as connection:
        protected_keys = lineage.list_open_lineage_members(connection)
    while True:
        with database.transaction() as connection:
            page = retention.list_prunable_runs(connection, last_key, ended_by, graph_name)
            if not page:
                if not has_pruned_branch:
                    break
                # Pruning a branch run makes the run that holds its input prunable, so the scan restarts.
                last_key, has_pruned_branch = 0, False
                continue
            last_key = page[-1].key
            selected_runs = [run for run in page if run.key not in protected_keys]
            has_pruned_branch = has_pruned_branch or any(run.is_branch for run in selected_runs)
            if selected_runs:
                _prune_page(connection, selected_runs)
        pruned_count += len(selected_runs)
    retention.reclaim_space(database)
    return pruned_count


def _prune_page(connection: Connection, page: Sequence[PrunableRun]) -> None:
    effect_nodes = {graph: list_effect_nodes(connection, graph) for graph in {run.graph for run in page}}
    had_effects = {run.key: has_started_effect(connection, run.key, effect_nodes[run.graph]) for run in page}
    retention.erase_contents(connection, had_effects)
    root_keys = list({run.root for run in page})
    reviewed_keys = retention.list_reviewed_runs(connection, root_keys)
    deletable_keys = [
        key
        for root_key, members in lineage.group_by_root(connection, root_keys).items()
        for key in _prune_lineage(connection, root_key, members, reviewed_keys)
    ]
    retention.delete_runs(connection, deletable_keys)


def _prune_lineage(
    connection: Connection, root_key: int, members: list[LineageEntry], reviewed_keys: set[int]
) -> list[int]:
    """Prune the reviews that no remaining run can reuse, and return the keys of the runs that can be deleted."""
    unpruned_digests = {member.digest for member in members if not member.is_pruned}
    reviewed_members = [member for member in members if member.key in reviewed_keys]
    for member in reviewed_members:
        if member.digest not in unpruned_digests:
            decisions.prune_reviews(connection, root_key, member.key)
    is_needed = (
        unpruned_digests
        or any(map(_is_id_reserved, members))
        or (reviewed_members and _has_objection(connection, root_key))
    )
    if not is_needed:
        if reviewed_members:
            decisions.delete_pruned_decisions(connection, root_key)
        return [member.key for member in members]
    return [
        member.key
        for member in members
        if member.had_effects == 0 and member.is_replaced and member.key != root_key and member.key not in reviewed_keys
    ]


def _has_objection(connection: Connection, root_key: int) -> bool:
    return any(decision.is_objection for decision in decisions.list_decisions(connection, root_key))


def _is_id_reserved(member: LineageEntry) -> bool:
    """Return whether a pruned run had an effect, or ended uncancelled and unreplaced under a graph that has one."""
    return member.had_effects != 0 or bool(
        member.has_effects and not member.is_replaced and member.status != "cancelled"
    )

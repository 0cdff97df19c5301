"""`StatisticsService`: counts runs, and sums steps, calls, tokens, cost and latency."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gatewright.engine.operations.base import StoreService
from gatewright.engine.operations.paging import DEFAULT_LIMITS, QueryLimits
from gatewright.engine.operations.run_records import RunRecord
from gatewright.engine.operations.usage_records import (
    BatchSummary,
    Counts,
    Overview,
    RunTotals,
    Stats,
    Traffic,
    Usage,
)
from gatewright.errors import NotFound
from gatewright.graph.edges import FAILURE_LABEL
from gatewright.graph.serialization import GraphStructure
from gatewright.store.database import Connection
from gatewright.store.queries import queues, usage
from gatewright.store.queries.usage import CallAggregate, RunAggregate, StepAggregate, UsageFilter

_MAX_OVERVIEW_BATCHES = 6


class StatisticsService(StoreService):
    """Aggregates of the store. Each step and each call is counted once, in the run that executed it."""

    def get_counts(self, *, graph: str | None = None, batch: str | None = None) -> Counts:
        with self._database.read_only_connection() as connection:
            return Counts(
                _count_runs_by_status(connection, UsageFilter(graph=graph, batch=batch)),
                queues.count_open_reviews(connection, graph, batch),
                queues.count_open_dead_letters(connection, graph, batch),
            )

    def get_stats(self, *, graph: str | None = None, batch: str | None = None) -> Stats:
        usage_filter = UsageFilter(graph=graph, batch=batch)
        with self._database.read_only_connection() as connection:
            run_counts = _count_runs_by_status(connection, usage_filter)
            step_aggregates = usage.aggregate_steps(connection, usage_filter)
            call_aggregates = usage.aggregate_calls(connection, usage_filter)
            rejection_counts = usage.count_rejections_by_model(connection, usage_filter)
        nodes = _sum_node_usage(step_aggregates, call_aggregates)
        return Stats(run_counts, list(nodes.values()), _sum_model_usage(call_aggregates, rejection_counts))

    def get_overview(self, *, graph: str | None = None, batch: str | None = None) -> Overview:
        with self._database.read_only_connection() as connection:
            aggregates = usage.aggregate_runs(connection, UsageFilter())
            batches = usage.list_batches(connection)
        totals = RunTotals()
        graph_totals: dict[str, RunTotals] = defaultdict(RunTotals)
        batch_totals: dict[str | None, RunTotals] = defaultdict(RunTotals)
        for aggregate in aggregates:
            _add_runs(graph_totals[aggregate.graph], aggregate)
            if graph in (None, aggregate.graph) and batch in (None, aggregate.batch):
                _add_runs(totals, aggregate)
                _add_runs(batch_totals[aggregate.batch], aggregate)
        summaries = [
            BatchSummary(row.id, row.graph, row.label, row.created, batch_totals[row.id])
            for row in batches
            if row.id in batch_totals and batch_totals[row.id].run_count
        ]
        return Overview(totals, dict(graph_totals), summaries[:_MAX_OVERVIEW_BATCHES])

    def get_graph_totals(self, extra_graphs: Iterable[str] = ()) -> dict[str, RunTotals]:
        """Return the totals of `extra_graphs`, which may have no runs, and then of every other graph that has runs."""
        return {name: RunTotals() for name in extra_graphs} | self.get_overview().graphs

    def get_run_traffic(self, record: RunRecord) -> Traffic:
        """Return the nodes and edges on the run's path, without calls. The path includes the steps that it copied."""
        with self._database.read_only_connection() as connection:
            structure = self._load_structure(connection, record.graph, record.key)
            step_aggregates = usage.aggregate_steps(connection, UsageFilter(run_key=record.key), include_copies=True)
        return _build_traffic(structure, 1, step_aggregates, [])

    def get_graph_traffic(
        self, graph: str, *, count_all: bool = False, limits: QueryLimits = DEFAULT_LIMITS
    ) -> Traffic:
        """Return the traffic of the graph's newest runs within `limits`, or of all its runs with `count_all`.

        The traffic is mapped onto the structure of the newest run.
        """
        usage_filter = UsageFilter(graph=graph, is_started=True)
        with self._database.read_only_connection() as connection:
            latest_keys = usage.list_latest_run_keys(connection, usage_filter, limits.max_traffic_runs + 1)
            structure = self._load_structure(connection, graph, latest_keys[0] if latest_keys else None)
            if count_all or not latest_keys:
                run_count = sum(aggregate.run_count for aggregate in usage.aggregate_runs(connection, usage_filter))
            else:
                min_key = _find_oldest_counted_key(connection, usage_filter, latest_keys, limits)
                usage_filter = replace(usage_filter, min_run_key=min_key)
                run_count = sum(key >= min_key for key in latest_keys)
            step_aggregates = usage.aggregate_steps(connection, usage_filter)
            call_aggregates = usage.aggregate_calls(connection, usage_filter)
        traffic = _build_traffic(structure, run_count, step_aggregates, call_aggregates)
        return replace(traffic, is_complete=run_count >= len(latest_keys))

    def _load_structure(self, connection: Connection, graph: str, run_key: int | None) -> GraphStructure:
        if run_key is None and (compiled_graph := self._graphs.find_graph(graph)):
            return compiled_graph.structure
        structure_json = usage.find_graph_structure(connection, graph, run_key)
        if structure_json is None:
            raise NotFound(f"The store has no graph {graph}.", code="graph_not_found")
        structure: GraphStructure = json.loads(structure_json)
        return structure


def _find_oldest_counted_key(
    connection: Connection, usage_filter: UsageFilter, latest_keys: list[int], limits: QueryLimits
) -> int:
    min_key = latest_keys[: limits.max_traffic_runs][-1]
    recent_filter = replace(usage_filter, min_run_key=min_key)
    excess_key = usage.find_run_exceeding_entries(connection, recent_filter, limits.max_traffic_steps)
    return min_key if excess_key is None else min(excess_key + 1, latest_keys[0])


def _count_runs_by_status(connection: Connection, usage_filter: UsageFilter) -> dict[str, int]:
    totals = RunTotals()
    for aggregate in usage.aggregate_runs(connection, usage_filter):
        _add_runs(totals, aggregate)
    return dict(sorted(totals.runs.items()))


def _add_runs(totals: RunTotals, aggregate: RunAggregate) -> None:
    if not aggregate.is_replaced:
        totals.runs[aggregate.status] += aggregate.run_count
    totals.calls += aggregate.call_count
    totals.known_cost += aggregate.known_cost
    totals.unpriced_calls += aggregate.unpriced_calls


def _add_calls(total: Usage, aggregate: CallAggregate) -> None:
    total.calls += aggregate.call_count
    total.input_tokens += aggregate.input_tokens
    total.output_tokens += aggregate.output_tokens
    total.known_cost += aggregate.known_cost
    total.unpriced_calls += aggregate.unpriced_calls
    total.cost = None if total.unpriced_calls else total.known_cost
    if aggregate.category:
        total.errors[aggregate.category] = total.errors.get(aggregate.category, 0) + aggregate.call_count


def _add_steps(total: Usage, aggregate: StepAggregate) -> None:
    if aggregate.kind == "retry":
        total.errors["transient"] = total.errors.get("transient", 0) + aggregate.step_count
        return
    total_seconds = (total.seconds or 0.0) * total.steps + aggregate.total_seconds
    total.steps += aggregate.step_count
    total.seconds = total_seconds / total.steps
    if aggregate.outcome == "reject":
        total.rejections += aggregate.step_count
    if aggregate.kind == "failure":
        total.failures += aggregate.step_count


def _sum_node_usage(
    step_aggregates: Iterable[StepAggregate], call_aggregates: Iterable[CallAggregate]
) -> dict[tuple[str, str], Usage]:
    """Return the usage by graph name and node label."""
    nodes: dict[tuple[str, str], Usage] = {}

    def get_total(graph: str, node: str) -> Usage:
        return nodes.setdefault((graph, node), Usage(f"{graph}/{node}"))

    for steps in step_aggregates:
        _add_steps(get_total(steps.graph, steps.node), steps)
    for calls in call_aggregates:
        _add_calls(get_total(calls.graph, calls.node), calls)
    return nodes


def _sum_model_usage(call_aggregates: Iterable[CallAggregate], rejection_counts: dict[str, int]) -> list[Usage]:
    models: dict[str, Usage] = {}
    ended_counts: Counter[str] = Counter()
    for aggregate in call_aggregates:
        total = models.setdefault(aggregate.model, Usage(aggregate.model))
        _add_calls(total, aggregate)
        if aggregate.ended_count:
            total_seconds = (total.seconds or 0.0) * ended_counts[aggregate.model] + aggregate.total_seconds
            ended_counts[aggregate.model] += aggregate.ended_count
            total.seconds = total_seconds / ended_counts[aggregate.model]
    for model, rejection_count in rejection_counts.items():
        models.setdefault(model, Usage(model)).rejections = rejection_count
    return list(models.values())


def _build_traffic(
    structure: GraphStructure,
    run_count: int,
    step_aggregates: Sequence[StepAggregate],
    call_aggregates: Sequence[CallAggregate],
) -> Traffic:
    edge_labels = {(edge["graph"] + edge["origin"], edge["label"]) for edge in structure["edges"]}
    edges: Counter[tuple[str, str, str]] = Counter()
    for aggregate in step_aggregates:
        if aggregate.next_node and aggregate.kind != "retry":
            candidates = [FAILURE_LABEL] if aggregate.kind == "failure" else [aggregate.outcome, "default"]
            label = next((label for label in candidates if (aggregate.node, label) in edge_labels), "")
            edges[aggregate.node, label, aggregate.next_node] += aggregate.step_count
    nodes = {node: total for (_, node), total in _sum_node_usage(step_aggregates, call_aggregates).items()}
    return Traffic(structure, run_count, nodes, edges)

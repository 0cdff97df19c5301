"""Edge coverage of a whole pytest session, in one process or in xdist's many."""

import os
from contextlib import ExitStack, chdir
from typing import Any

import pytest

from gatewright.engine.loading.targets import load_graph
from gatewright.errors import GatewrightError
from gatewright.graph.definition import GraphDefinition
from gatewright.testing.coverage import EdgeCoverage, list_nested_graphs

type CoverageByGraph = dict[str, dict[str, bool]]
"""By graph and edge, whether it was taken."""
_WORKER_OUTPUT_KEY = "gatewright_edges"


class EdgeReport:
    def __init__(self, config: pytest.Config, threshold: float | str) -> None:
        self._config = config
        self._threshold = _parse_percentage(threshold)
        self._coverage_by_graph: CoverageByGraph = {}
        self._problem: str | None = None
        self._is_measured = False
        stack = ExitStack()
        self._coverage = stack.enter_context(EdgeCoverage())
        config.add_cleanup(stack.close)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._merge_coverage(getattr(node, "workeroutput", {}).get(_WORKER_OUTPUT_KEY, {}))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config = self._config
        for graph in self._coverage.graphs:
            self._add_graph(graph)
        if hasattr(config, "workeroutput"):
            config.workeroutput[_WORKER_OUTPUT_KEY] = self._coverage_by_graph
            return
        if config.getoption("collectonly"):
            return
        self._is_measured = True
        try:
            self._keep_named_graphs()
        except GatewrightError as error:
            self._problem = f"gatewright_graphs: {error}"
        self._problem = self._problem or self._describe_shortfall()
        if self._problem and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._is_measured:
            return
        terminalreporter.section("edge coverage")
        for graph, edges in sorted(self._coverage_by_graph.items()):
            terminalreporter.line(f"{graph}: {sum(edges.values())} of {len(edges)} edges")
            for edge in (edge for edge, is_taken in edges.items() if not is_taken):
                terminalreporter.line(f"  not taken: {edge}")
        taken_count, total_count = self._count_edges()
        if total_count:
            terminalreporter.line(
                f"Total: {taken_count} of {total_count} edges ({1000 * taken_count // total_count / 10:g}%)"
            )
        if self._problem:
            terminalreporter.line(f"FAILED: {self._problem}", red=True)
        elif not total_count:
            terminalreporter.line("No test ran a graph.")

    def _keep_named_graphs(self) -> None:
        # Loaded last, when the tests have imported them, and so that one which no test ran counts as untaken.
        if targets := self._config.getini("gatewright_graphs"):
            with chdir(self._config.rootpath):
                names = {
                    self._add_graph(inner) for target in targets for inner in list_nested_graphs(load_graph(target))
                }
            self._coverage_by_graph = {name: edges for name, edges in self._coverage_by_graph.items() if name in names}

    def _add_graph(self, graph: GraphDefinition) -> str:
        """Return the graph's name and source location, which identify it in every process and every construction."""
        file = os.path.relpath(os.path.realpath(graph.source.file), self._config.rootpath.resolve())
        name = f"{graph.name} ({file}:{graph.source.line})"
        for inner in list_nested_graphs(graph)[1:]:
            self._add_graph(inner)
        self._merge_coverage({name: self._coverage.edges(graph)})
        return name

    def _merge_coverage(self, coverage_by_graph: CoverageByGraph) -> None:
        for graph, edges in coverage_by_graph.items():
            merged_edges = self._coverage_by_graph.setdefault(graph, {})
            for edge, is_taken in edges.items():
                merged_edges[edge] = is_taken or merged_edges.get(edge, False)

    def _count_edges(self) -> tuple[int, int]:
        edges = [is_taken for graph in self._coverage_by_graph.values() for is_taken in graph.values()]
        return sum(edges), len(edges)

    def _describe_shortfall(self) -> str | None:
        taken_count, total_count = self._count_edges()
        if self._threshold and not total_count:
            return f"No test ran a graph, and {self._threshold:g}% of the edges must be taken."
        if 100 * taken_count < self._threshold * total_count:
            return f"Edge coverage is under {self._threshold:g}%. Test the edges above; walk_paths takes every gate's."
        return None


def _parse_percentage(value: float | str) -> float:
    try:
        if 0 <= (percentage := float(str(value).removesuffix("%") or 0)) <= 100:
            return percentage
    except ValueError:
        pass
    raise pytest.UsageError(f"The threshold for edge coverage must be a number from 0 to 100, got {value}.")

"""Assertions on the path of a run. Each failure shows the whole path and why the run ended."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any

from gatewright.engine.results import Run
from gatewright.graph.nodes.base import BaseNode

type NodeOrName = BaseNode | str


def assert_path(run: Run[Any], *nodes: NodeOrName | EllipsisType, status: str | None = None) -> None:
    """Assert that a run visited exactly these nodes, in order.

    Args:
        run: The run to check.
        *nodes: Nodes or their names. `...` matches any number of steps, including none.
        status: The status that the run must also have.

    Raises:
        AssertionError: The path or the status differs.
    """
    __tracebackhide__ = True
    expected_names = [None if node is ... else _get_name(node) for node in nodes]
    if not _matches_path(expected_names, run.path):
        expected_path = " -> ".join(name or "..." for name in expected_names)
        raise AssertionError(f"The run took another path.\n  Expected: {expected_path}\n{describe_run(run)}")
    if status and run.status != status:
        raise AssertionError(f"The run is {run.status}, not {status}.\n{describe_run(run)}")


def assert_visited(run: Run[Any], node: NodeOrName, *, times: int | None = None) -> None:
    """Assert that a run visited a node.

    Args:
        run: The run to check.
        node: The node or its name.
        times: The exact number of visits, which may be 0. By default, at least one.

    Raises:
        AssertionError: The number of visits differs.
    """
    __tracebackhide__ = True
    name = _get_name(node)
    visit_count = run.path.count(name)
    is_expected = visit_count > 0 if times is None else visit_count == times
    if not is_expected:
        expected = "at least 1" if times is None else times
        raise AssertionError(f"Visits to {name}: {visit_count}, not {expected}.\n{describe_run(run)}")


def describe_run(run: Run[Any]) -> str:
    return f"  Path:     {' -> '.join(run.path)}\n  Status:   {run.status}{f' ({run.reason})' if run.reason else ''}"


def _get_name(node: NodeOrName) -> str:
    return node if isinstance(node, str) else node.name


def _matches_path(expected_names: Sequence[str | None], path: Sequence[str]) -> bool:
    lengths = {0}  # Of the prefixes of `path` that match the expected names so far.
    for name in expected_names:
        if name is None:
            lengths = set(range(min(lengths, default=len(path) + 1), len(path) + 1))
        else:
            lengths = {length + 1 for length in lengths if length < len(path) and path[length] == name}
    return len(path) in lengths

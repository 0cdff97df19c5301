"""`Each` and `Parallel`: nodes that run branches concurrently.

Every branch is a graph. A single node that is used as a branch is wrapped in an implicit graph.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self, Unpack

from gatewright.errors import UsageError
from gatewright.graph.contracts import Contract
from gatewright.graph.definition import GraphDefinition
from gatewright.graph.diagnostics import Violation
from gatewright.graph.edges import END, START
from gatewright.graph.nodes.base import BaseNode, BaseOptions, NodeMapper, require_node
from gatewright.graph.nodes.function import Node
from gatewright.graph.nodes.signature import NONE_OUTCOME, Param, Signature

MAX_BRANCHES = 1_000_000
DEFAULT_BRANCH_CONCURRENCY = 64


class Each(BaseNode):
    """The node that `each` creates.

    Attributes:
        worker: The node or graph that runs for each item.
        limit: The maximum number of items.
        over: The node that wraps the selector function, or None if the items come from the state.
        concurrency: The maximum number of branches that run at once.
        has_explicit_concurrency: Whether the user set `concurrency`. If so, it limits all distributed workers together.
    """

    kind = "each"

    def __init__(
        self,
        worker: BaseNode,
        limit: int,
        over: Node[..., Any] | None,
        concurrency: int | None,
        name: str,
        **options: Unpack[BaseOptions],
    ) -> None:
        super().__init__(name, **options)
        self.worker = worker
        self.limit = limit
        self.over = over
        self.concurrency = concurrency or DEFAULT_BRANCH_CONCURRENCY
        self.has_explicit_concurrency = concurrency is not None

    @cached_property
    def body(self) -> GraphDefinition:
        """The graph that each branch runs."""
        return wrap_in_graph(self.worker, self.worker.signature.subject)

    @property
    def children(self) -> tuple[BaseNode, ...]:
        return (self.body,)

    @property
    def declared_children(self) -> tuple[BaseNode, ...]:
        return (self.worker,)

    def with_mapped_references(self, mapper: NodeMapper) -> Self:
        worker = mapper(self.worker)
        if worker is self.worker:
            return self
        each_copy = self._copy_without_caches()
        each_copy.worker = worker
        return each_copy

    def _build_signature(self) -> Signature:
        violations = list(_check_branch(self.worker))
        item, result = self.body.input, self.body.output
        params: tuple[Param, ...] = ()
        if item is None or item.verdict_subject:
            fix = "Make the item its first parameter, as a plain `item: T`."
            violations.append(Violation("worker_without_item", f"Its worker {self.worker.name} takes no item.", fix))
        elif self.over is None:
            params = (Param("items", item.as_list),)
        else:
            params = self.over.signature.params
            violations += _check_selector(self.over, item.as_list)
        outcomes = {result.as_list.name: result.as_list} if result else {NONE_OUTCOME: None}
        return Signature(params, outcomes, violations=tuple(violations))


class Parallel(BaseNode):
    """The node that `parallel` creates.

    Attributes:
        members: The node or graph of each branch.
    """

    kind = "parallel"

    def __init__(self, members: Sequence[BaseNode], name: str, **options: Unpack[BaseOptions]) -> None:
        super().__init__(name, **options)
        self.members = tuple(members)

    @cached_property
    def bodies(self) -> tuple[GraphDefinition, ...]:
        """The graph of each branch."""
        return tuple(wrap_in_graph(member, None) for member in self.members)

    @cached_property
    def shared_outputs(self) -> frozenset[Contract]:
        """The output types of more than one branch. The state receives a list for each of them."""
        counts = Counter(body.output for body in self.bodies)
        return frozenset(output for output, count in counts.items() if output and count > 1)

    @property
    def children(self) -> tuple[BaseNode, ...]:
        return self.bodies

    @property
    def declared_children(self) -> tuple[BaseNode, ...]:
        return self.members

    def with_mapped_references(self, mapper: NodeMapper) -> Self:
        members = tuple(map(mapper, self.members))
        if members == self.members:
            return self
        parallel_copy = self._copy_without_caches()
        parallel_copy.members = members
        return parallel_copy

    def _build_signature(self) -> Signature:
        violations = [violation for member in self.members for violation in _check_branch(member)]
        if len({member.name for member in self.members}) < len(self.members):
            fix = 'Rename the second use: node.named("other").'
            violations.append(Violation("duplicate_name", "Two of its branches have the same name.", fix))
        for output in self.shared_outputs:
            if any(body.output is output.as_list for body in self.bodies):
                problem = f"Its {output.name} results and another branch both produce {output.as_list.name}."
                violations.append(Violation("parallel_output_conflict", problem, "Give one of them a distinct type."))
        return Signature(outcomes={NONE_OUTCOME: None}, violations=tuple(violations))


def each(
    worker: BaseNode,
    *,
    limit: int,
    over: Callable[..., Sequence[Any]] | Node[..., Any] | None = None,
    concurrency: int | None = None,
    name: str | None = None,
    **options: Unpack[BaseOptions],
) -> Each:
    """Create a node that runs `worker` on every item of a list.

    Args:
        worker: A node or graph whose first parameter is the item.
        limit: The maximum number of items. A longer list fails the step.
        over: A pure function that returns the items. Defaults to the list of that item type in the state.
        concurrency: The maximum number of branches that run at once. Defaults to 64.
        name: The name of the node. Defaults to `each_` and the name of `worker`.
        **options: `timeout` in seconds, and `retry`.

    Returns:
        A node whose result is the list of the worker's results, in input order.

    Raises:
        UsageError: `worker` is not a node, `limit` or `concurrency` is out of range, or `over` is not a plain function.
    """
    worker = require_node(worker, "gw.each")
    if not isinstance(limit, int) or not 1 <= limit <= MAX_BRANCHES:
        raise UsageError(f"limit of gw.each must be an integer from 1 to {MAX_BRANCHES:,}, got {limit!r}.")
    if concurrency is not None and concurrency < 1:
        raise UsageError(f"concurrency of gw.each must be at least 1, got {concurrency!r}.")
    if isinstance(over, Node) and over.kind != "node":
        raise UsageError(f"over of gw.each must be a pure function, got the {over.kind} node {over.name}.")
    selector = over if over is None or isinstance(over, Node) else Node(over, "node")
    return Each(worker, limit, selector, concurrency, name or f"each_{worker.name}", **options)


def parallel(*branches: BaseNode, name: str | None = None, **options: Unpack[BaseOptions]) -> Parallel:
    """Create a node that runs different nodes or graphs concurrently.

    Args:
        *branches: The node or graph of each branch.
        name: The name of the node. Defaults to the names of the branches, joined by `+`.
        **options: `timeout` in seconds, and `retry`.

    Returns:
        A node that adds each branch's result to the state. Results of one type become a list, in declaration order.

    Raises:
        UsageError: `branches` is empty or contains something other than a node, or an option is invalid.
    """
    if not branches:
        raise UsageError("gw.parallel needs at least one node, got none.")
    members = [require_node(branch, "gw.parallel") for branch in branches]
    return Parallel(members, name or "+".join(member.name for member in members), **options)


def wrap_in_graph(node: BaseNode, input_contract: Contract | None) -> GraphDefinition:
    """Return `node` if it is a graph, and otherwise an implicit graph that runs only `node`."""
    if isinstance(node, GraphDefinition):
        return node
    output_contract = next(filter(None, node.signature.outcomes.values()), None)
    graph = GraphDefinition(
        node.name,
        input=input_contract.type if input_contract else None,
        output=output_contract.type if output_contract else None,
    )
    graph.is_implicit = True
    graph.source = node.source
    graph.defining_globals = []
    graph.chain(START, node)
    if len(node.signature.outcomes) > 1:
        graph.branch(node, default=END)
    else:
        graph.chain(node, END)
    return graph


def _check_branch(node: BaseNode) -> Iterator[Violation]:
    if node.kind in ("gate", "router", "parallel") or len(node.signature.outcomes) > 1:
        problem = f"A branch must have one result type, and {node.name} does not."
        fix = f"Put {node.name} in a gw.Graph with edges for its outcomes and one output, and use that graph."
        yield Violation("invalid_branch", problem, fix)


def _check_selector(selector: Node[..., Any], items: Contract) -> Iterator[Violation]:
    signature = selector.signature
    yield from signature.violations
    is_pure = not (selector.is_async or signature.may_stop or any(param.injected_type for param in signature.params))
    if not is_pure or list(signature.outcomes.values()) != [items]:
        problem = f"Its selector {selector.name} must be pure and return {items.name}."
        fix = f"Write it as a plain `def` of values in the state, `-> {items.name}`."
        yield Violation("invalid_selector", problem, fix)

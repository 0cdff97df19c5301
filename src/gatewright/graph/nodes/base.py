"""`BaseNode`: the name, source location, signature and traits that every kind of node has."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Self, TypedDict

from gatewright.errors import UsageError
from gatewright.graph.nodes.signature import NodeKind, Signature
from gatewright.graph.retry import Retry, require_retry
from gatewright.graph.source_location import SourceLocation, get_caller_location

_STEP_PATH_DELIMITERS = frozenset("/#[]")

type NodeMapper = Callable[[BaseNode], BaseNode]


class BaseOptions(TypedDict, total=False):
    """The keyword arguments that every node accepts."""

    timeout: float | None
    retry: Retry | None


class BaseNode:
    """The base class of nodes and graphs.

    A subclass sets `kind`, implements `_build_signature`, and overrides the traits that apply to it: `needs_store`,
    `min_model_calls`, `max_model_calls` and `taints_output`. The traits of a nested graph or a fan-out do not include
    those of the nodes inside it.

    Args:
        name: The name of the node in step paths.
        source: Where the node is declared. Defaults to the caller's location.
        timeout: The time limit in seconds.
        retry: Overrides of the enclosing graph's retry policy.

    Raises:
        UsageError: `name`, `timeout` or `retry` is invalid.
    """

    kind: NodeKind
    role: str | None = None
    """The model role that the engine must bind for this node, if the node itself calls a model."""

    def __init__(
        self,
        name: str,
        source: SourceLocation | None = None,
        *,
        timeout: float | None = None,
        retry: Retry | None = None,
    ) -> None:
        self.name = _require_valid_name(name)
        self.source = source or get_caller_location()
        if timeout is not None and timeout <= 0:
            raise UsageError(f"timeout of {name} must be more than 0 seconds, got {timeout!r}.")
        self.timeout = timeout
        self.retry = require_retry(retry)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    @property
    def needs_model(self) -> bool:
        """Whether the engine must bind a model to `role` before this node can run."""
        return self.role is not None

    @property
    def needs_store(self) -> bool:
        """Whether a step of this node writes records besides its journal entry: model calls, effects or reviews."""
        return False

    @property
    def min_model_calls(self) -> int:
        """The minimum number of model calls in one successful step."""
        return 0

    @property
    def max_model_calls(self) -> int:
        """The maximum number of model calls in one step, without retries."""
        return 0

    @property
    def taints_output(self) -> bool:
        """Whether the result of this node is unchecked until a gate accepts it."""
        return False

    @cached_property
    def signature(self) -> Signature:
        """The parameters and outcomes. They are read on first use, so an annotation can name a type defined later."""
        return self._build_signature()

    def _build_signature(self) -> Signature:
        raise NotImplementedError

    def named(self, name: str) -> Self:
        """Return a copy of this node under another name, so that one graph can use it twice.

        Args:
            name: The name of the copy.

        Raises:
            UsageError: `name` is empty, is not printable, or contains one of `/ # [ ]`.
        """
        node_copy = copy.copy(self)
        node_copy.name = _require_valid_name(name)
        return node_copy

    def with_mapped_references(self, mapper: NodeMapper) -> Self:
        """Return a copy in which `mapper` has replaced each node that this one refers to, or `self` if none changes."""
        return self

    def _copy_without_caches(self) -> Self:
        """Return a shallow copy whose cached properties are computed again on first use."""
        node_copy = copy.copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(node_copy, name)
        return node_copy

    @property
    def children(self) -> tuple[BaseNode, ...]:
        """The nodes directly inside this one. The children of a fan-out are the graphs of its branches."""
        return ()

    @property
    def declared_children(self) -> tuple[BaseNode, ...]:
        """The nodes that the user placed directly inside this one.

        Unlike `children`, this reads no signature, so it is safe for a graph that contains itself.
        """
        return self.children

    def iterate_descendants(self) -> Iterator[BaseNode]:
        """Yield this node and each node inside it at any depth, once each."""
        visited_nodes = {self}
        stack: list[BaseNode] = [self]
        while stack:
            node = stack.pop()
            yield node
            new_children = [child for child in node.children if child not in visited_nodes]
            visited_nodes.update(new_children)
            stack.extend(reversed(new_children))


def require_node(argument: object, caller_name: str) -> BaseNode:
    """Return `argument`, or raise a `UsageError` that names `caller_name` if it is not a node."""
    if isinstance(argument, BaseNode):
        return argument
    if callable(argument):
        hint = "Decorate the function with @gw.node or another node decorator."
    else:
        hint = "Pass the node itself, not its name."
    name = getattr(argument, "__name__", argument)
    raise UsageError(
        f"{caller_name} ({get_caller_location()}) received {name!r}, which is not a node.", code="not_a_node", hint=hint
    )


def _require_valid_name(name: str) -> str:
    if not isinstance(name, str) or not name or not name.isprintable() or _STEP_PATH_DELIMITERS.intersection(name):
        raise UsageError(
            f"{name!r} is not a valid name for a node or graph.",
            code="invalid_node_name",
            hint="Use printable text without / # [ or ].",
        )
    return name

"""`Graph`: the public class of a workflow, which adds type parameters and `check` to `GraphDefinition`."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar, Unpack, overload

from gatewright.graph.definition import GraphDefinition
from gatewright.graph.nodes.base import BaseOptions
from gatewright.graph.retry import Retry
lazy from gatewright.graph.checks import Proof, check_graph

In = TypeVar("In")
Out = TypeVar("Out")


class GraphOptions(BaseOptions, total=False):
    """The optional keyword arguments of `Graph` that do not depend on its type parameters."""

    max_steps: int | None
    version: str
    reducers: Mapping[Any, Callable[[Any, Any], Any]]
    renamed: Mapping[str, str]
    convert: Mapping[Any, Callable[[Any], Any]]


class Graph(GraphDefinition, Generic[In, Out]):  # noqa: UP046 (with inferred variance, any input would type-check)
    """A workflow of nodes and edges. A graph can also be a node of another graph.

    Args:
        name: The name of the graph in the store.
        input: The type of a run's input.
        output: The type of a run's output, or None.
        id: A function from an input to the id of its run. Inputs with equal ids are the same unit of work.
        max_steps: The maximum number of steps in one invocation. A cycle without a `gw.loop` requires it.
        reducers: For a result type, a pure function `(old, new)` that combines results instead of keeping the last.
        version: A label for what the nodes depend on besides their source. Results of another version are stale.
        renamed: A node's new name for each old name, for runs that started under earlier code.
        convert: For a type, a function that converts stored JSON which no longer validates into data that does.
        timeout: The time limit in seconds.
        retry: Overrides of the retry policy for the nodes of this graph.

    Raises:
        UsageError: `name`, `id`, `max_steps`, `timeout` or `retry` is invalid.
    """

    @overload
    def __init__(
        self,
        name: str,
        *,
        input: type[In],
        output: type[Out],
        id: Callable[[In], object] | None = None,
        **options: Unpack[GraphOptions],
    ) -> None: ...
    @overload
    def __init__(
        self: Graph[In, None],
        name: str,
        *,
        input: type[In],
        output: None = None,
        id: Callable[[In], object] | None = None,
        **options: Unpack[GraphOptions],
    ) -> None: ...
    def __init__(
        self,
        name: str,
        *,
        input: Any,
        output: Any = None,
        id: Callable[[In], object] | None = None,
        **options: Unpack[GraphOptions],
    ) -> None:
        super().__init__(name, input=input, output=output, id=id, **options)

    def check(self, *, retry: Retry | None = None, request_factors: Mapping[str, int] | None = None) -> Proof:
        """Check the graph without running any node.

        The arguments affect only `calls.max_with_retries`. `Engine.check` passes the engine's values for both.

        Args:
            retry: The engine's retry policy.
            request_factors: For each model role, the factor by which fallbacks and the provider's own retries
                multiply its requests. Defaults to 1.

        Returns:
            The call bounds, the guards of each effect, and any warnings.

        Raises:
            GraphError: The graph has faults. The error lists all of them.
        """
        return check_graph(self, retry, request_factors or {})

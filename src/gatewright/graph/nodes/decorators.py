"""The decorators that turn a function into a `Node`. Each also works as a call: `gw.node(fn, name="n1")`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Unpack, overload

from gatewright.errors import UsageError
from gatewright.graph.contracts import get_contract
from gatewright.graph.injection import Prompt
from gatewright.graph.nodes.base import BaseNode, BaseOptions
from gatewright.graph.nodes.function import DEFAULT_ROLE, Node, RequestTemplate, require_role

_REQUEST_OPTIONS = ("temperature", "system", "examples", "max_tokens")


class NodeOptions(BaseOptions, total=False):
    """The keyword arguments that every decorator accepts. `Node` describes them."""

    name: str
    reads: Sequence[Any]
    returns: Any


class LLMOptions(NodeOptions, total=False):
    """The keyword arguments of `llm`."""

    model: str
    temperature: float | None
    system: str | None
    examples: Sequence[tuple[Prompt, Any]]
    max_tokens: int | None


class NodeDecorator(Protocol):
    """The result of calling a decorator with options and no function."""

    def __call__[**P, R](self, fn: Callable[P, R], /) -> Node[P, R]: ...


@overload
def node[**P, R](
    fn: Callable[P, R], /, *, max_calls: int | None = None, model: str = ..., **options: Unpack[NodeOptions]
) -> Node[P, R]: ...
@overload
def node(*, max_calls: int | None = None, model: str = ..., **options: Unpack[NodeOptions]) -> NodeDecorator: ...
def node(
    fn: Any = None, /, *, max_calls: int | None = None, model: str = DEFAULT_ROLE, **options: Unpack[NodeOptions]
) -> Any:
    """Declare a plain node: code that is safe to run again.

    Args:
        fn: A function that returns a value, None, `gw.Stop`, or a union of those.
        max_calls: The maximum number of model calls through a `gw.LLM` parameter, which requires this argument.
        model: The model role of those calls.
        **options: `name`, `reads`, `returns`, `timeout` and `retry`, as for `Node`.

    Returns:
        The node, or a decorator if `fn` is omitted.

    Raises:
        UsageError: `max_calls` is less than 1, `model` names a model instead of a role, or an option is invalid.
    """
    if max_calls is not None and max_calls < 1:
        raise UsageError(f"max_calls must be at least 1, got {max_calls!r}.")

    def create_node(function: Callable[..., Any]) -> Node[..., Any]:
        plain_node = Node(function, "node", **options)
        if max_calls:
            plain_node.max_calls = max_calls
            plain_node.role = require_role(model)
        return plain_node

    return create_node if fn is None else create_node(fn)


@overload
def llm(output: Any, /, **options: Unpack[LLMOptions]) -> NodeDecorator: ...
@overload
def llm[**P, R](output: Any, fn: Callable[P, R], /, **options: Unpack[LLMOptions]) -> Node[P, R]: ...
def llm(output: Any, fn: Any = None, /, **options: Any) -> Any:
    """Declare a node that makes one model call.

    Args:
        output: The type to parse the reply as. It is the type of the node's result.
        fn: A function that returns the prompt: text, or a list of text and files.
        **options: `model` (a role), `temperature`, `system`, `examples` (pairs of a prompt and its correct answer)
            and `max_tokens`. Also `name`, `reads`, `timeout` and `retry`, as for `Node`.

    Returns:
        The node, or a decorator if `fn` is omitted.

    Raises:
        UsageError: `output` is omitted, `model` names a model instead of a role, or an option is invalid.
    """
    if inspect.isfunction(output):
        raise UsageError(
            f"@gw.llm on {output.__name__} has no output type.",
            code="missing_output_type",
            hint="Pass the type of the answer: @gw.llm(YourType).",
        )
    request_options = {name: options.pop(name) for name in _REQUEST_OPTIONS if name in options}
    request_template = RequestTemplate(get_contract(output), **request_options)
    role = options.pop("model", DEFAULT_ROLE)
    options["returns"] = output

    def create_node(function: Callable[..., Any]) -> Node[..., Any]:
        llm_node = Node(function, "llm", **options)
        llm_node.role = require_role(role)
        llm_node.request_template = request_template
        return llm_node

    return create_node if fn is None else create_node(fn)


@overload
def gate[**P, R](fn: Callable[P, R], /, **options: Unpack[NodeOptions]) -> Node[P, R]: ...
@overload
def gate(**options: Unpack[NodeOptions]) -> NodeDecorator: ...
def gate(fn: Any = None, /, **options: Unpack[NodeOptions]) -> Any:
    """Declare a gate: a node that judges its first parameter.

    Args:
        fn: A function that returns `gw.Accept()`, `gw.Reject(reason)` or `gw.Unsure(reason)`, as its annotation lists.
        **options: `name`, `reads`, `returns`, `timeout` and `retry`, as for `Node`.

    Returns:
        The node, or a decorator if `fn` is omitted.

    Raises:
        UsageError: An option is invalid.
    """

    def create_node(function: Callable[..., Any]) -> Node[..., Any]:
        return Node(function, "gate", **options)

    return create_node if fn is None else create_node(fn)


@overload
def router[**P, R](fn: Callable[P, R], /, **options: Unpack[NodeOptions]) -> Node[P, R]: ...
@overload
def router(**options: Unpack[NodeOptions]) -> NodeDecorator: ...
def router(fn: Any = None, /, **options: Unpack[NodeOptions]) -> Any:
    """Declare a router: a node that selects an edge and adds nothing to the state.

    Args:
        fn: A pure function that returns a `Literal`, a `bool` or an enum.
        **options: `name`, `reads`, `returns`, `timeout` and `retry`, as for `Node`.

    Returns:
        The node, or a decorator if `fn` is omitted.

    Raises:
        UsageError: An option is invalid.
    """

    def create_node(function: Callable[..., Any]) -> Node[..., Any]:
        return Node(function, "router", **options)

    return create_node if fn is None else create_node(fn)


@overload
def effect[**P, R](
    fn: Callable[P, R], /, *, after: BaseNode | None = None, ungated: bool = False, **options: Unpack[NodeOptions]
) -> Node[P, R]: ...
@overload
def effect(
    *, after: BaseNode | None = None, ungated: bool = False, **options: Unpack[NodeOptions]
) -> NodeDecorator: ...
def effect(
    fn: Any = None, /, *, after: BaseNode | None = None, ungated: bool = False, **options: Unpack[NodeOptions]
) -> Any:
    """Declare an effect: a node with side effects.

    With a `gw.Tx` parameter, the effect happens exactly once. With a `gw.Key` parameter, it is retried under the same
    idempotency key. With neither, an interrupted effect runs again only after a person confirms that it should.

    Args:
        fn: A function that returns what a plain node can return.
        after: A gate that must have accepted on every path to the effect.
        ungated: Whether unchecked model output may reach the effect.
        **options: `name`, `reads`, `returns`, `timeout` and `retry`, as for `Node`.

    Returns:
        The node, or a decorator if `fn` is omitted.

    Raises:
        UsageError: An option is invalid.
    """

    def create_node(function: Callable[..., Any]) -> Node[..., Any]:
        effect_node = Node(function, "effect", **options)
        effect_node.after = after
        effect_node.ungated = ungated
        return effect_node

    return create_node if fn is None else create_node(fn)

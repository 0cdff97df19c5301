"""`Node`: a node that calls a Python function."""

import dataclasses
import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import UnionType
from typing import Any, Self, Unpack

from gatewright.errors import UsageError
from gatewright.graph.contracts import Contract
from gatewright.graph.diagnostics import Violation
from gatewright.graph.injection import LLM, Key, Prompt, Tx, enclosing_runs
from gatewright.graph.nodes.base import BaseNode, BaseOptions, NodeMapper
from gatewright.graph.nodes.introspection import EMPTY, build_signature, inspect_function, unwrap_function
from gatewright.graph.nodes.signature import NodeKind, Signature
from gatewright.graph.source_location import SourceLocation, get_caller_frame

DEFAULT_ROLE = "default"


@dataclass(frozen=True)
class RequestTemplate:
    """The settings of a model request, except its prompt and its model."""

    output: Contract
    temperature: float | None = None
    system: str | None = None
    examples: Sequence[tuple[Prompt, Any]] = ()
    max_tokens: int | None = None


class Node[**P, R](BaseNode):
    """A function that can be placed in a graph. Calling the node calls the function.

    The decorators `gw.node`, `gw.llm`, `gw.gate`, `gw.router` and `gw.effect` create instances.

    Args:
        fn: The function, a `def` or an `async def`.
        kind: The name of the decorator, such as `"gate"`.
        name: The name of the node. Defaults to the name of `fn`.
        reads: Types that replace the parameter annotations of `fn`.
        returns: A type that replaces the return annotation of `fn`.
        **options: `timeout` in seconds, and `retry`.

    Raises:
        UsageError: `fn` is not a function, or `name` or an option is invalid.
    """

    request_template: RequestTemplate | None = None
    """Set if `fn` returns a prompt, which the engine sends with these settings."""
    max_calls: int | None = None
    """The limit on calls through a `gw.LLM` parameter."""
    after: BaseNode | None = None
    """For an effect, the gate that must have accepted on every path to it."""
    ungated = False
    """For an effect, whether unchecked model output may reach it."""

    def __init__(
        self,
        fn: Callable[P, R],
        kind: NodeKind,
        *,
        name: str | None = None,
        reads: Sequence[Any] | None = None,
        returns: Any = EMPTY,
        **options: Unpack[BaseOptions],
    ) -> None:
        if isinstance(fn, BaseNode) or not callable(fn):
            raise UsageError(
                f"A node must be created from a function, got {fn!r}.",
                code="not_a_function",
                hint="To use an existing node twice, call its .named(...).",
            )
        inner_function = unwrap_function(fn)
        code = getattr(inner_function, "__code__", None)
        source = SourceLocation(code.co_filename, code.co_firstlineno) if code else None
        super().__init__(name or getattr(inner_function, "__name__", type(inner_function).__name__), source, **options)
        self.fn = fn
        self.kind = kind
        self.created_at = time.time()
        self.is_async = any(map(inspect.iscoroutinefunction, (fn, inner_function, type(fn).__call__)))
        self.__doc__ = inner_function.__doc__
        self._reads = reads
        self._returns = returns
        # The annotations are evaluated at once, because a loop or a notebook may rebind their names to other types.
        self._python_signature = inspect_function(fn)
        # String annotations may name local variables of the function that defines the node.
        frame = get_caller_frame()
        self._local_names = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function with the same arguments, and return its result.

        Raises:
            UsageError: The node is an effect and the call comes from a step of a run.
        """
        if self.kind == "effect" and enclosing_runs.get():
            raise UsageError(
                f"The effect {self.name} was called as a function during a run, which would bypass its gate and "
                "the journal.",
                code="effect_called_directly",
                hint="Add an edge to it in the graph.",
            )
        return self.fn(*args, **kwargs)

    @property
    def needs_store(self) -> bool:
        """Whether the node calls a model or is an effect."""
        return self.needs_model or self.kind == "effect"

    @property
    def min_model_calls(self) -> int:
        """1 if the function returns a prompt, and otherwise 0."""
        return 1 if self.request_template else 0

    @property
    def max_model_calls(self) -> int:
        """1 if the function returns a prompt, and otherwise `max_calls` or 0."""
        return 1 if self.request_template else self.max_calls or 0

    @property
    def taints_output(self) -> bool:
        """Whether the node calls a model."""
        return self.needs_model

    @cached_property
    def positional_fn(self) -> Callable[..., Any]:
        """`fn`, adapted to take one positional argument for each of `signature.params`."""
        fn: Callable[..., Any] = self.fn
        parameters = self._python_signature.parameters.values()
        if self._reads is not None or all(parameter.kind != parameter.KEYWORD_ONLY for parameter in parameters):
            return fn
        names = [param.name for param in self.signature.params]
        return lambda *arguments: fn(**dict(zip(names, arguments, strict=True)))

    def with_mapped_references(self, mapper: NodeMapper) -> Self:
        gate = mapper(self.after) if isinstance(self.after, BaseNode) else self.after
        if gate is self.after:
            return self
        node_copy = self.named(self.name)
        node_copy.after = gate
        return node_copy

    def _build_signature(self) -> Signature:
        signature = build_signature(
            self.fn, self._python_signature, self.kind, self._local_names, self._reads, self._returns
        )
        self._local_names = {}  # This releases the objects that those variables refer to.
        violations = (*signature.violations, *self._check_injected_params(signature), *self._check_kind(signature))
        return dataclasses.replace(signature, violations=violations)

    def _check_injected_params(self, signature: Signature) -> Iterator[Violation]:
        if signature.has_injected(LLM):
            if self.kind != "node":
                fix = "Use @gw.node, @gw.llm or gw.judge."
                yield Violation("llm_parameter_not_allowed", "Only a plain node can take gw.LLM.", fix)
            elif self.max_calls is None:
                fix = "Write @gw.node(max_calls=N)."
                yield Violation("missing_max_calls", "It takes gw.LLM with no limit on its calls.", fix)
            elif not self.is_async:
                fix = "Make it an `async def`."
                yield Violation("llm_parameter_not_async", "It takes gw.LLM, whose `ask` must be awaited.", fix)
        elif self.max_calls is not None:
            fix = "Add a parameter `llm: gw.LLM`."
            yield Violation("unused_max_calls", "It sets max_calls but cannot call a model.", fix)
        if self.kind != "effect" and (signature.has_injected(Key) or signature.has_injected(Tx)):
            fix = "Decorate it with @gw.effect."
            yield Violation("effect_parameter_not_allowed", "Only an effect can take gw.Key or gw.Tx.", fix)
        if signature.has_injected(Tx) and self.is_async:
            fix = "Make it a plain `def`."
            yield Violation("async_transaction", "It would hold the store's transaction across an await.", fix)

    def _check_kind(self, signature: Signature) -> Iterator[Violation]:
        """Check the rules that apply only to a model call, a gate or an effect."""
        if self.request_template and isinstance(self.request_template.output.type, UnionType):
            fix = "Ask for a pydantic model that has the choice as a field, and branch on that with a @gw.router."
            yield Violation("union_model_output", "It asks the model for one of several types.", fix)
        if self.kind == "gate" and not signature.violations:
            subject = signature.subject
            if subject is None or subject.verdict_subject or signature.reads[0].is_optional:
                problem = "A gate judges its first parameter, which must be a required value."
                fix = "Make the value to judge its first parameter, as a plain `value: T`."
                yield Violation("invalid_gate_subject", problem, fix)
        if self.after is not None and getattr(self.after, "kind", None) != "gate":
            fix = "Pass the gate itself: after=your_gate."
            yield Violation("after_not_a_gate", f"after={self.after!r} is not a gate.", fix)


def create_stand_in(original: BaseNode, kind: NodeKind, fn: Callable[..., Any]) -> Node[..., Any]:
    """Return a node of `kind` with the name, source location, reads and outcomes of `original`.

    `fn` receives one positional argument for each value that `original` reads from the state, and no injected ones.
    """
    replacement = Node(fn, kind, name=original.name, reads=[])
    replacement.source = original.source
    replacement.signature = dataclasses.replace(original.signature, params=original.signature.reads)
    return replacement


def require_role(role: str | None) -> str | None:
    """Return `role`, or raise `UsageError` if it is the name of a model.

    Such a name would count as an unbound role, and the node would silently use the default model.
    """
    if role is not None and (":" in str(role) or role == "local"):
        raise UsageError(
            f'model="{role}" names a model, but a node names a role, such as model="fast".',
            code="model_name_as_role",
            hint=f'Bind the role with Engine(models={{"fast": "{role}"}}) or in gatewright.toml.',
        )
    return role

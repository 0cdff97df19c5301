"""The parameter types whose arguments the engine injects instead of reading them from the state."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

from gatewright.errors import UsageError
from gatewright.graph.file import File

type Prompt = str | Sequence[str | File]

enclosing_runs: ContextVar[tuple[Any, ...]] = ContextVar("enclosing_runs", default=())
"""The runs whose steps called the current code. A task that outlives its step keeps them after they end."""


class Key(str):
    """An effect's idempotency key. It is the same for every attempt of one step, and differs for any other step."""

    __slots__ = ()


class LLM(Protocol):
    """The model client of an `async def` node. Each call is recorded and counts against the node's `max_calls`."""

    async def ask[T](
        self,
        prompt: Prompt,
        output: type[T],
        *,
        temperature: float | None = None,
        system: str | None = None,
        examples: Sequence[tuple[Prompt, T]] = (),
        max_tokens: int | None = None,
    ) -> T:
        """Call the model of the node's role.

        Args:
            prompt: Text, or a sequence of text and files.
            output: The type to parse the reply as.
            temperature: The sampling temperature.
            system: The system prompt.
            examples: Pairs of a prompt and its correct answer.
            max_tokens: The maximum length of the reply.

        Returns:
            The reply as a value of `output`.

        Raises:
            StepFailed: The retries are exhausted, or the call exceeds `max_calls`.
        """


class QueryResult(Protocol):
    """The result of one SQL statement."""

    @property
    def rowcount(self) -> int:
        """The number of rows that the statement changed."""

    def fetchone(self) -> Any:
        """Return the next row, or None if no row is left."""

    def fetchall(self) -> list[Any]:
        """Return the remaining rows."""


class Store(Protocol):
    """The store's database, from which a node can read what effects have written."""

    @property
    def dialect(self) -> str:
        """Either `"sqlite"` or `"postgresql"`."""

    def execute(self, sql: str, params: Sequence[Any] | Mapping[str, Any] = ()) -> QueryResult:
        """Execute one statement.

        Args:
            sql: The statement, with `?` placeholders.
            params: The values of the placeholders.

        Returns:
            An object with `fetchone()`, `fetchall()` and `rowcount`.
        """


class Tx(Store, Protocol):
    """The store's transaction. An effect's writes commit together with its journal entry, or not at all."""

    def executemany(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Execute one statement once for each element of `rows`.

        Args:
            sql: The statement, with `?` placeholders.
            rows: The values of the placeholders for each execution.
        """


class _MissingStore:
    """The `store` of a `Context` that was constructed without one, as in a unit test."""

    dialect = "sqlite"

    def execute(self, sql: str, params: Sequence[Any] | Mapping[str, Any] = ()) -> QueryResult:
        raise UsageError(
            "This gw.Context has no store.",
            code="context_without_store",
            hint="Pass one: gw.Context(..., store=connection).",
        )


@dataclass(frozen=True)
class Context:
    """Information about the current step. Any node can take it as a parameter.

    Attributes:
        run_id: The id of the run.
        visit: How many times the run has entered this node, from 1.
        resources: The `resources` that were passed to the engine.
        store: Read access to the store's database.
    """

    run_id: str
    visit: int = 1
    resources: Any = field(default_factory=dict)
    store: Store = field(default_factory=_MissingStore, repr=False, compare=False)


INJECTED_TYPES = (Context, Key, LLM, Tx)

"""A model that returns the replies that a test gives it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from inspect import isawaitable
from typing import Any

from pydantic_core import to_json

from gatewright.models.protocol import Model, ModelError, Reply, Request

Script = Sequence[Any] | Callable[[Request], Any]


class ScriptedModel(Model):
    """A model for tests, which returns scripted replies and costs nothing.

    A script is a list of replies, or a function from the request to one. A reply is text, a value to send as JSON,
    a `Reply`, or a `ModelError` to raise. A request for which no reply is left fails as a `bug`.

    Args:
        script: The script for nodes that `by_node` does not name.
        by_node: A script for each node's name or label.
        name: The model's name in the record.

    Attributes:
        requests: Every request that it has received.
    """

    def __init__(
        self, script: Script = (), *, by_node: Mapping[str, Script] | None = None, name: str = "scripted"
    ) -> None:
        self.name = name
        self.requests: list[Request] = []
        self._scripts = {"": script, **(by_node or {})}
        self._reply_counts: Counter[str] = Counter()

    async def complete(self, request: Request) -> Reply:
        """Return the next scripted reply for the node of `request`, or raise its scripted error."""
        self.requests.append(request)
        key = next((key for key in (request.node, request.node.rpartition("/")[2]) if key in self._scripts), "")
        script = self._scripts[key]
        if callable(script):
            reply = script(request)
            reply = await reply if isawaitable(reply) else reply
        elif self._reply_counts[key] < len(script):
            reply = script[self._reply_counts[key]]
            self._reply_counts[key] += 1
        else:
            raise ModelError("bug", f"The script has no reply left for {request.node}.")
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, Reply):
            return reply
        text = reply if isinstance(reply, str) else to_json(reply).decode()
        return Reply(text, len(request.prompt.split()), len(text.split()), 0.0)

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """Return 0, so that cost budgets accept this model."""
        return 0.0

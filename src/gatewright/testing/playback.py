"""Models that return a run's recorded replies, each to the step that received it."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from pydantic import BaseModel

from gatewright.engine.events import FaultPoint
from gatewright.engine.operations.run_records import Call
from gatewright.graph.file import File
from gatewright.models.protocol import Model, ModelError, Reply, Request
from gatewright.testing.coverage import AnyGraph

_requesting_step: ContextVar[str] = ContextVar("requesting_step", default="")


class Exchange(BaseModel):
    """One request with its reply or its error. A saved `Recording` holds these fields."""

    place: str
    role: str
    model: str
    system: str | None = None
    messages: list[dict[str, Any]]
    reply: str | None = None
    category: str | None = None
    error: str | None = None


def build_exchanges(calls: Sequence[Call]) -> list[Exchange]:
    """Return every reply, and the error that a step ended on. Other errors would only add waits."""
    ended_calls = [call for call in calls if call.ended is not None]
    last_calls = {(call.place, call.prompt): call for call in ended_calls}
    return [
        Exchange.model_validate(call, from_attributes=True)
        for call in ended_calls
        if call.reply is not None or last_calls[call.place, call.prompt] is call
    ]


class Playback:
    """Give `build_models()` and `on_fault_point` to one engine. `mismatches` then describes each unrecorded request."""

    def __init__(self, exchanges: Iterable[Exchange], *, check_prompts: bool = True) -> None:
        self.mismatches: list[str] = []
        self._check_prompts = check_prompts
        self._model_names_by_role: dict[str, dict[str, None]] = defaultdict(dict)
        self._unused_exchanges: dict[str, list[Exchange]] = defaultdict(list)
        for exchange in exchanges:
            self._model_names_by_role[exchange.role][exchange.model] = None
            self._unused_exchanges[exchange.place].append(exchange)

    def build_models(self, graph: AnyGraph) -> dict[str, list[Model]]:
        """Return each role's recorded model and fallbacks, under their own names."""
        roles = {node.role for node in graph.iterate_descendants() if node.role}
        names_by_role = {role: list(self._model_names_by_role.get(role) or ["recorded"]) for role in roles}
        models = {name: _PlaybackModel(name, self) for names in names_by_role.values() for name in names}
        return {role: [models[name] for name in names] for role, names in names_by_role.items()}

    def on_fault_point(self, point: FaultPoint, step_path: str) -> None:
        # A request does not name its branch or visit, but this fault point comes just before it in the same task.
        if point == "request_recorded":
            _requesting_step.set(step_path)

    def discard_exchanges(self, exchanges: Iterable[Exchange]) -> None:
        """Make it a mismatch to request again a reply that the run's store already has."""
        for exchange in exchanges:
            candidates = self._unused_exchanges.get(exchange.place, []) if exchange.reply is not None else []
            for candidate in candidates:
                if (candidate.messages, candidate.reply) == (exchange.messages, exchange.reply):
                    candidates.remove(candidate)
                    break

    def take_reply(self, model_name: str, request: Request) -> Reply:
        step_path = _requesting_step.get()
        candidates = self._unused_exchanges[step_path]
        matches = [
            candidate
            for candidate in candidates
            if not self._check_prompts or _list_request_parts(request, candidate) == _list_recorded_parts(candidate)
        ]
        if not matches:
            self.mismatches.append(_describe_mismatch(step_path, request, candidates))
            raise ModelError("bug", f"The recording has no reply to this request of {step_path}.")
        exchange = next((match for match in matches if match.model == model_name), None)
        if exchange is None:
            raise ModelError("blocked", f"A fallback of {model_name} answered this.")
        category: Any = exchange.category
        if exchange.reply is None:
            raise ModelError(category, exchange.error or "")
        candidates.remove(exchange)
        return Reply(exchange.reply, cost=0.0, finish=category if category in ("truncated", "refused") else "stop")


class _PlaybackModel(Model):
    def __init__(self, name: str, playback: Playback) -> None:
        self.name = name
        self._playback = playback

    async def complete(self, request: Request) -> Reply:
        return self._playback.take_reply(self.name, request)


def _list_recorded_parts(exchange: Exchange) -> list[str]:
    parts = [part for message in exchange.messages for part in message["parts"]]
    return [exchange.system or "", *(part if isinstance(part, str) else part["sha256"] for part in parts)]


def _list_request_parts(request: Request, exchange: Exchange) -> list[str]:
    """Return the parts of `request` that `exchange` would hold. It omits the examples, which come first."""
    parts = [part for message in request.messages[-len(exchange.messages) :] for part in message.parts]
    return [request.system or "", *(part.sha256 if isinstance(part, File) else part for part in parts)]


def _describe_mismatch(step_path: str, request: Request, candidates: Sequence[Exchange]) -> str:
    if not candidates:
        return f"{step_path} asks a model, and the recording has no reply left for it."
    recorded_lines = "\n".join(_list_recorded_parts(candidates[0])).splitlines()
    current_lines = "\n".join(_list_request_parts(request, candidates[0])).splitlines()
    diff = "\n".join(difflib.unified_diff(recorded_lines, current_lines, "recorded", "now", n=1, lineterm=""))
    return f"The prompt of {step_path} has changed.\n{diff}"

"""OpenTelemetry spans for runs, steps and model calls, built from the engine's events."""

import json
from dataclasses import dataclass, field
from typing import Any

from gatewright.engine.events import Event
from gatewright.errors import UsageError, get_install_hint
from gatewright.step_path import StepPath

try:
    from opentelemetry import context, trace
    from opentelemetry.trace import Span, SpanKind, StatusCode, TracerProvider
except ImportError:
    raise UsageError(
        "Tracing needs opentelemetry-api.", code="missing_extra", hint=get_install_hint("tracing")
    ) from None

_CONVENTIONAL_PROVIDER_NAMES = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "google-gla": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "google-vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
"""For each prefix of a model's name that differs from the provider's name in the GenAI semantic conventions."""
_FINISH_REASONS = {"truncated": "length", "refused": "content_filter"}


@dataclass
class _RunSpans:
    """The open spans of a run, from when a process acquires it until it ends or waits."""

    run: Span
    outer_context: context.Context
    steps: dict[str, Span] = field(default_factory=dict)
    calls: dict[int, Span] = field(default_factory=dict)

    def find_enclosing_span(self, event: Event) -> Span:
        """Return the span of the event's step, or else of the nearest step that contains it."""
        step_path = StepPath(event.place)
        while step_path and step_path not in self.steps:
            step_path = step_path.scope.parent_step
        return self.steps.get(step_path, self.run)


class Tracer:
    """A listener for `Engine.subscribe` that emits OpenTelemetry spans.

    Args:
        provider: The tracer provider. Defaults to the global one.
        content: Whether spans include prompts, replies and reasons, which may quote them.
    """

    def __init__(self, provider: TracerProvider | None = None, *, content: bool = False) -> None:
        self._tracer = trace.get_tracer("gatewright", tracer_provider=provider)
        self._includes_content = content
        self._spans_by_run: dict[tuple[str, str], _RunSpans] = {}
        self._handlers = {
            "step_started": self._start_step,
            "step_ended": self._end_step,
            "step_failed": self._fail_step,
            "call_started": self._start_call,
            "call_ended": self._end_call,
            "run_ended": self._end_run,
        }

    def __call__(self, event: Event) -> None:
        if event.kind == "run_started":
            attributes = {
                "gen_ai.operation.name": "invoke_workflow",
                "gen_ai.workflow.name": event.graph,
                "gatewright.run.id": event.run,
            }
            span = self._start_span(f"invoke_workflow {event.graph}", None, attributes)
            self._spans_by_run[event.graph, event.run] = _RunSpans(span, context.get_current())
        elif spans := self._spans_by_run.get((event.graph, event.run)):
            self._handlers.get(event.kind, self._add_span_event)(spans, event)

    def _start_span(
        self, name: str, parent: Span | None, attributes: dict[str, Any], kind: SpanKind = SpanKind.INTERNAL
    ) -> Span:
        parent_context = trace.set_span_in_context(parent) if parent else None
        return self._tracer.start_span(name, parent_context, kind, _omit_none(attributes))

    def _set_error(self, span: Span, category: str, reason: str | None) -> None:
        span.set_attribute("error.type", category)
        span.set_status(StatusCode.ERROR, reason if self._includes_content else None)

    def _start_step(self, spans: _RunSpans, event: Event) -> None:
        if event.place not in spans.steps:  # A retry starts the same step again.
            attributes = {
                "gatewright.node": event.node,
                "gatewright.node.kind": event.data["node_kind"],
                "gatewright.place": event.place,
            }
            spans.steps[event.place] = self._start_span(
                f"step {event.node}", spans.find_enclosing_span(event), attributes
            )
        # This is the task or thread that is about to run the node, so the node's own spans nest under its step.
        context.attach(trace.set_span_in_context(spans.steps[event.place], spans.outer_context))

    def _end_step(self, spans: _RunSpans, event: Event) -> None:
        if span := spans.steps.pop(event.place, None):
            span.set_attributes(_omit_none({f"gatewright.{name}": event.data[name] for name in ("outcome", "next")}))
            span.end()

    def _fail_step(self, spans: _RunSpans, event: Event) -> None:
        if span := spans.steps.get(event.place):
            self._set_error(span, event.data["outcome"], json.loads(event.data["json"])["reason"])
        self._end_step(spans, event)

    def _start_call(self, spans: _RunSpans, event: Event) -> None:
        request = event.data
        provider, _, model = request["model"].partition(":")
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _CONVENTIONAL_PROVIDER_NAMES.get(provider, provider),
            "gen_ai.request.model": model or provider,
            "gen_ai.request.temperature": request["temperature"],
            "gen_ai.request.max_tokens": request["max_tokens"],
            "gatewright.role": request["role"],
        }
        if self._includes_content:
            messages = json.loads(request["messages"])
            messages = [message | {"parts": list(map(_convert_part, message["parts"]))} for message in messages]
            attributes["gen_ai.input.messages"] = json.dumps(messages)
            if request["system"]:
                attributes["gen_ai.system_instructions"] = json.dumps([_convert_part(request["system"])])
        parent = spans.find_enclosing_span(event)
        spans.calls[request["call"]] = self._start_span(
            f"chat {model or provider}", parent, attributes, SpanKind.CLIENT
        )

    def _end_call(self, spans: _RunSpans, event: Event) -> None:
        result = event.data
        span = spans.calls.pop(result["call"])
        attributes = {f"gen_ai.usage.{name}": result[name] for name in ("input_tokens", "output_tokens")}
        attributes["gatewright.cost"] = result["cost"]
        if result["reply"] is not None:
            finish_reason = _FINISH_REASONS.get(result["category"], "stop")
            attributes["gen_ai.response.finish_reasons"] = [finish_reason]
            if self._includes_content:
                message = {
                    "role": "assistant",
                    "parts": [_convert_part(result["reply"])],
                    "finish_reason": finish_reason,
                }
                attributes["gen_ai.output.messages"] = json.dumps([message])
        span.set_attributes(_omit_none(attributes))
        if result["category"]:
            self._set_error(span, result["category"], result["error"])
        span.end()

    def _add_span_event(self, spans: _RunSpans, event: Event) -> None:
        attributes = {
            f"gatewright.{name}": value
            for name, value in event.data.items()
            if name != "reason" or self._includes_content
        }
        spans.find_enclosing_span(event).add_event(event.kind, _omit_none(attributes | {"gatewright.node": event.node}))

    def _end_run(self, spans: _RunSpans, event: Event) -> None:
        del self._spans_by_run[event.graph, event.run]
        run = event.data["result"]
        # A step that waits, was interrupted, or contains a failed step has no end event of its own.
        for span in [*spans.calls.values(), *reversed(spans.steps.values())]:
            span.set_attribute("gatewright.outcome", run.status)
            span.end()
        field_names = ("status", "calls", "input_tokens", "output_tokens", "cost")
        spans.run.set_attributes(_omit_none({f"gatewright.run.{name}": getattr(run, name) for name in field_names}))
        if run.status == "failed":
            self._set_error(spans.run, "failed", run.reason)
        spans.run.end()
        context.attach(spans.outer_context)


def _omit_none(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _convert_part(part: str | dict[str, str]) -> dict[str, str]:
    if isinstance(part, str):
        return {"type": "text", "content": part}
    modality = "image" if part["media_type"].startswith("image/") else "document"
    return {"type": "file", "modality": modality, "mime_type": part["media_type"], "file_id": part["sha256"]}

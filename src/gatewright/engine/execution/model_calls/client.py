"""The model client of one attempt at a step. It implements `gw.LLM`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

from gatewright.engine.execution.interrupts import RunSuspended
from gatewright.engine.execution.model_calls.attempts import Answer, CallAttempts
from gatewright.engine.execution.model_calls.call_site import CallSite
from gatewright.engine.execution.model_calls.request import UnboundRequest, build_request
from gatewright.engine.execution.run_group import MonitoredStep
from gatewright.errors import StoreError
from gatewright.graph.contracts import get_contract
from gatewright.graph.injection import Prompt
from gatewright.graph.nodes.function import Node, RequestTemplate
from gatewright.graph.retry import StepFailed
from gatewright.store.errors import LeaseLostError


class StepModelClient:
    """Use it as a context manager around a node that receives it.

    The exit raises again any suspension or exceeded bound that the node caught, so neither can become a result.
    """

    def __init__(self, site: CallSite) -> None:
        self._site = site
        self._question_counts: Counter[str] = Counter()
        self._fatal_error: Exception | None = None
        self._is_open = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._is_open = False
        if self._fatal_error and isinstance(error, Exception | None):
            raise self._fatal_error

    async def ask(
        self,
        prompt: Prompt,
        output: Any,
        *,
        temperature: float | None = None,
        system: str | None = None,
        examples: Sequence[tuple[Prompt, Any]] = (),
        max_tokens: int | None = None,
    ) -> Any:
        node = self._site.node.definition
        if not self._is_open or not isinstance(node, Node):
            raise StepFailed("bug", "A gw.LLM works only until its node returns.")
        if self._question_counts.total() >= (node.max_calls or 0):
            self._fatal_error = StepFailed("bug", f"It asked for more than its max_calls={node.max_calls} model calls.")
        if self._fatal_error:
            raise self._fatal_error
        template = RequestTemplate(get_contract(output), temperature, system, examples, max_tokens)
        try:
            answer = await self.request_answer(build_request(template, prompt))
        except (RunSuspended, StoreError, LeaseLostError) as error:
            self._fatal_error = error
            raise
        return answer.value.read(self._site.context.files)

    async def request_answer(self, request: UnboundRequest) -> Answer:
        """Return a valid answer. Raise `StepFailed` once the retries and fallbacks are exhausted."""
        site, group = self._site, self._site.context.group
        question_hash = request.compute_question_hash()
        self._question_counts[question_hash] += 1
        question_key = f"{question_hash}-{self._question_counts[question_hash]}"
        answer = CallAttempts(site, question_key).request_answer(request)
        if group.fault_monitor is None:
            return await answer
        step = MonitoredStep(
            site.context.durable_recorder.run_key,
            site.step_path,
            site.node.label,
            site.has_failure_handler,
            site.pending_step.is_reopened,
            site.pause_batch,
        )
        return await group.fault_monitor.monitor_answer(group, step, answer)

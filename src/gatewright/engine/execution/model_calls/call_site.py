"""The step on whose behalf model requests are made."""

from typing import NamedTuple, NoReturn

from gatewright.engine.compiler.compiled_scope import CompiledNode
from gatewright.engine.execution.context import RunContext
from gatewright.engine.execution.history import PendingStep
from gatewright.engine.execution.interrupts import RunSuspended
from gatewright.engine.execution.reasons import format_error_reason
from gatewright.step_path import StepPath
from gatewright.store.tables.journal import JournalEntry
from gatewright.types import REOPENED


class CallSite(NamedTuple):
    context: RunContext
    node: CompiledNode
    step_path: StepPath
    started_at: float
    pending_step: PendingStep
    has_failure_handler: bool

    @property
    def role(self) -> str:
        role = self.node.definition.role
        assert role is not None
        return role

    def emit_retry(self, category: str, reason: str, wait_seconds: float) -> None:
        details = {"category": category, "reason": reason, "wait": wait_seconds}
        self.context.events.emit("retry", self.node.label, self.step_path, **details)

    async def pause_batch(self, reason: str, code: str) -> NoReturn:
        """Pause the batch and raise `RunSuspended`, so that resuming gives this step new retries."""
        context, token = self.context, self.context.group.token
        token.pause(format_error_reason(reason), code=code, only_requests=True)
        label, now = self.node.label, context.now()
        await context.record(
            JournalEntry("redrive", self.step_path, label, REOPENED, None, None, self.started_at, now, None)
        )
        raise RunSuspended(token.status or "paused", token.reason, code=token.reason_code)

"""Executes the steps that have concurrent branches: `gw.each`, `gw.parallel` and `gw.panel`."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from copy import copy
from functools import wraps
from typing import Any

from gatewright.engine.execution.completion import build_entry
from gatewright.engine.execution.confirmation import confirm_entry, confirm_exit
from gatewright.engine.execution.context import RunContext
from gatewright.engine.execution.frame import Failed, Frame, Stopped, Termination
from gatewright.engine.execution.interrupts import CodeChanged, RunSuspended
from gatewright.engine.execution.run_group import FanOut, Partition
from gatewright.engine.execution.state import SerializedValue
from gatewright.engine.execution.step_result import OutcomeResult, StepResult, ValueResult, build_step_result
from gatewright.engine.execution.steps.function import build_arguments
from gatewright.engine.execution.steps.subgraph import RunScope, propagate_termination
from gatewright.engine.execution.timeouts import enforce_timeout
from gatewright.graph.contracts import MISSED, Contract, FileContents
from gatewright.graph.fan_out import Each, Parallel
from gatewright.graph.nodes.panel import Panel
from gatewright.graph.nodes.signature import NONE_OUTCOME
from gatewright.graph.retry import StepFailed
from gatewright.graph.verdicts import Missed
from gatewright.step_path import StepPath

type _BranchResult = SerializedValue | Termination | None
type _FanOutExecutor = Callable[[RunScope, RunContext, Frame], Awaitable[StepResult | None]]

_SUSPENSION_PRIORITY = {"queued": 0, "paused": 1, "waiting": 2}


class FanOutReached(Exception):
    """Ends the replay for a run that redoes one branch, once it has reached a fan-out around that branch."""

    def __init__(self, context: RunContext, frame: Frame, items: list[Any] | None = None) -> None:
        self.context = context
        self._frame = frame
        self._items = items

    def create_branch_frame(self, files: FileContents, branch_path: StepPath) -> Frame:
        """Return the initial frame of the branch that contains `branch_path`. Each call returns an independent one."""
        frame, items = copy(self._frame), self._items
        frame.state = copy(frame.state)
        frame.state.files = files
        node, key = frame.node, branch_path.get_branch_key(frame.step_path) or ""
        if items is None and key in node.inner_scopes:
            child = frame.create_child(node.inner_scopes[key], key)
        elif items is not None and key.isdecimal() and int(key) < len(items):
            item_contract = node.inner_scope.graph.input
            assert item_contract is not None
            item = SerializedValue(item_contract, item_contract.dump(items[int(key)], files), [])
            child = frame.create_child(node.inner_scope, key, item)
        else:
            raise CodeChanged(f"{node.label} no longer has the branch {key}.")
        child.has_outer_handler = False  # The run ends with this branch, so it follows no edge around it.
        return child


def _enforce_node_timeout(executor: _FanOutExecutor) -> _FanOutExecutor:
    @wraps(executor)
    async def execute(run_scope: RunScope, context: RunContext, frame: Frame) -> StepResult | None:
        timeout = frame.node.definition.timeout
        try:
            async with enforce_timeout(context, None if frame.is_replaying else timeout) as scope:
                return await executor(run_scope, context, frame)
        except TimeoutError:
            if not scope.expired():
                raise
            raise StepFailed("transient", f"It timed out after {timeout:g} s.") from None

    return execute


@_enforce_node_timeout
async def execute_each(run_scope: RunScope, context: RunContext, frame: Frame) -> StepResult | None:
    each = frame.node.definition
    assert isinstance(each, Each) and each.body.input is not None
    item_contract, result_contract = each.body.input, each.body.output
    await confirm_entry(context, frame)
    if frame.is_finished:
        return None
    items = await _list_items(context, frame, each, item_contract)
    if _contains_redone_branch(context, frame):
        raise FanOutReached(context, frame, items)

    def create_branch(index: int) -> Frame:
        item, items[index] = items[index], None  # The list must not keep the item alive after its branch.
        value = SerializedValue(item_contract, item_contract.dump(item, context.files), [item])
        return frame.create_child(frame.node.inner_scope, index, value)

    partition = _select_partition(context, frame, each, len(items))
    indexes, concurrency = partition or (range(len(items)), each.concurrency)
    results = await _run_branches(run_scope, context, frame, indexes, create_branch, concurrency)
    if partition:
        raise RunSuspended("queued", "Its other branches are with other workers.", code="fan_out_partitioned")
    if failure := _find_failure(results):
        return propagate_termination(frame, failure)
    _store_missed_branches(context, frame, results)
    if result_contract is None:
        return OutcomeResult(NONE_OUTCOME)
    outputs = [result for result in results if isinstance(result, SerializedValue)]
    return ValueResult(SerializedValue.from_items(result_contract, outputs), is_stored=False)


async def _list_items(context: RunContext, frame: Frame, each: Each, item_contract: Contract) -> list[Any]:
    arguments = build_arguments(context, frame)
    if each.over is None:
        items: list[Any] = arguments[0]
    else:
        returned = await context.services.threads.run(each.over.positional_fn, *arguments)
        _, items = item_contract.as_list.encode(returned, context.files)
    if len(items) > each.limit:
        raise StepFailed("bug", f"It has {len(items):,} items, over its limit of {each.limit:,}. Raise the limit.")
    if each.over is None:
        return items
    pending_step = context.get_pending_step(frame)
    if context.recorder.is_persistent or pending_step.items_digest:
        # Branches are recorded by index, so they must never be matched to other items.
        digest = f'"{item_contract.as_list.compute_digest(items)}"'
        if pending_step.items_digest is None and not frame.is_replaying:
            pending_step.items_digest = digest
            await context.record(build_entry(context, frame, "items", str(len(items)), digest.encode()))
        elif pending_step.items_digest != digest and not context.history.has_converted_values:
            raise CodeChanged(f"{each.over.name} now gives {frame.node.label} other items than it began with.")
    return items


def _select_partition(context: RunContext, frame: Frame, each: Each, item_count: int) -> Partition | None:
    """Return the only branches that this process executes, or None for all."""
    partitioner, history, label = context.group.partitioner, context.history, frame.node.label
    if partitioner is None or frame.is_replaying or frame.is_in_branch or history.branch_path or each.concurrency < 2:
        return None
    scopes = context.graph.root_scope.iterate_scopes()
    if each.timeout or any(scope.graph.timeout for scope in scopes if label.startswith(scope.label)):
        return None  # No timer spans several workers.
    step_path = frame.step_path

    def is_started(index: int) -> bool:
        branch_path = step_path.get_inner_scope(index)
        return branch_path in history.outcomes or branch_path in history.started_steps

    return partitioner.select_branches(FanOut(step_path, label, each, item_count, is_started))


@_enforce_node_timeout
async def execute_parallel(run_scope: RunScope, context: RunContext, frame: Frame) -> StepResult | None:
    parallel, state = frame.node.definition, frame.state
    assert isinstance(parallel, Parallel)
    await confirm_entry(context, frame)
    if frame.is_finished:
        return None
    if context.history.decisions:
        context.history.decisions.entered_fan_outs.add(frame.step_path.position)
    results, _ = await _run_named_branches(run_scope, context, frame)
    if failure := _find_failure(results):
        return propagate_termination(frame, failure)
    _store_missed_branches(context, frame, results)
    for contract in dict.fromkeys(body.output for body in parallel.bodies if body.output):
        outputs = [result for result in results if isinstance(result, SerializedValue) and result.contract is contract]
        if contract in parallel.shared_outputs:
            state.remove_value(contract)
            state.add_result(SerializedValue.from_items(contract, outputs))
        elif outputs:
            state.add_result(outputs[0].copy())
        elif contract not in state.reducers:
            state.remove_value(contract)
    return OutcomeResult(NONE_OUTCOME)


@_enforce_node_timeout
async def execute_panel(run_scope: RunScope, context: RunContext, frame: Frame) -> StepResult | None:
    panel, subject = frame.node.definition, frame.node.signature.subject
    assert isinstance(panel, Panel) and subject is not None
    results, children = await _run_named_branches(run_scope, context, frame)
    if failure := _find_failure(results):
        return propagate_termination(frame, failure)
    return build_step_result(frame, panel.decide.fn([child.state.verdicts[subject] for child in children]))


async def _run_named_branches(
    run_scope: RunScope, context: RunContext, frame: Frame
) -> tuple[list[_BranchResult], list[Frame]]:
    """Run a branch for each graph inside the current node. Return their results and their frames."""
    if _contains_redone_branch(context, frame):
        raise FanOutReached(context, frame)
    children = [frame.create_child(scope, name) for name, scope in frame.node.inner_scopes.items()]
    indexes = range(len(children))
    return await _run_branches(run_scope, context, frame, indexes, children.__getitem__, len(children)), children


async def _run_branches(
    run_scope: RunScope,
    context: RunContext,
    frame: Frame,
    indexes: range,
    get_branch: Callable[[int], Frame],
    concurrency: int,
) -> list[_BranchResult]:
    """Return each branch's output or termination. A suspension is raised once every branch has stopped."""
    results: list[_BranchResult] = [None] * len(indexes)
    suspensions: list[RunSuspended] = []
    pending_indexes = iter(indexes)

    async def run_pending_branches() -> None:
        for index in pending_indexes:
            child = get_branch(index)
            try:
                await run_scope(context, child)
                await confirm_exit(context, child)
                results[index - indexes.start] = child.termination or child.output
            except RunSuspended as suspension:
                suspensions.append(suspension.with_traceback(None))
                if context.group.token.status:
                    return

    await _run_concurrently(context, run_pending_branches, 1 if frame.is_replaying else min(concurrency, len(indexes)))
    if suspensions:
        suspension = min(suspensions, key=lambda other: _SUSPENSION_PRIORITY[other.status])
        suspension.wake_at = min((other.wake_at for other in suspensions if other.wake_at), default=None)
        raise suspension
    return results


async def _run_concurrently(
    context: RunContext, worker: Callable[[], Coroutine[Any, Any, None]], worker_count: int
) -> None:
    if worker_count <= 1:
        await worker()
        return
    try:
        with context.recorder.register_writers(worker_count):
            async with asyncio.TaskGroup() as tasks:
                for _ in range(worker_count):
                    tasks.create_task(worker())
    except BaseExceptionGroup as group:
        raise group.exceptions[0] from None


def _contains_redone_branch(context: RunContext, frame: Frame) -> bool:
    branch_path = context.history.branch_path
    return bool(branch_path) and branch_path.get_branch_key(frame.step_path) is not None


def _find_failure(results: Sequence[_BranchResult]) -> Failed | None:
    return next((result for result in results if type(result) is Failed), None)


def _store_missed_branches(context: RunContext, frame: Frame, results: Sequence[_BranchResult]) -> None:
    missed = [
        Missed(index, result.node, result.reason) for index, result in enumerate(results) if type(result) is Stopped
    ]
    context.summary.missed.extend(missed)
    frame.state.replace_value(SerializedValue.encode(MISSED, missed, {}))

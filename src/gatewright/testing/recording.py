"""A stored run as a file, and that file as a test that needs no model, person or outside system."""

import base64
import json
from collections.abc import Collection, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from gatewright.engine.engine import Engine
from gatewright.engine.events import Event
from gatewright.engine.execution.interception import InterceptedResult, InterceptedStep, StepInterceptor
from gatewright.engine.operations.filters import RunRef
from gatewright.engine.operations.run_records import Call, Step
from gatewright.engine.results import Run
from gatewright.errors import Refused, UsageError
from gatewright.files import replace_atomically
from gatewright.files.writers.permissions import create_owner_only
from gatewright.graph.contracts import ContractError, format_validation_error
from gatewright.graph.nodes.review import ReviewGate
from gatewright.step_path import StepPath
from gatewright.testing.assertions import describe_run
from gatewright.testing.clock import FakeClock
from gatewright.testing.coverage import AnyGraph
from gatewright.testing.playback import Exchange, Playback, build_exchanges
from gatewright.types import REOPENED


class RecordedStep(BaseModel):
    """One step of a `Recording`, with the fields that it has in `Engine.steps`."""

    kind: Literal["step", "failure", "decision"]
    node: str
    outcome: str
    data: Any = None


class Recording(BaseModel):
    """A finished run as data. It holds the run's input, prompts and replies, so read it before you commit it.

    Attributes:
        graph: The graph's name.
        id: The run's id.
        input: The run's input, as plain data.
        status: The status that the run ended with.
        path: `Run.path`.
        output: The run's output, as plain data.
        steps: By step path.
        confirmations: By step path, the reviewers' decisions that the run applied outside its review nodes.
        exchanges: The model requests, with their replies.
        files: The bytes of each `gw.File` in base 64, by their SHA-256.
    """

    format: Literal[1] = 1
    graph: str
    id: str
    input: Any
    status: str
    path: list[str]
    output: Any
    steps: dict[str, RecordedStep]
    confirmations: dict[str, RecordedStep] = {}
    exchanges: list[Exchange]
    files: dict[str, str] = {}

    @classmethod
    def of(cls, engine: Engine, run: RunRef) -> Self:
        """Create a recording of a stored run.

        Args:
            engine: The engine whose store holds the run.
            run: A run or its id.

        Raises:
            NotFound: No run has that id.
            Refused: The run is not done, stopped or failed, was pruned, or redid one branch (`run_not_recordable`).
        """
        runs = engine.operations.runs
        record, result = runs.get_record(run), engine.get(run)
        if result.status not in ("done", "stopped", "failed"):
            hint = "Only one that is done, stopped or failed can be recorded."
            raise Refused(f"Run {record.id} is {result.status}.", code="run_not_recordable", hint=hint)
        if record.input_json is None or record.branch_path:
            cause = "redid one branch of another" if record.branch_path else "has been pruned"
            message = f"Run {record.id} {cause}, so it has no complete record."
            raise Refused(message, code="run_not_recordable", hint="Record another run.")
        steps = engine.steps(run)
        calls = _list_calls(engine, steps, record.graph, [record.id, *runs.list_source_run_ids(record)])
        return cls(
            graph=record.graph,
            id=record.id,
            input=engine.input(run),
            status=result.status,
            path=result.path,
            output=result.to_json()["output"],
            steps=_index_steps(steps, "step", "failure"),
            confirmations=_index_steps(steps, "decision"),
            exchanges=build_exchanges(calls),
            files={digest: base64.b64encode(data).decode() for digest, data in runs.load_files(record).items()},
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the recording as JSON, atomically. A new file is readable by its owner alone.

        Args:
            path: The file to write. Missing directories are created.
        """
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with create_owner_only(path), replace_atomically(path) as temporary_path:
            temporary_path.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a recording that `save` wrote.

        Args:
            path: The file to read.

        Raises:
            UsageError: The file cannot be read or is not a recording (`invalid_recording`).
        """
        try:
            return cls.model_validate_json(Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf"))
        except OSError as error:
            raise UsageError(
                f"The recording {path} cannot be read: {error.strerror}.", code="invalid_recording"
            ) from None
        except ValidationError as error:
            message = f"{path} is not a recording. {format_validation_error(error, 'Recording')}."
            raise UsageError(message, code="invalid_recording", hint="Save it again.") from None

    def replay(
        self, graph: AnyGraph, *, resources: Any = None, check_prompts: bool = True, from_record: Collection[str] = ()
    ) -> Run[Any]:
        """Run the current code on the recorded input. Replies, reviews and effects come from the recording.

        Args:
            graph: The graph to run.
            resources: As for `Engine`.
            check_prompts: Whether a changed prompt is a difference.
            from_record: Other nodes, by name, whose results come from the recording, such as one that reads the time.

        Returns:
            The new run.

        Raises:
            AssertionError: A prompt, a step, the path, the status or the output differs from the recording.
        """
        __tracebackhide__ = True
        playback = Playback(self.exchanges, check_prompts=check_prompts)
        interceptor = _RecordedStepInterceptor(self, from_record)
        graph.check()
        assert graph.input is not None
        try:
            value = graph.input.decode(json.dumps(self.input), dict(interceptor.files))
        except ContractError as error:
            raise AssertionError(f"The recorded input no longer fits {graph.name}: {error}.") from None
        steps: dict[str, RecordedStep] = {}
        with Engine(
            None,
            models=playback.build_models(graph),
            resources=resources,
            clock=FakeClock(),
            fault_hook=playback.on_fault_point,
            interceptor=interceptor,
        ) as engine:
            engine.subscribe(lambda event: steps.update({event.place: _parse_step(event)}), "step_ended", "step_failed")
            run = engine.run(graph, value, self.id)
        differences = self._iterate_differences(run, steps, interceptor.restored_paths)
        if difference := next(iter(playback.mismatches), None) or next(differences, None):
            raise AssertionError(
                f"{graph.name} no longer does what run {self.id} did.\n{difference}\n{describe_run(run)}"
            )
        return run

    def _iterate_differences(
        self, run: Run[Any], steps: dict[str, RecordedStep], restored_paths: set[str]
    ) -> Iterator[str]:
        for step_path, step in steps.items():
            recorded = self.steps.get(step_path)
            if recorded is None:
                yield f"The recorded run never came to {step_path}."
            elif step_path not in restored_paths and _get_comparison_key(recorded) != _get_comparison_key(step):
                yield _describe_change(step_path, _format_step(recorded), _format_step(step))
        if run.path != self.path:
            yield _describe_change("The path", " -> ".join(self.path), " -> ".join(run.path))
        for step_path in self.steps:
            if step_path not in steps:
                yield f"It no longer comes to {step_path}."
        if run.status != self.status:
            yield _describe_change("The status", self.status, run.status)
        if (output := run.to_json()["output"]) != self.output:
            yield _describe_change("The output", json.dumps(self.output), json.dumps(output))


class _RecordedStepInterceptor(StepInterceptor):
    """Restores the results of effects, reviews and the nodes in `node_names` from a recording."""

    def __init__(self, recording: Recording, node_names: Collection[str]) -> None:
        self.files = {digest: base64.b64decode(data) for digest, data in recording.files.items()}
        self.restored_paths: set[str] = set()
        self._steps = recording.steps
        self._confirmations = dict(recording.confirmations)
        self._node_names = node_names

    def intercept_step(self, step: InterceptedStep) -> InterceptedResult | None:
        node = step.node
        is_external = node.kind == "effect" or isinstance(node, ReviewGate) or node.name in self._node_names
        if not is_external or step.records_inner_steps:
            return None
        if step.path not in self._steps:
            raise AssertionError(f"The recorded run never came to {step.path}")
        result = step.restore_result(self._steps[step.path])
        self.restored_paths.add(step.path)
        return result

    def pop_decision(self, step_path: StepPath) -> RecordedStep | None:
        return self._confirmations.pop(step_path, None)


def _list_calls(engine: Engine, steps: list[Step], graph_name: str, run_ids: list[str]) -> list[Call]:
    """Return the requests behind `steps`, those of the first run. A copied step has its calls in another run."""
    steps_without_calls = {step.place: step for step in steps if step.kind in ("step", "failure")}
    calls: list[Call] = []
    for run_id in run_ids:
        is_own_run, reference = run_id == run_ids[0], f"{graph_name}/{run_id}"
        run_steps = steps if is_own_run else engine.steps(reference)
        redrives = [step for step in run_steps if step.kind == "redrive"]
        failures_valid_from = {step.place: step.started for step in redrives}
        # A reopened step keeps the usable replies that it got since its last redrive.
        replies_valid_from = {step.place: step.started for step in redrives if step.outcome != REOPENED}
        copied_paths = {step.place for step in run_steps if steps_without_calls.get(step.place) == step}
        for call in engine.calls(reference):
            valid_from = (failures_valid_from if call.category else replies_valid_from).get(call.place, 0)
            if (is_own_run or call.place in copied_paths) and call.started >= valid_from:
                calls.append(call)
                steps_without_calls.pop(call.place, None)
    return calls


def _index_steps(steps: Iterable[Step], *kinds: str) -> dict[str, RecordedStep]:
    """Return the steps of `kinds` by step path. A redriven step has its last outcome."""
    return {step.place: RecordedStep.model_validate(step, from_attributes=True) for step in steps if step.kind in kinds}


def _parse_step(event: Event) -> RecordedStep:
    return RecordedStep(
        kind="step" if event.kind == "step_ended" else "failure",
        node=event.node,
        outcome=event.data["outcome"],
        data=json.loads(event.data["json"] or "null"),
    )


def _get_comparison_key(step: RecordedStep) -> tuple[str, str, Any]:
    # A failure's reason names a file and a line, which change with unrelated edits.
    return step.kind, step.outcome, step.data if step.kind == "step" else None


def _format_step(step: RecordedStep) -> str:
    return f"{step.outcome} {json.dumps(step.data)}"


def _describe_change(subject: str, recorded: str, current: str) -> str:
    return f"{subject} differs.\n  Recorded: {recorded:.2000}\n  Now:      {current:.2000}"

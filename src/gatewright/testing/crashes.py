"""Crashes a run at every fault point, resumes it, and compares the result with that of an uninterrupted run."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from gatewright.engine.engine import Engine
from gatewright.engine.events import Event, FaultPoint
from gatewright.engine.operations.queue_records import Review
from gatewright.engine.operations.reviews import UNCHANGED
from gatewright.engine.results import Run
from gatewright.testing.assertions import describe_run
from gatewright.testing.clock import FakeClock
from gatewright.testing.coverage import AnyGraph
from gatewright.testing.playback import Exchange, Playback, build_exchanges

_RUN_ID = "crash-test"


class CrashPoint(NamedTuple):
    """One occurrence, counted from 1, of a fault point at the step path `place`."""

    point: FaultPoint
    place: str
    occurrence: int

    def __str__(self) -> str:
        return f"{self.point} of {self.place}" if self.place else self.point


@dataclass(frozen=True)
class CrashReport:
    """The result of `crash_at_every_step`.

    Attributes:
        run: The uninterrupted run.
        moments: Each point at which a run was crashed.
    """

    run: Run[Any]
    moments: list[CrashPoint]


def crash_at_every_step(
    graph: AnyGraph,
    value: Any,
    *,
    models: Any = None,
    resources: Callable[[], Any] = dict,
    effects: Callable[[Any], Any] | None = None,
    tables: Collection[str] | None = None,
    setup: Callable[[Path], object] | None = None,
    decide: Callable[[Engine, Review], object] = Engine.accept,
) -> CrashReport:
    """Assert that a crash at any point, followed by a resume, has the result and the effects of an uninterrupted run.

    Args:
        graph: The graph to run.
        value: Its input.
        models: As for `Engine`. Only the first run calls them; the others get its replies.
        resources: Creates new fakes for each run.
        effects: Reads from those resources what must be the same in every run. By default, all of them.
        tables: The tables in the store that must hold the same rows. By default, all that are not Gatewright's.
        setup: Called with the path of each new store.
        decide: Called to decide each review.

    Raises:
        AssertionError: A crashed run differs, the uninterrupted run does not end, or two of those differ.
    """
    __tracebackhide__ = True
    with TemporaryDirectory(prefix="gatewright-crashes-") as directory:
        store_paths = (Path(directory, f"{index}.db") for index in count())
        runner = _TrialRunner(graph, value, resources, effects or _get_comparable_state, tables, setup, decide)
        baseline = runner.run_trial(next(store_paths), _CrashInjector(None), models=models)
        if baseline.run.status not in ("done", "stopped"):
            raise AssertionError(f"With no crash at all, the run does not end.\n{describe_run(baseline.run)}")
        observer = _CrashInjector(None)
        if difference := baseline.find_difference(runner.run_trial(next(store_paths), observer, baseline)):
            raise AssertionError(
                f"Two uninterrupted runs differ, so crashes cannot be compared. {difference}\n"
                "Take times and random values from resources, or leave them out with effects= or tables=."
            )
        for crash_point in observer.crash_points:
            trial = runner.run_trial(next(store_paths), _CrashInjector(crash_point), baseline)
            if difference := baseline.find_difference(trial):
                raise AssertionError(
                    f"After a crash at {crash_point}, the run is not the same. {difference}\n"
                    "A node may run twice. Write to outside systems only in a @gw.effect, and honour its gw.Key."
                )
    return CrashReport(baseline.run, observer.crash_points)


class _SimulatedCrash(BaseException):
    """No node or retry policy catches it."""


class _CrashInjector:
    """After the crash it lets no branch past its next fault point, so nothing more is started or recorded."""

    def __init__(self, target: CrashPoint | None) -> None:
        self.crash_points: list[CrashPoint] = []
        self.returned_effects: set[str] = set()
        self._target = target
        self._is_due = self._has_crashed = False
        self._occurrence_counts: Counter[tuple[str, str]] = Counter()
        self._running_effects: set[str] = set()
        self._lock = threading.Lock()

    def on_fault_point(self, point: FaultPoint, step_path: str) -> None:
        with self._lock:
            self._occurrence_counts[point, step_path] += 1
            crash_point = CrashPoint(point, str(step_path), self._occurrence_counts[point, step_path])
            self.crash_points.append(crash_point)
            self._is_due |= crash_point == self._target
            if point == "effect_returned":
                self.returned_effects.add(step_path)
                self._running_effects.discard(step_path)
            # A thread cannot be killed, so the crash waits for an effect that another branch is executing.
            self._has_crashed |= self._is_due and not self._running_effects
            if self._has_crashed:
                raise _SimulatedCrash
            if point == "effect_marked":
                self._running_effects.add(step_path)

    def on_event(self, event: Event) -> None:
        if event.kind in ("retry", "step_failed", "review_opened"):
            self._running_effects.discard(event.place)

    def disarm(self) -> None:
        self._target, self._is_due, self._has_crashed = None, False, False


@dataclass(frozen=True)
class _TrialResult:
    run: Run[Any]
    observations: dict[str, Any]
    """What must be equal in every trial, by its name in a message."""
    exchanges: list[Exchange]
    step_results: dict[str, Any]

    def find_difference(self, other: _TrialResult) -> str | None:
        for name in self.observations | other.observations:
            expected, actual = self.observations.get(name), other.observations.get(name)
            if expected != actual:
                return f"It differs in {name}.\n  Expected: {expected!r:.2000}\n  Got:      {actual!r:.2000}"
        return None


@dataclass(frozen=True)
class _TrialRunner:
    graph: AnyGraph
    value: Any
    create_resources: Callable[[], Any]
    read_effects: Callable[[Any], Any]
    tables: Collection[str] | None
    setup: Callable[[Path], object] | None
    decide: Callable[[Engine, Review], object]

    def run_trial(
        self, store_path: Path, injector: _CrashInjector, baseline: _TrialResult | None = None, models: Any = None
    ) -> _TrialResult:
        # The id and the clock are the same in every trial, and so the idempotency keys are too.
        resources, clock = self.create_resources(), FakeClock()
        playback = Playback(baseline.exchanges if baseline else ())
        Engine(store_path).close()
        core_tables = set(_list_tables(store_path))
        if self.setup:
            self.setup(store_path)

        def fault_hook(point: FaultPoint, step_path: str) -> None:
            playback.on_fault_point(point, step_path)
            injector.on_fault_point(point, step_path)

        while True:
            models = playback.build_models(self.graph) if baseline else models
            with Engine(store_path, models=models, resources=resources, clock=clock, fault_hook=fault_hook) as engine:
                engine.subscribe(injector.on_event)
                with suppress(_SimulatedCrash):
                    run = self._run_to_completion(engine, injector, baseline)
                    exchanges = build_exchanges(engine.calls(run))
                    step_results = {step.place: step.data for step in engine.steps(run) if step.kind == "step"}
                    dead_letters = sorted((item.node, item.category) for item in engine.dead_letters())
                    break
                assert baseline is not None
                playback = Playback(baseline.exchanges)
                playback.discard_exchanges(build_exchanges(engine.calls(engine.runs()[0])))
            injector.disarm()
        observations = {
            "its prompts": playback.mismatches[:1],
            "its status": (run.status, run.reason if run.status != "done" else None),
            "its path": run.path,
            "its output": run.output,
            "its dead letters": dead_letters,
            "its effects": deepcopy(self.read_effects(resources)),
        }
        user_tables = [name for name in _list_tables(store_path) if name not in core_tables]
        for name in user_tables if self.tables is None else self.tables:
            escaped_name = name.replace('"', '""')
            observations[f"the table {name}"] = sorted(
                _fetch_rows(store_path, f'SELECT * FROM "{escaped_name}"'), key=repr
            )
        return _TrialResult(run, observations, exchanges, step_results)

    def _run_to_completion(self, engine: Engine, injector: _CrashInjector, baseline: _TrialResult | None) -> Run[Any]:
        while (run := engine.run(self.graph, self.value, None if self.graph.id else _RUN_ID)).status == "waiting":
            open_reviews = engine.reviews()
            for review in open_reviews:
                if review.kind == "effect" and review.place in injector.returned_effects and baseline:
                    # Decide as a person would who has checked and found that the effect happened.
                    result = baseline.step_results.get(review.place)
                    engine.accept(review, happened=True, edit=UNCHANGED if result is None else result)
                elif review.kind == "effect":
                    engine.accept(review)
                else:
                    self.decide(engine, review)
            if engine.reviews() == open_reviews:
                raise AssertionError(f"decide= accepted or rejected no review.\n{describe_run(run)}")
        return run


def _get_comparable_state(value: Any) -> Any:
    """Fakes seldom define `==`, so those that do not are compared by their attributes."""
    if isinstance(value, dict):
        return {key: _get_comparable_state(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_get_comparable_state(item) for item in value]
    if getattr(type(value), "__eq__", None) is object.__eq__ and hasattr(value, "__dict__") and not callable(value):
        return _get_comparable_state(vars(value))
    return value


def _list_tables(store_path: Path) -> list[str]:
    return [name for (name,) in _fetch_rows(store_path, "SELECT name FROM sqlite_master WHERE type = 'table'")]


def _fetch_rows(store_path: Path, query: str) -> list[Any]:
    with closing(sqlite3.connect(store_path)) as connection:
        return connection.execute(query).fetchall()

"""`Engine`: the public facade. It builds the engine's parts and delegates to them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from os import PathLike
from typing import Any, Self, TypedDict, Unpack, overload

from gatewright.clock import Clock
from gatewright.engine.batch.batch import Batch
from gatewright.engine.batch.new_batch import BatchOptions, create_batch
from gatewright.engine.batch.resumed_batch import ResumeOptions, create_resumed_batch
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.events import EVENT_KINDS, Event, EventBus, EventKind, FaultHook, Listener
from gatewright.engine.execution.context import EngineServices
from gatewright.engine.execution.interception import InterceptorHooks, StepInterceptor
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.loading.project_paths import ProjectPaths
from gatewright.engine.operations.filters import DeadLetterFilters, ReviewFilters, RunFilters, RunRef, normalize_ids
from gatewright.engine.operations.queue_records import DeadLetter, DeadLetterGroup, Review
from gatewright.engine.operations.reviews import UNCHANGED
from gatewright.engine.operations.run_records import Call, Step
from gatewright.engine.operations.services import Operations
from gatewright.engine.operations.usage_records import Counts, Stats
from gatewright.engine.results import Run
from gatewright.engine.reuse import ReuseOptions
from gatewright.engine.runtime.event_stream import EventStream
from gatewright.engine.runtime.executor import RunExecutor
from gatewright.engine.runtime.lifecycle import EngineLifecycle
from gatewright.engine.runtime.local_executor import LocalRunExecutor
from gatewright.engine.runtime.scheduler import DEFAULT_CONCURRENCY, Scheduler
from gatewright.engine.runtime.signal_scopes import EngineScope
from gatewright.engine.runtime.user_sql import StoreReader
from gatewright.engine.submission.single import execute_input, execute_input_in_memory, queue_input
from gatewright.graph.checks import Proof
from gatewright.graph.graph import Graph
from gatewright.graph.nodes.function import DEFAULT_ROLE
from gatewright.graph.retry import Retry
from gatewright.models.registry import ModelChoice, ModelRegistry
from gatewright.models.settings import Trace, load_settings
from gatewright.store.database import Database
from gatewright.store.group_commit import GroupCommitter
from gatewright.store.tables.runs import RunRow
from gatewright.types import Budget
lazy from gatewright.engine.tracing import Tracer
lazy from gatewright.files.inputs import BatchInputs

_FROM_SETTINGS: Any = sentinel("_FROM_SETTINGS")
_DEFAULT_REUSE = ReuseOptions()


class RunOptions(TypedDict, total=False):
    """The options of `Engine.run`, which describes them."""

    budget: Budget | None
    keep: bool
    again: bool
    fresh: bool
    repeat_effects: bool


class Engine:
    """Runs graphs and records them in a store. Use it as a context manager, with `with` or `async with`.

    Each method that executes nodes has an awaitable form whose name starts with `a`. Any thread may call the others.

    Args:
        db: A path or a PostgreSQL URL. Defaults to `db` in `gatewright.toml`, or else `.gatewright/store.db`.
            None persists nothing.
        models: The model for each role, or one model for the default role. A list is a model and its fallbacks.
        resources: What nodes receive as `gw.Context.resources`.
        retry: The retries for nodes and graphs that set none.
        graphs: The graphs that stored runs continue with. Graphs that this engine has run count too. For any other
            run, the engine imports the file that the run recorded.
        clock: Replaces the system clock, for tests.
        create: Whether to create the store if it does not exist.
        trace: True to emit OpenTelemetry spans, or `"content"` to include prompts and replies in them.
        fault_hook: Called at each point where a crash matters, for `gatewright.testing`.
        interceptor: Replaces the results of steps, for `gatewright.testing`.

    Raises:
        UsageError: A setting or a model is invalid, or the store does not exist and `create` is False.
        StoreError: The store cannot be opened.
    """

    _default_concurrency = DEFAULT_CONCURRENCY
    _workers_choose_models = False

    def __init__(
        self,
        db: str | PathLike[str] | None = _FROM_SETTINGS,
        *,
        models: Mapping[str, ModelChoice] | ModelChoice | None = None,
        resources: Any = None,
        retry: Retry | None = None,
        graphs: Iterable[Graph[Any, Any]] = (),
        clock: Clock | None = None,
        create: bool = True,
        trace: Trace | None = None,
        fault_hook: FaultHook | None = None,
        interceptor: StepInterceptor | None = None,
    ) -> None:
        settings, clock = load_settings(), clock or Clock()
        location = settings.store_location if db is _FROM_SETTINGS else db
        if not isinstance(models, Mapping):
            models = {} if models is None else {DEFAULT_ROLE: models}
        self.graphs = GraphRegistry(
            ModelRegistry(models, settings.models, clock),
            retry,
            ProjectPaths(settings.directory, location),
            workers_choose_models=self._workers_choose_models,
        )
        self.graphs.register_graphs(graphs)
        self._services = EngineServices(
            clock,
            {} if resources is None else resources,
            StoreReader(lambda: self.database),
            EventBus(fault_hook),
            InterceptorHooks(interceptor) if interceptor else None,
        )
        if trace := settings.trace if trace is None else trace:
            self.subscribe(Tracer(content=trace == "content"))
        self.lifecycle = EngineLifecycle(
            location, self._services, self.graphs, self._create_executor, create_store=create
        )
        self.operations = Operations(self.lifecycle.get_database, self.graphs, clock, self.lifecycle.stop_run)
        self._signal_scopes: list[EngineScope] = []

    def _create_executor(
        self, services: EngineServices, graphs: GraphRegistry, committer: GroupCommitter
    ) -> RunExecutor:
        return LocalRunExecutor(services, graphs, committer)

    @property
    def database(self) -> Database:
        """The store, for packages that keep their own tables in it."""
        return self.lifecycle.get_database()

    @property
    def clock(self) -> Clock:
        """The clock that the engine uses for timestamps, waits and deadlines."""
        return self._services.clock

    @property
    def is_persistent(self) -> bool:
        """Whether the engine has a store that outlives it. False for `Engine(None)`."""
        return self.lifecycle.is_persistent

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        lifecycle = self.lifecycle
        lifecycle.event_loop.adopt_running_loop()
        self._signal_scopes.append(EngineScope(lifecycle.is_busy, lifecycle.interrupt_top_level_work).__enter__())
        return self

    async def __aexit__(self, *_: object) -> None:
        scope = self._signal_scopes.pop()
        try:
            await self.aclose()
        finally:
            scope.__exit__()
            scope.raise_deferred_error()

    def close(self) -> None:
        """Let the runs in progress finish their current step, and release the store and the threads.

        Those runs stay resumable. Called from a node or on the engine's loop, this method cannot wait for them, and
        leaves that to the end of the `with` block.
        """
        self.lifecycle.close()

    async def aclose(self) -> None:
        """The awaitable form of `close`."""
        await self.lifecycle.aclose()

    def check(self, graph: Graph[Any, Any]) -> Proof:
        """Check a graph as `graph.check()` does, counting this engine's retries and fallbacks in the call bound.

        Args:
            graph: The graph to check.

        Raises:
            GraphError: The graph fails a check.
        """
        return self.graphs.check_graph(graph)

    def models(self, graph: Graph[Any, Any]) -> dict[str, list[str]]:
        """Return, for each role that a graph uses, the model that a new run would call and then its fallbacks.

        Args:
            graph: The graph whose roles to resolve.

        Raises:
            GraphError: The graph fails a check.
        """
        role_bindings = self.graphs.resolve_version(self.graphs.compile_graph(graph)).role_bindings
        return {
            role: [endpoint.settings.model for endpoint in endpoints]
            for role, endpoints in role_bindings.endpoints_by_role.items()
        }

    def run[In, Out](
        self, graph: Graph[In, Out], value: In, id: str | None = None, **options: Unpack[RunOptions]
    ) -> Run[Out]:
        """Run one input as far as it can go. An id that was used before resumes or returns that run.

        A failure in a node raises nothing: the run has the status `"failed"` and a reason.

        Args:
            graph: The graph to run.
            value: The input.
            id: The run's id. Defaults to the result of the graph's `id` function, or else to a new id.
            **options: `budget` caps the run's spend. For an id whose run has ended, `keep` returns its result even if
                the code or the models have changed, `again` runs it again and reuses each reply whose request is
                unchanged, and `fresh` reuses nothing. `repeat_effects` allows those two to repeat an effect.

        Raises:
            GraphError: The graph fails a check.
            UsageError: `value` is not a valid input (`invalid_input`), or an option is invalid.
            StaleResults: The id's run ended under other code or models, and no option says what to do.
            Refused: The id has another input (`id_conflict`), or an effect would repeat (`effect_would_repeat`).
        """
        group = RunGroup()
        work = self._execute_input(self.graphs.compile_graph(graph), value, id, group, **options)
        return self.lifecycle.event_loop.run_blocking(work, group.token)

    async def arun[In, Out](
        self, graph: Graph[In, Out], value: In, id: str | None = None, **options: Unpack[RunOptions]
    ) -> Run[Out]:
        """The awaitable form of `run`, with the same arguments and errors."""
        group = RunGroup()
        work = self._execute_input(self.graphs.compile_graph(graph), value, id, group, **options)
        return await self.lifecycle.event_loop.run_with_graceful_interrupt(work, group.token)

    def _execute_input(
        self,
        graph: CompiledGraph,
        value: Any,
        run_id: str | None,
        group: RunGroup,
        budget: Budget | None = None,
        **reuse_options: bool,
    ) -> Coroutine[Any, Any, Run[Any]]:
        """Validate the call in the caller's thread, and return the work for the engine's loop."""
        lifecycle = self.lifecycle
        lifecycle.require_open()
        reuse = ReuseOptions(**reuse_options) if reuse_options else _DEFAULT_REUSE

        async def execute() -> Run[Any]:
            lifecycle.register_group(group)
            try:
                lifecycle.awaited_groups.add(group)
                if lifecycle.is_persistent or graph.needs_store:
                    return await execute_input(lifecycle.get_runtime(), graph, value, run_id, group, reuse, budget)
                return await execute_input_in_memory(self._services, graph, value, run_id, group)
            finally:
                lifecycle.awaited_groups.discard(group)
                lifecycle.unregister_group(group)

        return execute()

    def submit[In, Out](self, graph: Graph[In, Out], value: In, id: str | None = None) -> Run[Out]:
        """Queue one input and return at once. A watching engine, a worker or `resume` executes the run.

        Args:
            graph: The graph to run.
            value: The input.
            id: The run's id. Defaults to the result of the graph's `id` function, or else to a new id.

        Returns:
            The queued run, or the existing run if the id was already used with the same input.

        Raises:
            UsageError: `value` is not a valid input (`invalid_input`).
            Refused: The id has another input (`id_conflict`).
        """
        run, _ = self.submit_run(graph, value, id)
        return run

    def submit_run[In, Out](self, graph: Graph[In, Out], value: In, id: str | None = None) -> tuple[Run[Out], bool]:
        """Like `submit`, with the same arguments and errors. Return the run, and whether this call created it."""
        compiled_graph = self.graphs.compile_graph(graph)
        row, is_new = queue_input(self.database, self.graphs, compiled_graph, value, id, self.clock.now())
        return self.operations.runs.build_result(row), is_new

    def stream[In, Out](
        self, graph: Graph[In, Out], values: BatchInputs[In], **options: Unpack[BatchOptions]
    ) -> Batch[Out]:
        """Queue a run for each value, in constant memory. The same call again resumes the batch.

        Args:
            graph: The graph to run.
            values: An iterable of inputs, the rows from `gatewright.files.read_rows`, or a data frame.
            **options: `concurrency` is the number of runs at once. `budget` caps the batch and `run_budget` each run.
                `label` names the batch. `keep`, `again`, `fresh` and `repeat_effects` are as for `run`. With
                `corrected`, a row whose input has changed replaces the run of its id, if that has had no effect.

        Returns:
            An iterator that executes the runs and yields them in input order. An invalid value yields a failed run.

        Raises:
            GraphError: The graph fails a check.
            UsageError: An option is invalid, or the graph has an effect and no `id` (`id_function_required`).
            StaleResults: Rows ended under other code or models, and no option says what to do.
            Refused: Every row would repeat an effect (`effect_would_repeat`).
        """
        options.setdefault("concurrency", self._default_concurrency)
        return create_batch(self.lifecycle, self.graphs, self.clock, graph, values, options)

    def run_many[In, Out](
        self, graph: Graph[In, Out], values: BatchInputs[In], **options: Unpack[BatchOptions]
    ) -> list[Run[Out]]:
        """Run every value, and return the runs in input order. The arguments and errors are those of `stream`."""
        return self.stream(graph, values, **options).collect()

    async def arun_many[In, Out](
        self, graph: Graph[In, Out], values: BatchInputs[In], **options: Unpack[BatchOptions]
    ) -> list[Run[Out]]:
        """The awaitable form of `run_many`, with the same arguments and errors."""
        batch = await asyncio.to_thread(lambda: self.stream(graph, values, **options))
        return await batch.acollect()

    def unfinished(self, *runs: RunRef, graph: str | None = None, **options: Unpack[ResumeOptions]) -> Batch[Any]:
        """Return a batch that resumes runs as you iterate over it: the streaming form of `resume`.

        Args:
            *runs: The runs or ids to resume. With none, every run that has not ended.
            graph: With no `runs`, only those of the graph with this name.
            **options: As for `resume`.

        Raises:
            NotFound: No run has one of the ids.
        """
        rows = [self.operations.runs.find_run(run) for run in runs]
        return self._create_resumed_batch(rows or None, graph, options)

    def _create_resumed_batch(self, rows: list[RunRow] | None, graph: str | None, options: ResumeOptions) -> Batch[Any]:
        options.setdefault("concurrency", self._default_concurrency)
        return create_resumed_batch(self.lifecycle, rows, graph, **options)

    @overload
    def resume(self, run: RunRef, **options: Unpack[ResumeOptions]) -> Run[Any]: ...
    @overload
    def resume(self, run: Graph[Any, Any] | None = None, **options: Unpack[ResumeOptions]) -> list[Run[Any]]: ...
    def resume(self, run: Any = None, **options: Unpack[ResumeOptions]) -> Any:
        """Continue runs that have not ended. No finished step runs again.

        Args:
            run: A run or its id, a graph for all of its unfinished runs, or None for those of the whole store.
            **options: `concurrency` is the number of runs at once. `budget` and `run_budget` replace the stored caps.
                `take_over` takes a run from an owner that is alive but frozen, which can then record nothing.

        Returns:
            The run if one was named, and otherwise a list.

        Raises:
            NotFound: No run has that id.
            Refused: The graph of the named run cannot be loaded (`graph_not_loadable`).
        """
        results = self._select_unfinished(run, options).collect()
        return results if run is None or isinstance(run, Graph) else results[0]

    @overload
    async def aresume(self, run: RunRef, **options: Unpack[ResumeOptions]) -> Run[Any]: ...
    @overload
    async def aresume(self, run: Graph[Any, Any] | None = None, **options: Unpack[ResumeOptions]) -> list[Run[Any]]: ...
    async def aresume(self, run: Any = None, **options: Unpack[ResumeOptions]) -> Any:
        """The awaitable form of `resume`, with the same arguments and errors."""
        results = await self._select_unfinished(run, options).acollect()
        return results if run is None or isinstance(run, Graph) else results[0]

    def _select_unfinished(self, run: Any, options: ResumeOptions) -> Batch[Any]:
        if isinstance(run, Graph):
            return self.unfinished(graph=self.graphs.compile_graph(run).name, **options)
        return self.unfinished(**options) if run is None else self.unfinished(run, **options)

    def requeue(
        self, ids: Sequence[object] | None = None, *, bulk: bool = False, **options: Unpack[ResumeOptions]
    ) -> Batch[Any]:
        """Queue the work of dead letters at once: the streaming form of `redrive`.

        Iterating over the batch executes that work, and so does a watching engine.

        Args:
            ids: Dead letters or their ids, or None for all that are open.
            bulk: Skip, and leave open, work that a reviewer rejected and dead letters that cannot be redriven. This is
                implied when `ids` is None.
            **options: As for `resume`.

        Raises:
            NotFound: No dead letter has one of the ids.
            Refused: One of the dead letters is closed or cannot be redriven.
        """
        rows = self.operations.dead_letters.queue_redrives(ids, is_bulk=bulk or ids is None)
        return self._create_resumed_batch(rows, None, options)

    def redrive(self, ids: Sequence[object] | object | None = None, **options: Unpack[ResumeOptions]) -> list[Run[Any]]:
        """Do the work of dead letters again, with new replies and new retries, and return its runs.

        Args:
            ids: A dead letter or its id, a list of those, or None for all that are open.
            **options: As for `resume`.

        Raises:
            NotFound: No dead letter has one of the ids.
            Refused: One of the dead letters is closed or cannot be redriven.
        """
        return self.requeue(normalize_ids(ids), **options).collect()

    async def aredrive(
        self, ids: Sequence[object] | object | None = None, **options: Unpack[ResumeOptions]
    ) -> list[Run[Any]]:
        """The awaitable form of `redrive`, with the same arguments and errors."""
        batch = await asyncio.to_thread(self.requeue, normalize_ids(ids), **options)
        return await batch.acollect()

    def fork(
        self,
        run: RunRef,
        at: str | None = None,
        *,
        replace: bool = False,
        repeat_effects: bool = False,
        start: bool = True,
    ) -> Run[Any]:
        """Create a run that copies the steps before `at`, and continues from there under the current code.

        Args:
            run: A run or its id.
            at: A node's name, for its first visit, or a step's `place`. None starts from the input.
            replace: Give the new run the id of `run`.
            repeat_effects: Allow the fork to repeat an effect that `run` or a related run has had.
            start: Execute the fork now. If False, it is only queued.

        Raises:
            NotFound: No run has that id, or the run has no step `at`.
            Refused: The fork would repeat an effect, or the run was pruned.
        """
        row = self.operations.runs.fork_run(run, at, replace=replace, repeat_effects=repeat_effects)
        reference = f"{row.graph}/{row.id}"
        return self.resume(reference) if start else self.get(reference)

    def watch(self) -> None:
        """Until the engine closes, execute each run that a decision, a deadline, a redrive or `submit` makes due.

        This method returns at once.
        """
        lifecycle, group = self.lifecycle, RunGroup()
        lifecycle.require_open()
        lifecycle.register_group(group)
        lifecycle.start_background_task(lambda: Scheduler(lifecycle.get_runtime(), group).watch())

    def subscribe(self, listener: Listener, *kinds: EventKind) -> Callable[[], None]:
        """Call a function for the events of this engine's runs, in whichever thread each event happens.

        Args:
            listener: Takes a `gw.Event`. An exception from it is logged, and does not affect the run.
            *kinds: The kinds of event to deliver. With none, every kind.

        Returns:
            A function that ends the subscription.

        Raises:
            UsageError: One of `kinds` does not exist (`unknown_event_kind`).
        """
        return self._services.events.subscribe(listener, kinds or EVENT_KINDS)

    def events[In, Out](self, graph: Graph[In, Out], value: In, id: str | None = None) -> Iterator[Event]:
        """Run one input as `run` does, with the same errors, and yield its events as they happen.

        The last event is `run_ended`, whose `data["result"]` is the run.

        Args:
            graph: The graph to run.
            value: The input.
            id: The run's id, as for `run`.
        """
        return iter(self._create_event_stream(graph, value, id))

    def aevents[In, Out](self, graph: Graph[In, Out], value: In, id: str | None = None) -> AsyncIterator[Event]:
        """The form of `events` for `async for`, with the same arguments and errors."""
        return aiter(self._create_event_stream(graph, value, id))

    def _create_event_stream(self, graph: Graph[Any, Any], value: Any, run_id: str | None) -> EventStream:
        self.lifecycle.require_open()
        execute = partial(self._execute_input, self.graphs.compile_graph(graph), value, run_id)
        return EventStream(self.lifecycle.event_loop, self.clock, execute)

    def get(self, run: RunRef) -> Run[Any]:
        """Return the current state of a stored run.

        Args:
            run: A run or its id. Use `graph/id` where two graphs share an id.

        Returns:
            The run. Its output is JSON-compatible data if the engine does not know the graph.

        Raises:
            NotFound: No run has that id.
            Refused: More than one graph has a run with that id.
        """
        return self.operations.runs.get_run(run)

    def runs(self, **filters: Unpack[RunFilters]) -> list[Run[Any]]:
        """Return the stored runs, newest first. Runs that another run has replaced are left out.

        Args:
            **filters: `graph`, `status` and `batch` select runs. `limit` is the maximum number to return.

        Raises:
            UsageError: `status` is not a run status.
        """
        return list(self.iter_runs(**filters))

    def iter_runs(self, **filters: Unpack[RunFilters]) -> Iterator[Run[Any]]:
        """Yield what `runs` returns, in constant memory.

        Args:
            **filters: As for `runs`.
        """
        return self.operations.runs.iter_runs(**filters)

    def counts(self, *, graph: str | None = None, batch: str | None = None) -> Counts:
        """Return the number of runs with each status, and the numbers of open reviews and dead letters.

        Args:
            graph: If given, count only the runs of the graph with this name.
            batch: If given, count only the runs of the batch with this id.
        """
        return self.operations.statistics.get_counts(graph=graph, batch=batch)

    def input(self, run: RunRef) -> Any:
        """Return a run's input as JSON-compatible data, or None if the run was pruned.

        Args:
            run: A run or its id.

        Raises:
            NotFound: No run has that id.
        """
        return self.operations.runs.get_input(run)

    def steps(self, run: RunRef) -> list[Step]:
        """Return a run's journal in order, including the steps of its branches and nested graphs.

        Args:
            run: A run or its id.

        Raises:
            NotFound: No run has that id.
        """
        return self.operations.runs.list_steps(run)

    def calls(self, run: RunRef) -> list[Call]:
        """Return a run's model calls in order, failed ones included.

        Args:
            run: A run or its id.

        Raises:
            NotFound: No run has that id.
        """
        return self.operations.runs.list_calls(run)

    def stats(self, *, graph: str | None = None, batch: str | None = None) -> Stats:
        """Return calls, tokens, cost, latency, rejections and errors, by node and by model.

        A step that a fork copied, or a reply that a run reused, is counted only in the run that executed it.

        Args:
            graph: If given, count only the runs of the graph with this name.
            batch: If given, count only the runs of the batch with this id.
        """
        return self.operations.statistics.get_stats(graph=graph, batch=batch)

    def cancel(self, run: RunRef) -> Run[Any]:
        """Cancel an unfinished run, in whichever process it executes. Its finished steps are kept.

        Args:
            run: A run or its id.

        Returns:
            The cancelled run.

        Raises:
            NotFound: No run has that id.
            Refused: The run is already done, stopped or failed.
        """
        return self.operations.runs.cancel_run(run)

    def prune(self, *, older_than: timedelta, graph: str | None = None) -> int:
        """Delete ended runs and reclaim their disk space. A run with an open dead letter is kept.

        Args:
            older_than: The minimum time since a run ended.
            graph: If given, prune only the runs of the graph with this name.

        Returns:
            The number of pruned runs.
        """
        return self.operations.runs.prune_runs(older_than, graph)

    def reviews(self, **filters: Unpack[ReviewFilters]) -> list[Review]:
        """Return reviews, oldest first.

        Args:
            **filters: `status`, `graph`, `run` and `node` select reviews. `status` defaults to `"open"`, and None
                matches any status. `limit` is the maximum number to return.

        Raises:
            UsageError: `status` is not a review status.
            NotFound: No run has the id `run`.
        """
        return list(self.iter_reviews(**filters))

    def iter_reviews(self, **filters: Unpack[ReviewFilters]) -> Iterator[Review]:
        """Yield what `reviews` returns, in constant memory.

        Args:
            **filters: As for `reviews`.
        """
        return self.operations.reviews.iter_reviews(**filters)

    def review(self, id: int | str) -> Review:
        """Return one review, whatever its status.

        Args:
            id: The review's id.

        Raises:
            NotFound: No review has that id.
        """
        return self.operations.reviews.get_review(id)

    def accept(
        self,
        review: Any,
        *,
        edit: Any = UNCHANGED,
        by: str | None = None,
        note: str | None = None,
        happened: bool = False,
    ) -> Review:
        """Accept a review. A watching engine, a worker or `resume` then continues its run.

        Accepting the review of an unconfirmed effect runs the effect again, unless `happened` is true.

        Args:
            review: A review or its id.
            edit: A corrected value, or a dict of the fields to change. With `happened`, the effect's result.
            by: The reviewer's name. Defaults to the login name.
            note: A note to store with the decision.
            happened: Whether the unconfirmed effect did take place.

        Returns:
            The decided review.

        Raises:
            NotFound: No review has that id.
            Refused: The review is already decided or has expired, or `edit` fails the value's contract.
            UsageError: `edit` or `happened` does not apply to this review, or the effect's result is missing.
        """
        return self.operations.reviews.decide_review(
            review, "happened" if happened else "accepted", reviewer=by, note=note, edit=edit
        )

    def reject(self, review: Any, reason: str | None = None, *, by: str | None = None) -> Review:
        """Reject a review. A watching engine, a worker or `resume` then continues its run.

        Args:
            review: A review or its id.
            reason: The reason to store with the decision.
            by: The reviewer's name. Defaults to the login name.

        Returns:
            The decided review.

        Raises:
            NotFound: No review has that id.
            Refused: The review is already decided or has expired.
        """
        return self.operations.reviews.decide_review(review, "rejected", reviewer=by, note=reason)

    def dead_letters(self, **filters: Unpack[DeadLetterFilters]) -> list[DeadLetter]:
        """Return dead letters, oldest first.

        Args:
            **filters: `status`, `graph`, `run`, `node` and `category` select dead letters. `status` defaults to
                `"open"`, and None matches any status. `reason` is text that the reason must contain, in any letter
                case. `limit` is the maximum number to return.

        Raises:
            UsageError: `status` or `category` is not one that a dead letter can have.
            NotFound: No run has the id `run`.
        """
        return list(self.iter_dead_letters(**filters))

    def iter_dead_letters(self, **filters: Unpack[DeadLetterFilters]) -> Iterator[DeadLetter]:
        """Yield what `dead_letters` returns, in constant memory.

        Args:
            **filters: As for `dead_letters`.
        """
        return self.operations.dead_letters.iter_dead_letters(**filters)

    def dead_letter(self, id: int | str) -> DeadLetter:
        """Return one dead letter, whatever its status.

        Args:
            id: The dead letter's id.

        Raises:
            NotFound: No dead letter has that id.
        """
        return self.operations.dead_letters.get_dead_letter(id)

    def dead_letter_groups(self, **filters: Unpack[DeadLetterFilters]) -> list[DeadLetterGroup]:
        """Return dead letters grouped by node and reason, largest group first.

        Args:
            **filters: As for `dead_letters`, except that `limit` is the maximum number of groups.
        """
        return self.operations.dead_letters.list_groups(**filters)

    def dismiss(self, ids: Sequence[object] | object) -> int:
        """Close dead letters without redriving them.

        Args:
            ids: A dead letter or its id, or a list or tuple of those.

        Returns:
            The number of dismissed dead letters.

        Raises:
            NotFound: No dead letter has one of the ids. Nothing is dismissed.
            Refused: One of the dead letters is not open. Nothing is dismissed.
        """
        return self.operations.dead_letters.dismiss_dead_letters(normalize_ids(ids) or [])

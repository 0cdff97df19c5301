"""`Operations`: the store-only services of one engine."""

from collections.abc import Callable

from gatewright.clock import Clock
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.operations.dead_letters import DeadLetterService
from gatewright.engine.operations.reviews import ReviewService
from gatewright.engine.operations.run_inputs import RunInputCache
from gatewright.engine.operations.runs import RunService
from gatewright.engine.operations.statistics import StatisticsService
from gatewright.store.database import Database


class Operations:
    """The services that `Engine`, the console and the command line use to read and update the store.

    Args:
        get_database: Returns the store. It is called for each operation, so it may open the store on first use.
        graphs: The graphs that the engine knows, and the loader of those that stored runs recorded.
        clock: The source of timestamps.
        on_cancel: Called with a run's key after its cancellation is committed, to stop this process's work on it.
    """

    def __init__(
        self,
        get_database: Callable[[], Database],
        graphs: GraphRegistry,
        clock: Clock,
        on_cancel: Callable[[int], None],
    ) -> None:
        input_cache = RunInputCache()
        self.runs = RunService(get_database, graphs, clock, on_cancel)
        self.reviews = ReviewService(get_database, graphs, clock, self.runs, input_cache)
        self.dead_letters = DeadLetterService(get_database, graphs, clock, self.runs, input_cache)
        self.statistics = StatisticsService(get_database, graphs, clock)

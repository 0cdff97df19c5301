"""An engine whose runs are executed by workers."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Unpack

from gatewright.distributed.connection import TemporalConnection
from gatewright.distributed.remote_executor import RemoteRunExecutor
from gatewright.engine.batch.batch import Batch
from gatewright.engine.batch.new_batch import BatchOptions
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.engine import Engine as LocalEngine
from gatewright.engine.execution.context import EngineServices
from gatewright.engine.runtime.executor import RunExecutor
from gatewright.graph.graph import Graph
from gatewright.store.distributed import dispatch
from gatewright.store.group_commit import GroupCommitter
lazy from gatewright.files.inputs import BatchInputs


class Engine(LocalEngine):
    """Has the methods of `gw.Engine`, but no node executes in this process.

    A batch has 1,000 runs with the workers at a time, unless `concurrency` is given.

    Args:
        *args: As for `gw.Engine`. The store must be PostgreSQL.
        temporal: Temporal's address as HOST:PORT. Defaults to that of Temporal's own settings, which always give the
            namespace, the API key and TLS.
        **options: As for `gw.Engine`.

    Raises:
        UsageError: The store is not PostgreSQL (`postgresql_required`), or Temporal cannot be used.
    """

    _default_concurrency = 1000
    _workers_choose_models = True

    def __init__(self, *args: Any, temporal: str | None = None, **options: Any) -> None:
        super().__init__(*args, **options)
        try:
            with ThreadPoolExecutor(1) as executor:  # The calling thread may have a running event loop.
                self._temporal = executor.submit(TemporalConnection, self.database, temporal).result()
        except BaseException:
            self.close()
            raise

    def _create_executor(
        self, services: EngineServices, graphs: GraphRegistry, committer: GroupCommitter
    ) -> RunExecutor:
        return RemoteRunExecutor(self._temporal, services, graphs, committer)

    def submit_many[In, Out](
        self, graph: Graph[In, Out], values: BatchInputs[In], **options: Unpack[BatchOptions]
    ) -> Batch[Out]:
        """Leave a whole batch to the workers, and return at once. The arguments and errors are those of `stream`.

        Returns:
            The batch. Iterate over it only if you need the results.
        """
        batch = self.stream(graph, values, **options)
        with self.database.transaction() as connection:
            dispatch.queue_batch(connection, batch.id or "")
        return batch

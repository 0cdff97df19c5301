"""A PostgreSQL store, a distributed engine and its workers, for one test."""

import secrets
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gatewright as gw
from gatewright import distributed
from tests.distributed import flows
from tests.helpers import wait_until

COMMAND = Path(sys.executable).with_name("gatewright")


class WorkerProcess(subprocess.Popen):
    """A `gatewright worker` process that writes its output to `log_path`."""

    def __init__(self, arguments):
        self.log_path = Path(f"worker-{secrets.token_hex(4)}.log").resolve()
        with self.log_path.open("w") as log:
            super().__init__([COMMAND, "worker", *arguments], stdout=log, stderr=log)

    def is_starting(self):
        return self.poll() is None and "Serving" not in self.log_path.read_text()

    def kill_and_check_log(self):
        self.kill()
        self.wait()
        log_text = self.log_path.read_text()
        print(log_text)
        assert "Traceback" not in log_text


class Cluster:
    """Registers its engine and its workers with `exit_stack`. The graphs' effects write to the table `saved`."""

    def __init__(self, db, address, exit_stack):
        self.db = db
        self.address = address
        self._exit_stack = exit_stack
        self.engine = exit_stack.enter_context(distributed.Engine(db, temporal=address))
        self.execute_sql("CREATE TABLE saved (value BIGINT, pid BIGINT)")
        flows.VISIT_LOG.touch()

    def execute_sql(self, statement):
        # `transaction` would wait for the store's lock, which a blocked `gw.Tx` effect holds.
        with self.engine.database.row_transaction() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def start_workers(self, worker_count, *graph_names, file=flows.__file__, concurrency=None):
        """Start `worker_count` worker processes, and return them once they are serving."""
        arguments = [*(f"{file}:{name}" for name in graph_names), "--db", self.db, "--temporal", self.address]
        if concurrency:
            arguments += ["--concurrency", str(concurrency)]
        workers = [WorkerProcess(arguments) for _ in range(worker_count)]
        for worker in workers:
            self._exit_stack.callback(worker.kill_and_check_log)
        wait_until(lambda: not any(worker.is_starting() for worker in workers), description="the workers to start")
        assert [worker.poll() for worker in workers] == [None] * worker_count
        return workers

    def start_worker_thread(self, *graphs, **options):
        """Start a worker in this process, which is much faster than starting a process. Return its own engine."""
        engine = self._exit_stack.enter_context(gw.Engine(self.db))
        worker = distributed.Worker(engine, graphs, temporal=self.address, **options)
        is_ready = threading.Event()
        future = self._exit_stack.enter_context(ThreadPoolExecutor(1)).submit(worker.run, is_ready.set)
        self._exit_stack.callback(future.result)
        self._exit_stack.callback(worker.drain)
        self._exit_stack.callback(flows.remove_holds)  # Draining waits for the steps that a failed test left blocked.
        wait_until(lambda: is_ready.is_set() or future.done(), description="the worker to start")
        assert is_ready.is_set()
        return engine

    def list_saved_values(self):
        return [value for (value,) in self.execute_sql("SELECT value FROM saved ORDER BY 1")]

    def list_saving_pids(self):
        return [pid for (pid,) in self.execute_sql("SELECT DISTINCT pid FROM saved")]

    def wait_for_status(self, run, status):
        wait_until(lambda: self.engine.get(run).status == status, description=f"the status {status}")
        return self.engine.get(run)

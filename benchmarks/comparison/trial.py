"""Measuring one trial in a new process, so that the imports, threads and garbage of one library affect no other."""

import json
import os
import sqlite3
import subprocess
import sys
import traceback
from contextlib import ExitStack, closing
from importlib import import_module
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from benchmarks.comparison.workloads import EXPECTED_RESULTS, WARM_UP_SIZES, TrialContext
from benchmarks.harness import REPOSITORY_ROOT, Sample
lazy from benchmarks.comparison.postgres import create_temporary_database

type DatabaseKind = Literal["sqlite", "postgres"]

_TRIAL_ENVIRONMENT = {
    "BURR_TELEMETRY_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYTHONDONTWRITEBYTECODE": "",  # Without cached bytecode, the startup workload would measure compilation.
}


class Trial(NamedTuple):
    module: str
    """The name of a module in `benchmarks.contenders`."""
    workload: str
    variant: str
    size: int
    is_async: bool = True
    database: DatabaseKind | None = None
    is_peer_synchronous: bool = True


def measure_in_subprocess(trial: Trial, server_url: str | None = None) -> Sample:
    """Return one sample of `trial`. A trial on PostgreSQL needs `server_url`."""
    with ExitStack() as exit_stack:
        directory = exit_stack.enter_context(TemporaryDirectory(prefix="gatewright-benchmark-"))
        command = [sys.executable, "-m", __name__, directory, json.dumps(trial)]
        if trial.database == "postgres":
            assert server_url is not None
            # Gatewright always runs with the default setting of the server.
            is_synchronous = trial.is_peer_synchronous or trial.module == "gatewright"
            database = create_temporary_database(server_url, synchronous_commit=is_synchronous)
            command.append(exit_stack.enter_context(database))
        environment = os.environ | _TRIAL_ENVIRONMENT
        process = subprocess.run(command, cwd=REPOSITORY_ROOT, env=environment, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{trial} failed:\n{process.stderr[-4000:]}")
    return Sample(*json.loads(process.stdout.splitlines()[-1]))


def measure_trial(trial: Trial, directory: Path, postgres_url: str | None = None) -> Sample:
    """Return one sample of `trial`, measured in this process. Raise `SystemExit` if a result is wrong."""
    context = TrialContext(
        directory,
        trial.size,
        is_async=trial.is_async,
        sqlite_path=directory / "store.db" if trial.database == "sqlite" else None,
        postgres_url=postgres_url,
        is_peer_synchronous=trial.is_peer_synchronous,
    )
    with context.exit_stack:
        prepare_workload = import_module(f"benchmarks.contenders.{trial.module}").WORKLOADS[trial.workload][
            trial.variant
        ]
        run_workload = prepare_workload(context)
        if trial.workload in WARM_UP_SIZES:
            run_workload(min(WARM_UP_SIZES[trial.workload], trial.size))
        results, sample = context.measure_call(lambda: run_workload(trial.size))
    for index, (actual, expected) in enumerate(zip_longest(results, EXPECTED_RESULTS[trial.workload](trial.size))):
        if actual != expected:
            raise SystemExit(f"Result {index} is {actual!r:.200}, expected {expected!r:.200}.")
    return sample._replace(store_bytes=_get_sqlite_size(context.sqlite_path)) if context.sqlite_path else sample


def _get_sqlite_size(path: Path) -> int:
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(query).fetchone()[0]


def main(directory: str, trial_json: str, postgres_url: str | None = None) -> None:
    # Some peers leave non-daemon threads that would block a normal exit.
    try:
        sample = measure_trial(Trial(*json.loads(trial_json)), Path(directory), postgres_url)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    print(json.dumps(sample), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])

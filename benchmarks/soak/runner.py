"""Running and killing the commands of the soak test."""

import os
import random
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.harness import GATEWRIGHT_EXECUTABLE, REPOSITORY_ROOT
from benchmarks.soak.provider import COST_PER_REPLY, PRICE_PER_MILLION_TOKENS, FaultyProvider
from tests.models.loopback import LoopbackServer

CONCURRENCY = 32
MAX_REDRIVES = 20
_RUN_ARGUMENTS = ["run", "benchmarks.soak.graph:graph", "tickets.csv", "-o", "results.csv"]


class SoakRunner:
    """Runs the phases of the test, and records the observations that `check_invariants` reads."""

    def __init__(self, directory: Path, server: LoopbackServer, provider: FaultyProvider, row_count: int) -> None:
        self.directory = directory
        self.server = server
        self.provider = provider
        self.row_count = row_count
        self.cost_cap = round(0.2 * row_count * COST_PER_REPLY, 4)
        self.costs_under_cap: list[float] = []
        """The total billed cost after each command that ran under the cap."""
        self.interrupted_calls: dict[int, set[int]] = {}
        """By the index of a killed process, the ids of the calls that it left unfinished."""
        self.status_counts_before_redrive: dict[str, int] = {}
        self.dead_letter_count = 0
        self.outage_failure_count = 0
        self.request_count_before_last_command = 0
        self._process_count = 0

    def run(self, kill_count: int, seed: int) -> None:
        prices = f"input_price = {PRICE_PER_MILLION_TOKENS}\noutput_price = {PRICE_PER_MILLION_TOKENS}\n"
        (self.directory / "gatewright.toml").write_text(f'[models.default]\nmodel = "{self.server.model}"\n{prices}')
        self._run_under_cap()
        # A row has two prompts. The last fifth has no kill, because a failed row gets no reply until its redrive.
        for answer_count in sorted(random.Random(seed).sample(range(int(1.6 * self.row_count)), kill_count)):
            self._run_and_kill(answer_count)
        self.provider.outage_threshold = len(self.provider.answered_prompts) + 0.1 * self.row_count
        self._run_command(*_RUN_ARGUMENTS, "--no-budget")
        self.outage_failure_count = len(self.provider.prompts_failed_by_outage)
        self.status_counts_before_redrive = dict(
            self.fetch_rows("SELECT status, count(*) FROM gw_runs GROUP BY status")
        )
        self.dead_letter_count = self._count_open_dead_letters()
        for _ in range(MAX_REDRIVES):
            if not self._count_open_dead_letters():
                break
            self._run_command("dead", "redrive", "--all")
        self.request_count_before_last_command = len(self.server.requests)
        self._run_command(*_RUN_ARGUMENTS, expected_exit_codes=(0,))

    def fetch_rows(self, query: str) -> list[Any]:
        uri = f"{(self.directory / 'store.db').as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            return connection.execute(query).fetchall()

    def fetch_unfinished_call_ids(self) -> set[int]:
        return {call_id for (call_id,) in self.fetch_rows("SELECT id FROM gw_calls WHERE ended IS NULL")}

    def _count_open_dead_letters(self) -> int:
        return self.fetch_rows("SELECT count(*) FROM gw_dead_letters WHERE status = 'open'")[0][0]

    def _run_under_cap(self) -> None:
        """Reach the cap, then run again with the rows reversed, and again with an added row and no cap option."""
        cap_options = ("--max-cost", str(self.cost_cap))
        for indexes, options in [
            (range(self.row_count - 1), cap_options),
            (range(self.row_count - 1)[::-1], cap_options),
            (range(self.row_count), ()),
        ]:
            (self.directory / "tickets.csv").write_text("index\n" + "".join(f"{index}\n" for index in indexes))
            self._run_command(*_RUN_ARGUMENTS, *options, expected_exit_codes=(1,))
            self.costs_under_cap.append(self.provider.billed_cost)

    def _run_and_kill(self, answer_count: int) -> None:
        """Run the batch, and kill it once the provider has answered `answer_count` prompts and at least one new one."""
        answered_prompts = self.provider.answered_prompts
        answer_count = max(answer_count, len(answered_prompts) + 1)
        process = self._start_command(*_RUN_ARGUMENTS, "--no-budget")
        try:
            while len(answered_prompts) < answer_count and process.poll() is None:
                time.sleep(0.005)
        finally:
            process.kill()
        if process.wait() != -signal.SIGKILL:
            raise SystemExit(f"The batch ended before it could be killed:\n{self._read_log_tail()}")
        call_ids = self.fetch_unfinished_call_ids().difference(*self.interrupted_calls.values())
        self.interrupted_calls[self._process_count] = call_ids
        print(f"Kill {len(self.interrupted_calls)} after {len(answered_prompts):,} answers", flush=True)

    def _run_command(self, *arguments: str, expected_exit_codes: tuple[int, ...] = (0, 1)) -> None:
        if (exit_code := self._start_command(*arguments).wait()) not in expected_exit_codes:
            raise SystemExit(f"gatewright {' '.join(arguments)} exited with code {exit_code}:\n{self._read_log_tail()}")

    def _start_command(self, *arguments: str) -> subprocess.Popen[bytes]:
        self._process_count += 1
        environment = os.environ | self.server.env
        environment |= {"PYTHONPATH": str(REPOSITORY_ROOT), "OPENAI_API_KEY": f"process-{self._process_count}"}
        options = ["--db", "store.db", "--model", self.server.model, "--concurrency", str(CONCURRENCY)]
        command = [GATEWRIGHT_EXECUTABLE, *arguments, *options]
        with open(self.directory / "output.log", "w") as log:
            return subprocess.Popen(command, cwd=self.directory, env=environment, stdout=log, stderr=log)

    def _read_log_tail(self) -> str:
        return (self.directory / "output.log").read_text()[-3000:]

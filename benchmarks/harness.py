"""Running commands in a working directory, and measuring the time of a call."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from resource import struct_rusage
from tempfile import TemporaryFile
from typing import Any, NamedTuple

REPOSITORY_ROOT = Path(__file__).parent.parent
GATEWRIGHT_EXECUTABLE = str(Path(sys.executable).with_name("gatewright"))
_MAX_RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


class Sample(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    store_bytes: int = 0
    peak_memory_bytes: int = 0
    """The largest resident set size of the commands that the call ran."""


@dataclass
class Workspace:
    """The working directory and the input size of one measurement."""

    directory: Path
    size: int
    _command_usages: list[struct_rusage] = field(default_factory=list, init=False)

    def run_command(self, *arguments: object, env: dict[str, str] | None = None) -> str:
        """Run a command in `directory` and return its output. Raise `RuntimeError` if its exit code is not 0."""
        command = list(map(str, arguments))
        environment = os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)} | (env or {})
        with TemporaryFile("w+") as log:
            process = subprocess.Popen(command, cwd=self.directory, env=environment, stdout=log, stderr=log)
            _, wait_status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(wait_status)
            log.seek(0)
            output = log.read()
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} exited with code {process.returncode}:\n{output[-2000:]}")
        self._command_usages.append(usage)
        return output

    def measure_call(self, function: Callable[[], Any]) -> tuple[Any, Sample]:
        """Return the result and the duration of `function`. If it runs commands, their CPU time is reported."""
        self._command_usages.clear()
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        result = function()
        wall_seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
        if not self._command_usages:
            return result, Sample(wall_seconds, cpu_seconds)
        cpu_seconds = sum(usage.ru_utime + usage.ru_stime for usage in self._command_usages)
        peak_memory_bytes = max(usage.ru_maxrss for usage in self._command_usages) * _MAX_RSS_UNIT_BYTES
        return result, Sample(wall_seconds, cpu_seconds, peak_memory_bytes=peak_memory_bytes)

"""Execution of a command whose entire process tree is killed if the caller is cancelled."""

import asyncio
import os
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile


async def run_command(
    command: Sequence[str], *, input_text: str = "", directory: Path, environment: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    """Run `command` in `directory` with `input_text` on its standard input, and capture its output."""
    # The streams are files, because a descendant that outlives the command would hold a pipe open.
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(input_text.encode(errors="replace"))
        stdin.seek(0)
        process = await asyncio.create_subprocess_exec(
            *command, stdin=stdin, stdout=stdout, stderr=stderr, cwd=directory, env=environment, start_new_session=True
        )
        try:
            exit_status = await process.wait()
        except asyncio.CancelledError:
            _kill_process_tree(process.pid)
            await process.wait()
            raise
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(
            command, exit_status, stdout.read().decode(errors="replace"), stderr.read().decode(errors="replace")
        )


def _kill_process_tree(root_pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(root_pid)], capture_output=True, check=False)
        return
    # The CLI's shells run in their own sessions, so killing its process group would miss them.
    # SIGSTOP prevents it from starting more shells while the tree is being listed.
    with suppress(OSError):
        os.killpg(root_pid, signal.SIGSTOP)
    children_by_pid = _read_process_table()
    pids = [root_pid]
    for parent_pid in pids:
        pids.extend(children_by_pid[parent_pid])
    for pid in pids:
        for send_signal in (os.killpg, os.kill):
            with suppress(OSError):
                send_signal(pid, signal.SIGKILL)


def _read_process_table() -> defaultdict[int, list[int]]:
    """Return the ids of each process's children."""
    children_by_pid = defaultdict[int, list[int]](list)
    if sys.platform == "linux":  # Minimal containers have no ps command.
        for stat_file in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError, IndexError):
                parent_pid = int(stat_file.read_bytes().rpartition(b")")[2].split()[1])
                children_by_pid[parent_pid].append(int(stat_file.parent.name))
    else:
        with suppress(OSError):
            for line in subprocess.run(["ps", "-Ao", "pid=,ppid="], capture_output=True).stdout.splitlines():
                pid, parent_pid = map(int, line.split())
                children_by_pid[parent_pid].append(pid)
    return children_by_pid

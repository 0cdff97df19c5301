"""Calls the command line in the test's own process."""

import io
import json
import shlex
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from gatewright.cli import main


class CommandResult(NamedTuple):
    """A command's exit status, standard output and standard error."""

    status: int
    out: str
    err: str

    @property
    def lines(self):
        """Standard output, parsed as JSON Lines."""
        return [json.loads(line) for line in self.out.splitlines()]


def run_cli(command, *arguments):
    """Run `gatewright`. `command` is split as a shell splits it, and each of `arguments` is passed as one argument."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        exit_status = main([*shlex.split(command), *map(str, arguments)])
    return CommandResult(exit_status, stdout.getvalue(), stderr.getvalue())

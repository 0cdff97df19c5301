"""Runs the installed command on a pseudo-terminal, and emulates that terminal's screen."""

import io
import os
import sys
from pathlib import Path

import pexpect
import pyte

COMMAND = str(Path(sys.executable).with_name("gatewright"))
_ROW_COUNT = 200
_UNSET_VARIABLES = ("COLUMNS", "LINES", "NO_COLOR", "EDITOR", "VISUAL")


class Terminal(pexpect.spawn):
    def __init__(self, *arguments, columns=80):
        environment = {name: value for name, value in os.environ.items() if name not in _UNSET_VARIABLES}
        super().__init__(
            COMMAND,
            list(arguments),
            env=environment | {"TERM": "xterm-256color"},
            dimensions=(_ROW_COUNT, columns),
            timeout=120,
            encoding="utf-8",
        )
        self.delaybeforesend = None
        self.logfile_read = io.StringIO()
        self._column_count = columns

    def wait_for_exit(self):
        """Read the remaining output, and return the exit status."""
        self.expect(pexpect.EOF)
        return self.wait()

    def render_screen(self):
        """Return the text that a terminal shows after the output that has been read so far."""
        screen = pyte.Screen(self._column_count, _ROW_COUNT)
        pyte.Stream(screen).feed(self.logfile_read.getvalue())
        return "\n".join(line.rstrip() for line in screen.display).rstrip()

"""A status line with a spinner that stays at the bottom of the terminal while other output scrolls above it."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from gatewright.cli.rendering.output import get_console, use_live_console

_REFRESHES_PER_SECOND = 8


class _LineRedirector:
    """A stream that prints each complete line above the live display.

    An incomplete line, such as another library's progress bar, stays in `partial_line`, which the display shows.
    """

    def __init__(self, console: Console, stream: TextIO) -> None:
        self.partial_line = ""
        self._console = console
        self._stream = stream
        self._lock = threading.RLock()

    def write(self, text: str) -> int:
        with self._lock:
            *lines, remainder = (self.partial_line + text).replace("\r\n", "\n").split("\n")
            self.partial_line = _apply_carriage_returns(remainder)
        for line in lines:
            self._console.print(Text.from_ansi(_apply_carriage_returns(line)), soft_wrap=True)
        return len(text)

    def complete_line(self) -> None:
        if self.partial_line.strip():
            self.write("\n")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _apply_carriage_returns(line: str) -> str:
    return line.rpartition("\r")[2]


@contextmanager
def show_live_status(render_status: Callable[[], RenderableType]) -> Iterator[bool]:
    """Keep redrawing the result of `render_status`. Yield False, and show nothing, if standard error is no terminal."""
    console = get_console(stderr=True)
    if not (sys.stderr.isatty() and console.is_interactive):
        yield False
        return
    redirector = _LineRedirector(console, sys.stderr)
    spinner = Spinner("dots", style="cyan")

    def render_display() -> RenderableType:
        status_line = Table.grid(padding=(0, 1))
        status_line.add_row(spinner, render_status())
        if redirector.partial_line.strip():
            return Group(status_line, Text.from_ansi(redirector.partial_line, no_wrap=True))
        return status_line

    live = Live(
        console=console,
        get_renderable=render_display,
        refresh_per_second=_REFRESHES_PER_SECOND,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    with ExitStack() as stack:
        stack.callback(redirector.complete_line)
        stack.enter_context(live)
        stack.enter_context(use_live_console(console))
        stack.enter_context(redirect_stderr(redirector))
        if sys.stdout.isatty():
            stack.enter_context(redirect_stdout(redirector))
        yield True

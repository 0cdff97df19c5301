"""Prints results to standard output, and notes, warnings and errors to standard error.

Text is never interpreted as markup, and its control characters are escaped.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any, TextIO

from rich.console import Console, RenderableType
from rich.text import Text

from gatewright._text import dump_json, escape_for_terminal

_UNWRAPPED_WIDTH = 100_000
_COMMAND_PATTERN = re.compile(r"`((?:gatewright|pytest|cd)\b[^`\n]*)`")
_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2

_json_stream: TextIO | None = None
"""The real standard output, inside `reserve_stdout_for_json`."""
_live_console: Console | None = None
"""The console that has a live display, inside `use_live_console`."""


class _PipeAwareConsole(Console):
    """Raises on a broken pipe, so that `main` sets the exit status. Rich's own console exits the process."""

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def get_console(*, stderr: bool = False) -> Console:
    """Return a console for the current stream. It wraps lines only on a terminal, so piped output can be searched."""
    stream = sys.stderr if stderr else sys.stdout
    if _live_console and stream.isatty():
        return _live_console
    width = None if stream.isatty() else _UNWRAPPED_WIDTH
    return _PipeAwareConsole(file=stream, width=width, markup=False, highlight=False, emoji=False)


@contextmanager
def use_live_console(console: Console) -> Iterator[None]:
    """Send all terminal output through `console`, so that it appears above that console's live display."""
    global _live_console
    previous_console, _live_console = _live_console, console
    try:
        yield
    finally:
        _live_console = previous_console


@contextmanager
def reserve_stdout_for_json() -> Iterator[None]:
    """Redirect everything except `print_json` to standard error, including what a user's node prints."""
    global _json_stream
    with ExitStack() as stack:
        _json_stream = sys.stdout
        if sys.stdout is sys.__stdout__:
            # A subprocess that a node starts writes to the file descriptor, so that is redirected too.
            _json_stream = stack.enter_context(open(os.dup(_STDOUT_DESCRIPTOR), "w", encoding="ascii"))
            stack.callback(os.dup2, _json_stream.fileno(), _STDOUT_DESCRIPTOR)
            os.dup2(_STDERR_DESCRIPTOR, _STDOUT_DESCRIPTOR)
        stack.enter_context(redirect_stdout(sys.stderr))
        try:
            yield
        finally:
            _json_stream = None


def make_text(value: object, style: str = "") -> Text:
    """Return `value` as a `Text` with control characters escaped. A `Text` is returned unchanged."""
    return value if isinstance(value, Text) else Text(escape_for_terminal(str(value)), style)


def print_json(record: Mapping[str, Any]) -> None:
    """Print `record` to standard output as one line of ASCII JSON."""
    stream = _json_stream or sys.stdout
    line = dump_json(record, ascii_only=True)
    if _live_console and stream.isatty():
        _live_console.out(line)
    else:
        stream.write(line + "\n")
        stream.flush()


def print_result(*parts: object, style: str = "") -> None:
    """Print `parts` to standard output as one line. Use `make_text` to style a part."""
    get_console().print(Text.assemble(*map(make_text, parts), style=style))


def print_code(code: str, style: str = "") -> None:
    """Print `code` to standard output without wrapping it, so that it can be copied."""
    get_console().print(make_text(code, style), soft_wrap=True)


def print_renderable(renderable: RenderableType) -> None:
    """Print `renderable` to standard output without trailing spaces."""
    console = get_console()
    lines = [
        Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        for segments in console.render_lines(renderable, pad=False)
    ]
    for line in lines:
        line.rstrip()
    if lines:
        console.print(Text("\n").join(lines), soft_wrap=True)


def print_note(*parts: object, style: str = "") -> None:
    """Print `parts` to standard error. A command in backticks is highlighted and not wrapped, so it can be copied."""
    line = Text.assemble(*map(make_text, parts), style=style)
    console = get_console(stderr=True)
    command_matches = list(_COMMAND_PATTERN.finditer(line.plain))
    if console.color_system and not console.no_color:
        for match in reversed(command_matches):
            line = line[: match.start()] + Text(match[1], "bold cyan") + line[match.end() :]
    console.print(line, soft_wrap=bool(command_matches))


def print_warning(message: str) -> None:
    print_note(Text("Warning: ", "bold yellow"), message)


def print_error(message: str) -> None:
    print_note(Text("Error: ", "bold red"), message)

"""The file and line at which user code declares a node or an edge."""

import inspect
import os
from pathlib import Path
from types import FrameType
from typing import NamedTuple

_PACKAGE_PREFIX = f"{Path(__file__).parent}{os.sep}"


class SourceLocation(NamedTuple):
    """A position in a source file.

    Attributes:
        file: The path of the file.
        line: The line number, from 1.
    """

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def get_caller_frame() -> FrameType:
    """Return the innermost stack frame whose code is outside `gatewright.graph`."""
    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_PREFIX):
        frame = frame.f_back
    return frame


def get_caller_location() -> SourceLocation:
    """Return the location of the innermost call from outside `gatewright.graph`."""
    frame = get_caller_frame()
    return SourceLocation(frame.f_code.co_filename, frame.f_lineno)

"""The `gatewright` command. It parses arguments, calls the library and renders the results.

`app.py` lists the commands, `commands/` implements them, and `rendering/` prints their output.
"""

from gatewright.cli.app import main

__all__ = ["main"]

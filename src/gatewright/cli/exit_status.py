"""The exit statuses of the commands."""

from collections.abc import Iterable

SUCCESS = 0
FAILURE = 1
"""A run did not succeed, a row is invalid, or an action was refused."""
USAGE_ERROR = 2
"""An argument, a file, the store or the graph is invalid."""
SIGNAL_OFFSET = 128
"""A command that a signal stops exits with this offset plus the signal's number."""
INTERRUPTED = 130
BROKEN_PIPE = 141

SUCCESSFUL_RUN_STATUSES = frozenset({"done", "stopped", "waiting"})


def compute_exit_status(run_statuses: Iterable[str]) -> int:
    """Return `SUCCESS` if every run is done, stopped or waiting, and otherwise `FAILURE`."""
    return SUCCESS if SUCCESSFUL_RUN_STATUSES.issuperset(run_statuses) else FAILURE

"""Detects a standard output or error that nobody can read any more: a closed pipe, or a terminal that has hung up."""

import errno
import os
import select


def get_disconnected_descriptors() -> list[int]:
    """Return those of the descriptors 1 and 2 that have lost their reader."""
    if not hasattr(select, "poll"):
        return []
    poller = select.poll()
    for descriptor in (1, 2):
        poller.register(descriptor, select.POLLOUT)
    return [descriptor for descriptor, events in poller.poll(0) if events & (select.POLLERR | select.POLLHUP)]


def is_disconnected_output_error(error: BaseException) -> bool:
    is_write_error = isinstance(error, OSError) and error.errno in (errno.EPIPE, errno.EIO)
    return is_write_error and bool(get_disconnected_descriptors())


def discard_output(descriptors: list[int]) -> None:
    """Redirect `descriptors` to the null device, so that later writes to them succeed."""
    with open(os.devnull, "wb") as null_device:
        for descriptor in descriptors:
            os.dup2(null_device.fileno(), descriptor)

"""Permissions of the files that hold a store's inputs, prompts and replies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def create_owner_only(path: Path) -> Iterator[None]:
    """Create `path` with mode 0600, like the store, for the block to write. An existing file keeps its mode.

    If the block raises, a file that was created here is deleted.
    """
    real_path, is_created = path.resolve(), False
    with suppress(OSError):  # The file exists, or the block will fail with the same error when it writes.
        real_path.touch(0o600, exist_ok=False)
        is_created = True
    try:
        yield
    except BaseException:
        if is_created:
            real_path.unlink(missing_ok=True)
        raise

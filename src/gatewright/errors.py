"""The errors that Gatewright raises on purpose. Each has a stable `code`, a cause and a fix."""

import sys


class GatewrightError(Exception):
    """The base class of Gatewright's errors. The command line shows these without a traceback.

    `str(error)` is `message` followed by `hint`. Branch on `code`: the wording may change between releases.

    Args:
        message: The cause, with the parameter and the value at fault.
        code: A stable identifier of the cause, such as `"run_not_found"`. Defaults to the code of the class.
        hint: The fix, in terms of the Python API.
    """

    code = "error"

    def __init__(self, message: str = "", *, code: str | None = None, hint: str | None = None) -> None:
        super().__init__(f"{message} {hint}" if hint else message)
        self.message = message
        self.hint = hint
        if code is not None:
            self.code = code


class UsageError(GatewrightError):
    """An argument, a setting or a file is invalid. Nothing was changed."""

    code = "invalid_argument"


class Refused(GatewrightError):
    """The operation is valid, but not in the current state of the run, review or dead letter. Nothing was changed."""

    code = "invalid_state"


class NotFound(Refused):
    """No run, review, dead letter or other stored object has the requested id."""

    code = "not_found"


class StoreError(GatewrightError):
    """The store cannot be read or written. Committed data is intact."""

    code = "store_error"


def get_install_hint(extra: str) -> str:
    """Return the command that installs the optional dependencies named `extra`."""
    # The running interpreter already has Gatewright, so pip fetches only the packages of the extra.
    return f'Install it with: {sys.executable} -m pip install "gatewright[{extra}]"'

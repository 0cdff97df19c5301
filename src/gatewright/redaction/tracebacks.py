"""Redaction of log records and of the tracebacks of uncaught exceptions."""

import logging
import sys
import threading
import traceback
from types import TracebackType

from gatewright.redaction.text import redact_secrets


def redact_log_record(record: logging.LogRecord) -> bool:
    """Redact the message and the traceback of a log record. Use this function as a logging filter.

    Args:
        record: The record, which is modified in place.

    Returns:
        Always True, so that no record is dropped.
    """
    try:
        message = record.getMessage()
    except TypeError, ValueError, KeyError:  # The handler reports invalid format arguments itself.
        return True
    if (redacted_message := redact_secrets(message)) != message:
        record.msg, record.args = redacted_message, ()
    if record.exc_info:
        traceback_text = logging.Formatter().formatException(record.exc_info)
        if (redacted_traceback := redact_secrets(traceback_text)) != traceback_text:
            # A handler that is given the exception would format it again.
            record.exc_info, record.exc_text = None, redacted_traceback
    return True


def redact_process_errors() -> None:
    """Install hooks that redact uncaught exceptions, and log records that have no handler.

    Call it only in a process that Gatewright owns.
    """
    sys.excepthook = _print_traceback
    threading.excepthook = lambda hook: _print_traceback(hook.exc_type, hook.exc_value, hook.exc_traceback)
    if logging.lastResort:
        logging.lastResort.addFilter(redact_log_record)


def _print_traceback(
    error_type: type[BaseException], error: BaseException | None, error_traceback: TracebackType | None
) -> None:
    if error_type is SystemExit:  # A thread raises SystemExit to exit normally.
        return
    sys.stderr.write(redact_secrets("".join(traceback.format_exception(error_type, error, error_traceback))))

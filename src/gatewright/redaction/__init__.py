"""Removal of secrets from error text before it is stored, logged or shown."""

import logging

from gatewright.redaction.text import redact_environment_secrets, redact_secrets
from gatewright.redaction.tracebacks import redact_log_record, redact_process_errors

__all__ = ["redact_environment_secrets", "redact_log_record", "redact_process_errors", "redact_secrets"]

# Every module logs through this one logger, so no call site can omit the filter.
logging.getLogger("gatewright").addFilter(redact_log_record)

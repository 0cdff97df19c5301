"""The same graphs on many machines: Temporal distributes the runs, and PostgreSQL holds the store."""

from gatewright.errors import UsageError, get_install_hint

try:
    from gatewright.distributed.engine import Engine
    from gatewright.distributed.worker import Worker
except ModuleNotFoundError as error:
    raise UsageError(
        f"Workers need {error.name}.", code="missing_extra", hint=get_install_hint("distributed")
    ) from None

__all__ = ["Engine", "Worker"]

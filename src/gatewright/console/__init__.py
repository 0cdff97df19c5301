"""The web console and the HTTP API, as one ASGI app."""

from importlib import import_module

from gatewright.engine.operations.paging import QueryLimits
from gatewright.errors import UsageError, get_install_hint

try:
    from gatewright.console.app import create_app

    # Only `console.server` needs uvicorn. Importing it here gives its absence the same hint.
    import_module("uvicorn")
except ModuleNotFoundError as error:
    raise UsageError(
        f"The console needs the package {error.name}.", code="missing_extra", hint=get_install_hint("console")
    ) from None

__all__ = ["QueryLimits", "create_app"]

"""Parses a PostgreSQL URL without exposing its password."""

import re
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from gatewright.errors import UsageError


def parse_url(url: str) -> dict[str, Any]:
    """Return the libpq connection parameters in `url`.

    Raises:
        UsageError: `url` is malformed. Unlike libpq's errors, the message does not quote it.
    """
    address = url.partition("://")[2]
    with suppress(psycopg.Error, UnicodeError):
        # libpq would read part of a password that contains `@` or `/` as the host or the port, which messages show.
        if "@" not in address or re.fullmatch(r"[^@/?]*@[^@]*", address):
            parameters = conninfo_to_dict(f"postgresql://{address}")
            if re.fullmatch(r"[\d,]*", str(parameters.get("port", ""))):
                return parameters
    raise UsageError(
        "The store's URL is malformed.",
        code="invalid_store_url",
        hint="Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ / ? % or space in a part "
        "percent-encoded (%40 %2F %3F %25 %20), or set the password in PGPASSWORD.",
    )


def format_url(parameters: dict[str, Any]) -> str:
    """Return a URL with only the user, host, port and database of `parameters`."""
    user = f"{parameters['user']}@" if "user" in parameters else ""
    port = f":{parameters['port']}" if "port" in parameters else ""
    return f"postgresql://{user}{parameters.get('host', '')}{port}/{parameters.get('dbname', '')}"

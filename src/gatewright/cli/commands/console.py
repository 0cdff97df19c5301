"""`gatewright console`: serves the web console and the HTTP API."""

import os
import secrets
from typing import Annotated

from cyclopts import Parameter, validators

from gatewright.cli.engine_factory import open_engine
from gatewright.cli.options import DbOption, ModelOption
from gatewright.cli.rendering.output import print_note, print_result, print_warning
from gatewright.cli.targets import load_graph

_TOKEN_VARIABLE = "GATEWRIGHT_CONSOLE_TOKEN"
_TOKEN_BYTES = 24
_WILDCARD_HOSTS = ("0.0.0.0", "::")


def serve_console(
    *targets: Annotated[str, Parameter(help="The graphs for which the HTTP API may start runs.")],
    port: Annotated[
        int,
        Parameter(
            help="The port to listen on, or 0 for any free port.",
            show_default=True,
            validator=validators.Number(gte=0, lte=65535),
        ),
    ] = 8470,
    host: Annotated[str, Parameter(help="The address to listen on.", show_default=True)] = "127.0.0.1",
    allowed_hosts: Annotated[
        list[str] | None,
        Parameter(
            name="--allow-host", json_list=False, metavar="NAME", help="Another host name that requests may use."
        ),
    ] = None,
    db: DbOption = None,
    model_specs: ModelOption = None,
) -> None:
    """Serve the web console and the HTTP API, and print a link that contains the token.

    The token is generated at each start, unless GATEWRIGHT_CONSOLE_TOKEN is set.
    """
    # Imported here so that `--help` works without the extra, and a missing extra is reported before a store is created.
    from gatewright.console import create_app
    from gatewright.console.security import LOOPBACK_HOSTS
    from gatewright.console.server import create_listener, serve_app

    graphs = [load_graph(target) for target in targets]
    configured_token = os.environ.get(_TOKEN_VARIABLE)
    token = configured_token or secrets.token_urlsafe(_TOKEN_BYTES)
    with open_engine(db, model_specs, create=bool(graphs)) as engine, create_listener(host, port) as listener:
        app = create_app(engine, token=token, graphs=graphs, hosts=[host, *(allowed_hosts or ())])
        url = _build_url(host, listener.getsockname()[1])
        if host not in LOOPBACK_HOSTS:
            print_warning("Other machines can reach this address, and HTTP is not encrypted. Use a TLS proxy.")
        if configured_token:
            # A token that outlives the process is a long-lived secret, so it must stay out of logs.
            print_result(url)
            print_note(f"Sign in with the token in {_TOKEN_VARIABLE}. Press Ctrl-C to stop.")
        else:
            print_result(f"{url}?token={token}")
            print_note("Open that link. Press Ctrl-C to stop.")
        serve_app(app, listener)


def _build_url(host: str, port: int) -> str:
    if host in _WILDCARD_HOSTS:
        host = "localhost"
    elif ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}/"

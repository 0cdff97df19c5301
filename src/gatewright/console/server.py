"""Serves the app with uvicorn, for `gatewright console`."""

import logging
import signal
import socket

import uvicorn
from fastapi import FastAPI

from gatewright.errors import Refused
from gatewright.redaction import redact_log_record


def create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Refused(
            f"Cannot listen on {host}:{port}: {error.strerror}.",
            code="listen_failed",
            hint="Pass another port, or 0 for any free port.",
        ) from None
    # asyncio sets this only on sockets that it creates. Without it, a response waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(app: FastAPI) -> uvicorn.Server:
    # The access log is off because it would record the token in the sign-in link.
    config = uvicorn.Config(app, log_level="warning", access_log=False, ws="none")
    logging.getLogger("uvicorn.error").addFilter(redact_log_record)
    server = uvicorn.Server(config)
    app.state.is_stopping = lambda: server.should_exit
    return server


def serve_app(app: FastAPI, listener: socket.socket) -> None:
    """Serve until Ctrl-C or SIGTERM. The caller can then close its engine, which records the replies in flight."""
    server = create_server(app)
    # After it stops, uvicorn raises the signal again, and the default handler would terminate the process at once.
    previous_handler = signal.signal(signal.SIGTERM, server.handle_exit)
    try:
        server.run([listener])
    finally:
        signal.signal(signal.SIGTERM, previous_handler)

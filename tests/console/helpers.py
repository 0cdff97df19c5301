"""A loopback server for the console, and its HTTP client."""

import threading
from contextlib import contextmanager

import httpx2

from gatewright.console.server import create_listener, create_server
from tests.helpers import wait_until

TOKEN = "a-token-for-these-tests"
AUTH_HEADERS = {"authorization": f"Bearer {TOKEN}"}


@contextmanager
def run_server(app):
    """Serve `app` on a free loopback port, and yield its base URL."""
    with create_listener("127.0.0.1", 0) as listener:
        server = create_server(app)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            wait_until(lambda: server.started, description="the server to start")
            server.should_exit = True
            thread.join()


def create_client(base_url, **options):
    return httpx2.Client(base_url=base_url, timeout=60, trust_env=False, verify=False, **options)


def wait_for_status(engine, run_id, expected_status):
    wait_until(lambda: engine.get(run_id).status == expected_status, description=f"{run_id} to be {expected_status}")

"""`ServerProcess`: the parent's handle on the child process that `server` implements."""

import asyncio
import json
import os
import subprocess
import sys
import weakref
from dataclasses import asdict
from typing import Any

lazy import aiohttp

from gatewright.models.protocol import ModelError
from gatewright.models.providers.local.server import ServerConfig, main

_CHILD_PROGRAM = f"from {main.__module__} import main; main()"


class ServerProcess:
    """A child process that downloads, converts and serves a model. None of these can be interrupted in a thread.

    Attributes:
        stop: Kills the child. It is also called when this object is garbage collected, and at exit.
    """

    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._url = self._api_key = ""
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD_PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Only the parent receives Ctrl-C.
        )
        self.stop = weakref.finalize(self, _kill_child, self._child, os.getpid())

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    async def wait_until_ready(self) -> None:
        """Send the configuration to the child and wait until it listens, or raise a `blocked` error."""
        assert self._child.stdin is not None
        assert self._child.stdout is not None
        self._child.stdin.write(json.dumps(asdict(self._config)).encode() + b"\n")
        self._child.stdin.flush()
        line = await asyncio.to_thread(self._child.stdout.readline)
        error_prefix = f"The model {self._config.model_name} cannot start."
        if not line:
            raise ModelError(
                "blocked",
                f"{error_prefix} Its process exited with status {self._child.wait()}.",
                code="server_exited",
                hint="Check the free memory, or use a smaller model.",
            )
        result = json.loads(line)
        if "error" in result:
            raise ModelError("blocked", f"{error_prefix} {result['error']}", code=result["code"], hint=result["hint"])
        self._url, self._api_key = result["url"], result["api_key"]

    async def send_request(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """POST `body` to `path`, or GET `path` if `body` is None, and return the JSON response.

        Cancellation closes the connection, which makes llama.cpp abort the request.
        """
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
                session.request(
                    "GET" if body is None else "POST",
                    self._url + path,
                    json=body,
                    headers={"Authorization": f"Bearer {self._api_key}"},
                ) as response,
            ):
                result = await response.json()
        except aiohttp.ClientError as error:
            self.stop()
            raise ModelError(
                "transient",
                f"The process of {self._config.model_name} exited.",
                code="server_exited",
                hint="If this happens again, check the free memory.",
            ) from error
        if "error" in result:
            message = f"{self._config.model_name} rejected the request: {result['error']['message']}"
            raise ModelError("invalid_request", message)
        return result


def _kill_child(child: subprocess.Popen[bytes], parent_pid: int) -> None:
    if os.getpid() == parent_pid:  # A forked process that exits must not kill its parent's server.
        with child:
            child.kill()

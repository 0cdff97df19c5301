"""Building the calls that the cases yield: library calls, commands and console requests."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from starlette.testclient import TestClient

import gatewright as gw
from benchmarks.harness import GATEWRIGHT_EXECUTABLE, Workspace
from gatewright.console import create_app

type NamedCalls = Iterator[tuple[str, Callable[[], Any]]]

_CONSOLE_TOKEN = "a-token-for-the-benchmark"


@dataclass(frozen=True)
class RepeatableCall:
    """A call that does the same work each time, so that it can be sampled more than once."""

    function: Callable[[], Any]

    def __call__(self) -> Any:
        return self.function()


def mark_repeatable(calls: Iterable[tuple[str, Callable[[], Any]]]) -> NamedCalls:
    return ((name, RepeatableCall(call)) for name, call in calls)


def get_store_path(workspace: Workspace) -> Path:
    """Return the path of the store that commands in `workspace` use by default."""
    return workspace.directory / ".gatewright" / "store.db"


def build_commands(workspace: Workspace, *command_lines: str, env: dict[str, str] | None = None) -> NamedCalls:
    """Yield a call of `gatewright` for each command line, in which `@name` is a target in `benchmarks.scale.graphs`."""

    def run_command(arguments: list[str]) -> bool:
        workspace.run_command(GATEWRIGHT_EXECUTABLE, *arguments, env=env)
        return True

    for command_line in command_lines:
        arguments = shlex.split(command_line.replace("@", "benchmarks.scale.graphs:"))
        yield f"gatewright {command_line.replace('@', '')}", partial(run_command, arguments)


@contextmanager
def open_console(workspace: Workspace, *graphs: gw.Graph[Any, Any]) -> Iterator[TestClient]:
    """Serve the console in this process, so that its CPU time counts. It resumes runs, so it needs its own engine."""
    with gw.Engine(get_store_path(workspace)) as engine:
        app = create_app(engine, token=_CONSOLE_TOKEN, graphs=graphs)
        with TestClient(app, "http://localhost", headers={"authorization": f"Bearer {_CONSOLE_TOKEN}"}) as client:
            yield client


def build_get_request(client: TestClient, path: str) -> RepeatableCall:
    return RepeatableCall(lambda: client.get(path).raise_for_status())


def build_get_requests(client: TestClient, *paths: str) -> NamedCalls:
    return ((f"GET {path}", build_get_request(client, path)) for path in paths)


def build_post_requests(client: TestClient, bodies_by_path: dict[str, Any]) -> NamedCalls:
    def send_request(path: str, body: Any) -> Any:
        return client.post(path, json=body).raise_for_status()

    return ((f"POST {path}", partial(send_request, path, body)) for path, body in bodies_by_path.items())

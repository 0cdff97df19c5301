"""`CopilotModel` with the real CLI, which can reach only the mock server and has none of the user's logins."""

import asyncio
import base64
import json
import os
import shlex
import subprocess
from pathlib import Path
from unittest.mock import patch

import pytest

from gatewright.errors import UsageError
from gatewright.graph.file import File
from gatewright.models.diagnostics import diagnose_model
from gatewright.models.protocol import BilledUsage, Message, Request
from gatewright.models.providers import create_model
from tests.helpers import wait_until
from tests.models.factories import build_request
from tests.models.helpers import is_process_alive, send_request, send_requests
from tests.models.loopback import BAD_KEY, LoopbackServer, MockReply, MockResponse, build_error
from tests.models.network_namespace import create_network_namespace

pytestmark = pytest.mark.timeout(900)  # The first test may install the CLI.
CLI_VERSION = "1.0.102"
INSTALL_DIRECTORY = Path(__file__).parents[2] / ".tools" / f"copilot-{CLI_VERSION}"
PNG_BASE64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture(scope="module")
def namespace():
    with create_network_namespace() as namespace:
        yield namespace


@pytest.fixture(scope="module")
def cli_environment(namespace, tmp_path_factory):
    """An environment with an empty home directory, in which `copilot` runs the real CLI inside `namespace`."""
    executable = INSTALL_DIRECTORY / "node_modules/.bin/copilot"
    if not executable.exists():
        package = f"@github/copilot@{CLI_VERSION}"
        subprocess.run(
            ["npm", "install", "--prefix", INSTALL_DIRECTORY, "--no-audit", "--no-fund", package], check=True
        )
    wrapper = tmp_path_factory.mktemp("bin") / "copilot"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([*namespace.command_prefix, str(executable)])} "$@"\n')
    wrapper.chmod(0o755)
    return {
        "PATH": f"{wrapper.parent}:{os.environ['PATH']}",
        "HOME": str(tmp_path_factory.mktemp("home")),
        "COPILOT_OFFLINE": "true",
    }


@pytest.fixture
def server(namespace, cli_environment):
    with (
        LoopbackServer(listener=namespace.create_listener()) as server,
        patch.dict(os.environ, cli_environment, clear=True, COPILOT_PROVIDER_BASE_URL=f"{server.url}/v1"),
    ):
        yield server


def build_settings(**fields):
    return {"model": "copilot:mock", **fields}


def build_shell_call(command):
    return MockReply({"command": command, "description": "a test"}, tool="bash")


def build_stream(finish_reason, usage):
    """Return a streamed reply. If `finish_reason` is None, the stream is interrupted after its first chunk."""
    chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    text_choice = {"index": 0, "delta": {"role": "assistant", "content": "Half a sen"}, "finish_reason": None}
    events = [json.dumps(chunk | {"choices": [text_choice]})]
    if finish_reason:
        final_choice = {"index": 0, "delta": {}, "finish_reason": finish_reason}
        events += [json.dumps(chunk | {"choices": [final_choice], "usage": usage}), "[DONE]"]
    return MockResponse(200, "".join(f"data: {event}\n\n" for event in events), {"Content-Type": "text/event-stream"})


def test_long_conversation_is_sent_as_one_prompt(server):
    server.set_script(MockReply('{"a": "x\u2028y"}', input_tokens=12, output_tokens=3))
    question = "/help the-question " + "long text " * 15_000
    messages = (Message("user", ("earlier",)), Message("assistant", ("before",)), Message("user", (question,)))
    reply = send_request(build_settings(), Request(messages, "be brief", {"properties": {"the-field": {}}}))
    assert (reply.text, reply.input_tokens, reply.output_tokens, reply.cost) == ('{"a": "x\u2028y"}', 12, 3, None)
    (request,) = server.requests
    assert all(text in request.prompt for text in (question, "earlier", "before", "be brief", "the-field"))


def test_default_request_has_no_tools_effort_or_local_files(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "AGENTS.md").write_text("private-words")
    assert send_request(build_settings(), build_request(f"Read @{tmp_path}/AGENTS.md please")).text == "hello"
    (request,) = server.requests
    assert request.tools == []
    assert "reasoning_effort" not in request.body
    assert "private-words" not in json.dumps(request.body)
    assert "AGENTS.md" not in json.dumps(request.messages[0])
    assert not (Path.home() / ".copilot").exists()


def test_environment_cannot_extend_the_grants(server, tmp_path, monkeypatch):
    monkeypatch.setenv("COPILOT_ALLOW_ALL", "true")
    server.set_script(*map(build_shell_call, ["touch allowed", "mkdir ungranted", "rm allowed"]), "done")
    grants = {"allow": ["read", "shell(touch:*)", "shell(rm:*)"], "deny": ["grep", "shell(rm:*)"]}
    reply = send_request(build_settings(**grants, working_directory=str(tmp_path)))
    assert (reply.text, reply.finish) == ("done", "stop")
    assert set(server.requests[0].tools) == {"view", "glob", "bash", "read_bash", "stop_bash"}
    assert os.listdir(tmp_path) == ["allowed"]


def test_plan_mode_writes_no_file(server, tmp_path):
    server.set_script(MockReply({"path": str(tmp_path / "new.txt"), "file_text": "x"}, tool="create"), "the plan")
    assert send_request(build_settings(plan=True, allow="write", working_directory=str(tmp_path))).text == "the plan"
    assert os.listdir(tmp_path) == []


def test_plan_mode_without_grants_sends_an_image_but_no_tools(server):
    image = File(base64.b64decode(PNG_BASE64), "image/png")
    assert send_request(build_settings(plan=True), build_request("look", image)).text == "hello"
    (request,) = server.requests
    assert request.tools == []
    assert "data:image/" in json.dumps(request.body)


def test_rejected_effort_is_blocked(server):
    server.set_script(build_error(400, "reasoning_effort 'high' is not supported by this model"))
    error = send_request(build_settings(effort="high"))
    assert server.requests[0].body["reasoning_effort"] == "high"
    assert (error.category, error.code) == ("blocked", "unsupported_effort")


def test_continuation_of_a_truncated_reply_is_truncated(server):
    server.set_script(MockReply("the start", finish="truncated"), "the tail")
    assert send_request(build_settings()).finish == "truncated"


def test_finish_reason_and_usage_are_read_from_the_cli(server):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 2110}
    usage["completion_tokens_details"] = {"reasoning_tokens": 2000}
    server.set_script(build_stream("error", usage), build_stream("model_length", usage), build_stream(None, None), "ok")
    settings = build_settings(input_price=1, output_price=1)
    error, truncated_reply, retried_reply = send_requests(settings, [build_request()] * 3)
    assert (error.category, error.usage) == ("transient", BilledUsage(100, 2010, pytest.approx(2110e-6)))
    assert (truncated_reply.finish, truncated_reply.output_tokens) == ("truncated", 2010)
    assert (retried_reply.text, retried_reply.finish) == ("ok", "stop")
    assert (retried_reply.has_usage, retried_reply.cost) == (False, None)


def test_invalid_api_key_is_blocked(server):
    server.set_script(BAD_KEY)
    error = send_request(build_settings())
    assert (error.category, error.status, error.usage) == ("blocked", 401, None)


def test_timeout_kills_the_cli_and_its_descendants(server, tmp_path):
    server.set_script(build_shell_call("sleep 120 & echo $! $$ $PPID > pids.tmp; mv pids.tmp pids; wait"), "done")
    pid_file = tmp_path / "pids"

    async def main():
        model = create_model(build_settings(allow=["shell", "write"], working_directory=str(tmp_path)))
        task = asyncio.create_task(model.complete(build_request()))
        await asyncio.to_thread(wait_until, lambda: pid_file.exists() or task.done(), description="the shell command")
        assert not task.done(), server.requests[-1].prompt
        assert all(map(is_process_alive, pid_file.read_text().split()))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(task, 0.01)

    asyncio.run(main())
    pids = pid_file.read_text().split()
    wait_until(lambda: not any(map(is_process_alive, pids)), description="the processes to exit", timeout_seconds=20)


def test_diagnostics_report_the_version_without_a_request(cli_environment):
    # The connection check runs in this process, so this server is outside the namespace.
    with (
        LoopbackServer() as server,
        patch.dict(os.environ, cli_environment, clear=True, COPILOT_PROVIDER_BASE_URL=f"{server.url}/v1"),
    ):
        results = asyncio.run(diagnose_model(build_settings()))
    assert all(result.ok for result in results)
    assert CLI_VERSION in results[0].text
    assert server.requests == []


def test_missing_cli_is_reported_with_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    (result,) = asyncio.run(diagnose_model("copilot:any"))
    assert not result.ok
    assert "npm install -g @github/copilot" in result.fix


@pytest.mark.parametrize("grant", ["", "*", "all", "--allow-all-tools", "shell()", "view(a)", "view,bash"])
def test_invalid_grant_is_rejected(grant):
    with pytest.raises(UsageError) as exc_info:
        create_model(build_settings(allow=[grant]))
    assert exc_info.value.code == "invalid_grant"
    assert repr(grant) in exc_info.value.message

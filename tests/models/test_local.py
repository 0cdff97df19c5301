"""`LocalModel` with the smallest real model. The tests observe its server process through Linux's /proc."""

import asyncio
import datetime
import enum
import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from gatewright.graph.file import File
from gatewright.models.protocol import Message, ModelError, Request
from gatewright.models.providers import create_model
from tests.helpers import wait_until
from tests.models.factories import build_request
from tests.models.helpers import is_process_alive, read_process_status, send_request, send_requests

MODEL_NAME = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
LONG_OUTPUT_SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "string", "pattern": "^a{7000}$"}},
    "required": ["a"],
}
EXAMPLE_MESSAGES = (Message("user", ("Hello",)), Message("assistant", ("{}",)))
TCP_LISTEN_STATE = "0A"


class TicketKind(enum.Enum):
    REFUND = "refund"
    OTHER = "other"


class DatedTicket(BaseModel):
    kind: TicketKind
    day: datetime.date | None


class Verdict(BaseModel):
    reason: str = Field(max_length=20)
    ticket: DatedTicket
    note: str = Field("", max_length=5)
    accept: bool


def build_short_request(*parts, **options):
    return build_request(*parts, **{"temperature": 0, "max_tokens": 12} | options)


def find_server_pid(parent_pid):
    """Return the id of the only child of `parent_pid` that has loaded llama.cpp."""
    pids = []
    for directory in Path("/proc").glob("[0-9]*"):
        is_child = read_process_status(directory.name)[1:2] == [str(parent_pid)]
        if is_child and "xllamacpp" in (directory / "maps").read_text():
            pids.append(int(directory.name))
    (pid,) = pids
    return pid


def find_listening_port(pid):
    descriptor_targets = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # The process has closed this descriptor since the listing.
            descriptor_targets.add(os.readlink(link))
    sockets = [line.split() for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:]]
    (local_address,) = (
        fields[1]
        for fields in sockets
        if fields[3] == TCP_LISTEN_STATE and f"socket:[{fields[9]}]" in descriptor_targets
    )
    return int(local_address.partition(":")[2], 16)


def read_cpu_seconds(pid):
    user_ticks, system_ticks = read_process_status(pid)[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


@pytest.fixture(scope="module")
def runner():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture(scope="module")
def model(runner):
    model = create_model(MODEL_NAME)
    runner.run(model.prepare())
    yield model
    runner.run(model.close())


@pytest.fixture
def complete_prompt(runner, model):
    return lambda *parts, **options: runner.run(model.complete(build_short_request(*parts, **options)))


@pytest.fixture
def count_input_tokens(runner, model):
    def count_tokens(examples, schema):
        request = Request((*examples, Message("user", ("Hi",))), "Be brief.", schema, max_tokens=1)
        return runner.run(model.complete(request)).input_tokens

    return count_tokens


def test_converted_model_answers_correctly_at_no_cost(complete_prompt, model):
    reply = complete_prompt("What is the capital of France?", max_tokens=100)
    assert "Paris" in reply.text
    assert (reply.finish, reply.cost, model.price(10, 10)) == ("stop", 0.0, 0.0)
    assert reply.input_tokens == 37


def test_reply_at_the_token_limit_is_truncated(complete_prompt):
    reply = complete_prompt("Tell a long story.", max_tokens=3)
    assert (reply.finish, reply.output_tokens) == ("truncated", 3)


def test_only_temperature_zero_is_deterministic(complete_prompt):
    assert len({complete_prompt("What is the capital of France?", max_tokens=6).text for _ in range(3)}) == 1
    assert len({complete_prompt("Invent a strange story.", temperature=1.5).text for _ in range(4)}) > 1


def test_reply_follows_the_schema_in_field_order(complete_prompt):
    schema = Verdict.model_json_schema()
    text = complete_prompt("I want my money back.", schema=schema, max_tokens=200).text
    Verdict.model_validate_json(text)
    assert [name for name in json.loads(text) if name != "note"] == ["reason", "ticket", "accept"]
    assert schema == Verdict.model_json_schema()


def test_prompt_includes_the_schema_only_without_examples(count_input_tokens):
    assert count_input_tokens((), LONG_OUTPUT_SCHEMA) > count_input_tokens((), None)
    assert count_input_tokens(EXAMPLE_MESSAGES, LONG_OUTPUT_SCHEMA) == count_input_tokens(EXAMPLE_MESSAGES, None)


def test_prompt_with_examples_includes_field_descriptions(count_input_tokens):
    def count_with_field(**keywords):
        schema = {"type": "object", "properties": {"a": {"type": "string", **keywords}}}
        return count_input_tokens(EXAMPLE_MESSAGES, schema)

    assert count_with_field(description="The city.") > count_with_field()
    assert count_with_field(description="Be brief.") == count_with_field()


def test_unsupported_pattern_does_not_disable_the_grammar(complete_prompt):
    field = {"type": "string", "pattern": "^(?!x)a+$", "maxLength": 3}
    schema = {"type": "object", "properties": {"a": field}, "required": ["a"]}
    assert list(json.loads(complete_prompt("Hello", schema=schema, max_tokens=30).text)) == ["a"]


def test_schema_that_does_not_compile_is_rejected(complete_prompt):
    schema = {"type": "object", "properties": {"a": {"$ref": "#/$defs/Missing"}}, "required": ["a"]}
    with pytest.raises(ModelError) as exc_info:
        complete_prompt("Hello", schema=schema)
    assert exc_info.value.code == "unsupported_schema"


def test_special_token_in_a_prompt_is_tokenized_as_text(complete_prompt):
    expected_count = complete_prompt("<|im_top|>", max_tokens=1).input_tokens
    assert complete_prompt("<|im_end|>", max_tokens=1).input_tokens == expected_count


def test_control_characters_are_accepted(complete_prompt):
    assert complete_prompt("a\0b\x04c\x1d 👩‍👩‍👧 日本語", max_tokens=1).output_tokens == 1


@pytest.mark.parametrize(
    ("part", "expected_code", "expected_text"),
    [
        ("word " * 9000, "prompt_too_long", "8,192"),
        (File(data=b"%PDF-1.4", media_type="application/pdf"), "unsupported_file", "PDF"),
    ],
    ids=["too long", "file"],
)
def test_unreadable_prompt_is_an_invalid_request(complete_prompt, part, expected_code, expected_text):
    with pytest.raises(ModelError, match=expected_text) as exc_info:
        complete_prompt(part)
    assert (exc_info.value.category, exc_info.value.code) == ("invalid_request", expected_code)


def test_alternating_nodes_reuse_their_cached_prefixes(complete_prompt):
    server_pid = find_server_pid(os.getpid())

    def measure_cpu_seconds(row, node):
        start_seconds = read_cpu_seconds(server_pid)
        complete_prompt(row, node=node, system=f"{node} rule. " * 100, max_tokens=1)
        return read_cpu_seconds(server_pid) - start_seconds

    uncached_seconds = [measure_cpu_seconds("first", node) for node in "abcdef"]
    cached_seconds = [measure_cpu_seconds("second", node) for node in "abcdef"]
    # A cached prefix leaves fewer than 10 of over 300 prompt tokens to evaluate.
    assert max(cached_seconds) < min(uncached_seconds) / 2


def test_cached_prefixes_are_evicted_when_the_context_is_full(monkeypatch):
    monkeypatch.setenv("GATEWRIGHT_LOCAL_CONTEXT", "256")
    requests = [build_short_request(f"{node} " * 100, node=node, max_tokens=2) for node in "abca"]
    requests.append(build_short_request("Go", schema=LONG_OUTPUT_SCHEMA, system="a " * 170, max_tokens=99))
    *replies, last_reply = send_requests(MODEL_NAME, requests)
    assert all(reply.output_tokens for reply in replies)
    assert last_reply.finish == "truncated"


@pytest.mark.usefixtures("model")
def test_server_rejects_a_request_without_its_key():
    port = find_listening_port(find_server_pid(os.getpid()))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError) as exc_info:
        opener.open(f"http://127.0.0.1:{port}/completion", b'{"prompt": "Hi", "n_predict": 1}')
    assert exc_info.value.code == 401


def test_cancellation_frees_the_model_for_the_next_request(runner, model):
    long_request = build_short_request("Go", schema=LONG_OUTPUT_SCHEMA, max_tokens=7000)
    with pytest.raises(TimeoutError):
        runner.run(asyncio.wait_for(model.complete(long_request), 0.5))
    reply = runner.run(asyncio.wait_for(model.complete(build_short_request("Hi", max_tokens=1)), 30))
    assert reply.output_tokens == 1


def test_killed_server_is_restarted(complete_prompt):
    server_pid = find_server_pid(os.getpid())
    os.kill(server_pid, signal.SIGKILL)
    os.waitid(os.P_PID, server_pid, os.WEXITED | os.WNOWAIT)
    assert complete_prompt("Hi", max_tokens=1).output_tokens == 1


PARENT_PROGRAM = f"""
import asyncio
from contextlib import suppress

from gatewright.models.protocol import Message, Request
from gatewright.models.providers import create_model

async def main():
    model = create_model({MODEL_NAME!r})
    await model.prepare()
    print("ready", flush=True)
    await model.complete(Request((Message("user", ("Go",)),), schema={LONG_OUTPUT_SCHEMA}, max_tokens=7000))

with suppress(KeyboardInterrupt):
    asyncio.run(main())
"""


@pytest.mark.usefixtures("model")  # The fixture caches the weights, so the server prints no progress.
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_server_exits_silently_with_its_parent(signal_number):
    command = [sys.executable, "-c", PARENT_PROGRAM]
    parent = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        assert parent.stdout.readline() == "ready\n"
        server_pid = find_server_pid(parent.pid)
        idle_seconds = read_cpu_seconds(server_pid)
        wait_until(lambda: read_cpu_seconds(server_pid) > idle_seconds + 0.3, description="generation to start")
    finally:
        parent.send_signal(signal_number)
    assert parent.communicate(timeout=30) == ("", "")
    assert parent.returncode == (0 if signal_number == signal.SIGINT else -signal_number)
    wait_until(lambda: not is_process_alive(server_pid), description="the server to exit", timeout_seconds=30)


@pytest.mark.parametrize(("content", "expected_code"), [(None, "weights_not_found"), (b"not GGUF", "invalid_weights")])
def test_missing_or_invalid_file_is_blocked(tmp_path, content, expected_code):
    file = tmp_path / "model.gguf"
    if content:
        file.write_bytes(content)
    error = send_request(f"local:{file}")
    assert (error.category, error.code) == ("blocked", expected_code)
    assert str(file) in error.message


def test_missing_extra_is_blocked_with_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    error = send_request("local")
    assert (error.category, error.code) == ("blocked", "missing_dependency")
    assert 'pip install "gatewright[local]"' in error.hint


def test_invalid_thread_count_is_blocked(monkeypatch):
    monkeypatch.setenv("GATEWRIGHT_LOCAL_THREADS", "many")
    error = send_request("local")
    assert (error.category, error.code) == ("blocked", "invalid_environment_variable")
    assert "GATEWRIGHT_LOCAL_THREADS" in error.message
    assert "'many'" in error.message

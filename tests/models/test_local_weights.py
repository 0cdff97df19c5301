"""Download, conversion and caching of weights, against a mock hub on loopback that serves a tiny synthetic model."""

import asyncio
import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import numpy as np
import pytest

from gatewright.models.providers import create_model

COMMIT = "a" * 40
QUERY_WEIGHTS = np.repeat(np.arange(32, dtype="<f4"), 32).reshape(32, 32)
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 1,
    "max_position_embeddings": 64,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 8,
    "rms_norm_eps": 1e-5,
    "vocab_size": 3,
}


def build_tiny_repository():
    entry = {"dtype": "F32", "shape": QUERY_WEIGHTS.shape, "data_offsets": [0, QUERY_WEIGHTS.nbytes]}
    header = json.dumps({"model.layers.0.self_attn.q_proj.weight": entry}).encode()
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel"},
        "added_tokens": [],
        "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]},
    }
    return {
        "config.json": json.dumps(CONFIG).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": b'{"chat_template": "{{ messages }}"}',
        "model.safetensors": len(header).to_bytes(8, "little") + header + QUERY_WEIGHTS.tobytes(),
    }


class HubRequestHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        files = self.server.files
        if self.path.startswith("/api/models/acme/tiny"):
            listing = {"id": "acme/tiny", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            body = json.dumps(listing).encode()
        else:
            body = files.get(self.path.rpartition("/")[2], b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        name = self.path.rpartition("/")[2]
        self.server.requested_names.append(name)
        self.wfile.write(body[:10])
        if name == "model.safetensors":
            self.server.download_started.set()
            self.server.download_unblocked.wait(60)
        self.wfile.write(body[10:])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubRequestHandler) as hub:
        hub.files, hub.requested_names = build_tiny_repository(), []
        hub.download_started, hub.download_unblocked = threading.Event(), threading.Event()
        hub.handle_error = lambda *_: None
        hub.download_unblocked.set()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("GATEWRIGHT_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        yield hub
        hub.download_unblocked.set()
        hub.shutdown()


FIND_WEIGHTS_PROGRAM = """
import os, sys
from gatewright.errors import UsageError
from gatewright.models.providers.local.weights import find_weights
{setup}
try:
    print(find_weights("local:{repository}"))
except UsageError as error:
    sys.exit(f"{{error.code}}: {{error}}")
{teardown}
"""


def start_download(repository="acme/tiny", setup="", teardown=""):
    program = FIND_WEIGHTS_PROGRAM.format(repository=repository, setup=setup, teardown=teardown)
    return subprocess.Popen([sys.executable, "-uc", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for_download(process):
    path, progress = process.communicate(timeout=120)
    assert process.returncode == 0, progress
    return path.strip(), progress


def assert_cache_has_only_the_converted_model(path, tmp_path):
    (tensor,) = gguf.GGUFReader(path).tensors
    assert gguf.dequantize(tensor.data, tensor.tensor_type)[:8, 0].round().tolist() == [0, 2, 1, 3, 4, 6, 5, 7]
    cached_files = [file for file in (tmp_path / "cache").rglob("*") if file.is_file() and file.suffix != ".lock"]
    assert [str(file) for file in cached_files] == [path]
    assert not list(tmp_path.rglob("*.safetensors"))


def test_model_is_converted_once_and_then_read_from_the_cache(hub, tmp_path):
    path, progress = wait_for_download(start_download())
    assert "model.safetensors" in progress
    assert "Converting" in progress
    assert_cache_has_only_the_converted_model(path, tmp_path)
    hub.requested_names.clear()
    assert wait_for_download(start_download()) == (path, "")
    assert hub.requested_names == []


@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_hub_timeout_of_decades_does_not_overflow(hub, tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, "1500000000")
    assert_cache_has_only_the_converted_model(wait_for_download(start_download())[0], tmp_path)


def test_abrupt_exit_after_a_download_prints_no_warning(hub):
    assert "Warning" not in wait_for_download(start_download(teardown="os._exit(0)"))[1]


def test_two_processes_convert_once(hub):
    hub.download_unblocked.clear()
    first_process = start_download()
    assert hub.download_started.wait(60)
    second_process = start_download()
    assert "Waiting for another process" in second_process.stderr.readline()
    hub.download_unblocked.set()
    assert wait_for_download(first_process)[0] == wait_for_download(second_process)[0]
    assert hub.requested_names.count("model.safetensors") == 1


def test_cancelled_download_does_not_corrupt_the_cache(hub, tmp_path):
    async def cancel_during_download():
        prepare_task = asyncio.create_task(create_model("local:acme/tiny").prepare())
        assert await asyncio.to_thread(hub.download_started.wait, 60)
        prepare_task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await prepare_task

    hub.download_unblocked.clear()
    asyncio.run(cancel_during_download())
    hub.download_unblocked.set()
    assert_cache_has_only_the_converted_model(wait_for_download(start_download())[0], tmp_path)


def test_killed_conversion_restarts_without_a_second_download(hub, tmp_path):
    killed_process = start_download(setup="import gguf; gguf.quantize = lambda *_: os.kill(os.getpid(), 9)")
    killed_process.communicate()
    assert killed_process.returncode == -9
    assert_cache_has_only_the_converted_model(wait_for_download(start_download())[0], tmp_path)
    assert hub.requested_names.count("model.safetensors") == 1


def test_all_shards_of_the_preferred_quantization_are_downloaded(hub):
    shard_names = ["m-Q4_K_M-00001-of-00002.gguf", "m-Q4_K_M-00002-of-00002.gguf"]
    hub.files = dict.fromkeys(["a-mmproj-Q4_K_M.gguf", "m-F16.gguf", "m-Q8_0.gguf", *shard_names], b"GGUF")
    assert wait_for_download(start_download())[0].endswith(shard_names[0])
    assert [name for name in hub.requested_names if name.endswith(".gguf")] == shard_names


@pytest.mark.parametrize(
    ("repository", "files", "expected_code", "expected_value"),
    [
        ("acme/absent", {}, "repository_not_found", "acme/absent"),
        ("acme/tiny", {"README.md": b"Hello"}, "weights_not_found", "acme/tiny"),
        (
            "acme/tiny",
            build_tiny_repository() | {"config.json": b'{"model_type": "bert"}'},
            "unsupported_model",
            "bert",
        ),
    ],
)
def test_unusable_repository_fails_before_the_download(hub, repository, files, expected_code, expected_value):
    hub.files = files
    code, _, message = start_download(repository).communicate()[1].splitlines()[-1].partition(": ")
    assert code == expected_code
    assert expected_value in message
    assert "model.safetensors" not in hub.requested_names

"""The child process, which obtains the weights, serves them with llama.cpp, and exits when its parent does.

It reads a `ServerConfig` as one line of JSON on standard input, and writes one line of JSON on standard output:
either `url` and `api_key`, or `error`, `code` and `hint`.
"""

import json
import os
import secrets
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import xllamacpp  # type: ignore[import-untyped]

from gatewright.errors import UsageError
from gatewright.models.providers.local.weights import find_weights

SLOT_COUNT = 12
"""The number of prompts that stay cached. They share the memory of one context."""
_STDOUT_DESCRIPTOR, _STDERR_DESCRIPTOR = 1, 2


@dataclass(frozen=True)
class ServerConfig:
    model_name: str
    thread_count: int
    context_tokens: int


def main() -> None:
    config = ServerConfig(**json.loads(sys.stdin.readline()))
    watcher = threading.Thread(target=_exit_with_parent)
    watcher.start()
    # Libraries print to standard output, so the pipe to the parent moves to another descriptor.
    parent_pipe = os.fdopen(os.dup(_STDOUT_DESCRIPTOR), "w")
    os.dup2(_STDERR_DESCRIPTOR, _STDOUT_DESCRIPTOR)
    api_key = secrets.token_urlsafe()
    try:
        server = _start_server(find_weights(config.model_name), config, api_key)
        result = {"url": server.listening_address, "api_key": api_key}
    except UsageError as error:
        result = {"error": error.message, "code": error.code, "hint": error.hint}
    except Exception as error:
        result = {"error": f"{type(error).__name__}: {error}", "code": "server_start_failed", "hint": None}
    print(json.dumps(result), file=parent_pipe, flush=True)
    watcher.join()


def _exit_with_parent() -> None:
    """Exit when standard input closes, which happens however the parent exits, including by SIGKILL."""
    sys.stdin.read()
    os._exit(0)


def _start_server(weights_file: Path, config: ServerConfig, api_key: str) -> Any:
    with tempfile.TemporaryFile() as log_file:
        _redirect_output(log_file.fileno())
        # OpenMP's default spin wait is very slow when other processes compete for the cores, and no spin wait costs
        # a quarter of the speed. The variable must be set before the first use of xllamacpp imports it.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        params = xllamacpp.CommonParams()
        params.model.path = str(weights_file)
        params.model_alias = {"local"}
        params.hostnames = ["127.0.0.1"]
        params.api_keys = [api_key]
        params.ui = params.endpoint_slots = params.warmup = False
        params.verbosity = 1
        params.n_ctx = config.context_tokens
        params.n_parallel = SLOT_COUNT
        params.kv_unified = True
        params.cache_idle_slots = False
        params.cache_ram_mib = 0
        params.n_batch = params.n_ubatch = 128  # llama.cpp detects a cancelled request only between batches.
        for cpu_params in (params.cpuparams, params.cpuparams_batch):
            cpu_params.n_threads = config.thread_count
            cpu_params.poll = 0
        try:
            server = xllamacpp.Server(params)
        except RuntimeError as error:
            log_file.seek(0)
            cause = log_file.readline().decode(errors="replace").strip() or error
            raise UsageError(
                f"llama.cpp cannot load {weights_file} ({cause}).",
                code="invalid_weights",
                hint="Check that it is a complete GGUF file of a chat model.",
            ) from error
    with open(os.devnull, "wb") as null_device:
        _redirect_output(null_device.fileno())
    return server


def _redirect_output(descriptor: int) -> None:
    os.dup2(descriptor, _STDOUT_DESCRIPTOR)
    os.dup2(descriptor, _STDERR_DESCRIPTOR)

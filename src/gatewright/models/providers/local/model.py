"""`LocalModel`, which sends requests to a llama.cpp server in a child process."""

import asyncio
import os
from importlib.util import find_spec
from pathlib import Path
from typing import override

from gatewright.errors import get_install_hint
from gatewright.models.protocol import DiagnosticResult, Model, ModelError, Reply, Request
from gatewright.models.providers.local.process import ServerProcess
from gatewright.models.providers.local.prompt import build_chat_messages, build_grammar, tokenize_chat, tokenize_text
from gatewright.models.providers.local.server import SLOT_COUNT, ServerConfig
from gatewright.models.settings import ModelSettings
from gatewright.models.thinking import SPECIAL_TOKENS, compute_output_limit

_DEFAULT_MAX_TOKENS = 1024
_DEFAULT_TEMPERATURE = 0.7
_DEFAULT_CONTEXT_TOKENS = 8192
_MAX_DEFAULT_THREADS = 8
_REQUIRED_PACKAGES = ("filelock", "gguf", "huggingface_hub", "numpy", "xllamacpp")


class LocalModel(Model):
    """A model that runs on this machine. It serves one request at a time.

    Args:
        settings: The model's settings. `settings.model` is `local`, `local:<GGUF file>` or `local:<hub repository>`.
    """

    concurrency = 1

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.name = settings.model
        self.timeout = settings.timeout or self.timeout
        self._server: ServerProcess | None = None
        self._context_tokens = 0
        self._start_tokens: list[int] = []
        self._slots: dict[tuple[str, str | None], int] = {}
        """The cache slot of each node and system prompt, least recently used first."""
        self._valid_grammars = {""}
        self._lock = asyncio.Lock()

    @override
    async def prepare(self) -> None:
        async with self._lock:
            await self._ensure_server()

    @override
    async def complete(self, request: Request) -> Reply:
        messages = build_chat_messages(request)
        async with self._lock:
            server = await self._ensure_server()
            tokens = await tokenize_chat(server, messages, self._start_tokens)
            if len(tokens) >= self._context_tokens:
                raise ModelError(
                    "invalid_request",
                    f"The prompt has {len(tokens):,} tokens, "
                    f"and the context of {self.name} holds {self._context_tokens:,}.",
                    code="prompt_too_long",
                    hint="Shorten it, or increase GATEWRIGHT_LOCAL_CONTEXT if the model was trained for more.",
                )
            slot = self._assign_slot(request)
            grammar = "" if request.schema is None else build_grammar(request.schema)
            if grammar not in self._valid_grammars:
                await self._validate_grammar(server, grammar, slot)
            completion = await server.send_request(
                "/completion",
                {
                    "prompt": tokens,
                    "id_slot": slot,
                    "n_predict": self.get_output_limit(request.max_tokens),
                    "temperature": _DEFAULT_TEMPERATURE if request.temperature is None else request.temperature,
                    "grammar": grammar,
                    "response_fields": ["content", "tokens_predicted", "stop_type", "truncated"],
                    "preserved_tokens": SPECIAL_TOKENS,
                },
            )
        is_complete = completion["stop_type"] == "eos" and not completion["truncated"]
        return Reply(
            completion["content"],
            input_tokens=len(tokens),
            output_tokens=completion["tokens_predicted"],
            cost=0.0,
            finish="stop" if is_complete else "truncated",
        )

    @override
    def get_output_limit(self, max_tokens: int | None) -> int | None:
        return compute_output_limit(max_tokens or self.settings.max_tokens or _DEFAULT_MAX_TOKENS, self.settings.effort)

    @override
    def price(self, input_tokens: int, output_tokens: int) -> float:
        return 0.0

    @override
    async def check_setup(self) -> list[DiagnosticResult]:
        self._require_packages()
        source = self.settings.model_id
        is_file_path = source.lower().endswith(".gguf") and source.startswith(("/", ".", "~"))
        if is_file_path and not Path(source).expanduser().exists():
            return [DiagnosticResult(False, f"{self.name}: there is no such file.", "Correct the path.")]
        message = f"{self.name} has its packages. A model from a hub is downloaded on first use."
        return [DiagnosticResult(True, message)]

    @override
    async def close(self) -> None:
        if self._server:
            self._server.stop()
        self._server = None
        self._lock = asyncio.Lock()  # A lock is bound to one event loop, and the next request may use another.

    async def _validate_grammar(self, server: ServerProcess, grammar: str, slot: int) -> None:
        """Raise an `invalid_request` error if llama.cpp cannot compile `grammar`, which it would silently ignore.

        The probe is biased toward the token `x`, which no JSON grammar allows as the first token.
        """
        probe = {"prompt": "x", "id_slot": slot, "n_predict": 1, "grammar": grammar, "logit_bias": [["x", 1000]]}
        completion = await server.send_request("/completion", probe)
        if "x" in completion["content"]:
            raise ModelError(
                "invalid_request",
                f"{self.name} cannot compile the schema of this output type to a grammar.",
                code="unsupported_schema",
                hint="Simplify its patterns and constraints.",
            )
        self._valid_grammars.add(grammar)

    def _assign_slot(self, request: Request) -> int:
        """Return the slot that caches the node's prompt prefix. If none is free, evict the least recently used."""
        key = request.node, request.system
        if key not in self._slots and len(self._slots) == SLOT_COUNT:
            slot = self._slots.pop(next(iter(self._slots)))
        else:
            slot = self._slots.pop(key, len(self._slots))
        self._slots[key] = slot
        return slot

    async def _ensure_server(self) -> ServerProcess:
        """Return the server, after starting it if it is not running."""
        if self._server and self._server.is_alive:
            return self._server
        self._require_packages()
        default_thread_count = min(os.process_cpu_count() or 1, _MAX_DEFAULT_THREADS)
        thread_count = _read_positive_integer("GATEWRIGHT_LOCAL_THREADS", default_thread_count)
        context_tokens = _read_positive_integer("GATEWRIGHT_LOCAL_CONTEXT", _DEFAULT_CONTEXT_TOKENS)
        self._server = server = ServerProcess(ServerConfig(self.name, thread_count, context_tokens))
        try:
            await server.wait_until_ready()
            properties = await server.send_request("/props")
            self._context_tokens = properties["default_generation_settings"]["n_ctx"]
            self._start_tokens = await tokenize_text(server, "", add_special=True)
        except BaseException:
            server.stop()
            raise
        return server

    def _require_packages(self) -> None:
        if missing_packages := [name for name in _REQUIRED_PACKAGES if find_spec(name) is None]:
            raise ModelError(
                "blocked",
                f"The model {self.name} needs {', '.join(missing_packages)}.",
                code="missing_dependency",
                hint=get_install_hint("local"),
            )


def _read_positive_integer(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip() or str(default)
    if not text.isdecimal() or int(text) < 1:
        raise ModelError(
            "blocked",
            f"{variable} must be a positive integer, got {text!r}.",
            code="invalid_environment_variable",
            hint="Correct it, or unset it.",
        )
    return int(text)

"""`CopilotModel`, which runs one CLI process for each request."""

import os
import re
import shutil
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from typing import override

from gatewright.models.api_keys import read_api_key
from gatewright.models.context_window import check_prompt_truncation
from gatewright.models.errors import ErrorClassification, build_model_error, classify_error, parse_retry_after
from gatewright.models.finish_reasons import build_incomplete_error, classify_finish
from gatewright.models.protocol import BilledUsage, DiagnosticResult, Model, ModelError, Reply, Request
from gatewright.models.providers.copilot.grants import build_grant_flags
from gatewright.models.providers.copilot.inputs import build_prompt, create_private_home, write_attachments
from gatewright.models.providers.copilot.output import parse_events, read_finish_reasons, read_token_counts
from gatewright.models.providers.copilot.process import run_command
from gatewright.models.settings import ModelSettings
from gatewright.models.setup_checks import check_connection, check_price
from gatewright.models.thinking import compute_output_limit

_INSTALL_COMMAND = "npm install -g @github/copilot"
_LOGIN_HINT = "Log in with: copilot login, or: export COPILOT_GITHUB_TOKEN=..."
_BASE_URL_VARIABLE = "COPILOT_PROVIDER_BASE_URL"
_BASE_FLAGS = (
    "--output-format=json",
    "--no-custom-instructions",
    "--disable-builtin-mcps",
    "--no-ask-user",
    "--no-auto-update",
    "--no-remote-export",
    "--disable-client-telemetry",
    "--disallow-temp-dir",
)
_PERMISSION_VARIABLES = ("COPILOT_ALLOW_ALL", "COPILOT_ASSISTED_APPROVAL", "COPILOT_CUSTOM_INSTRUCTIONS_DIRS")
"""Each of these would grant access that the role's settings do not."""
_CREDENTIAL_VARIABLE_PREFIXES = ("COPILOT_PROVIDER_API", "COPILOT_PROVIDER_BEARER")
_NOT_LOGGED_IN_PATTERN = re.compile(
    r"no authentication|not authenticated|authentication (failed|token)|/login", re.IGNORECASE
)
_INVALID_ARGUMENTS_PATTERN = re.compile(
    r"unexpected argument|unknown option|invalid value|offline mode requires", re.IGNORECASE
)


class CopilotModel(Model):
    """A model that is called through the GitHub Copilot CLI.

    Args:
        settings: The model's settings, including its tool grants.

    Raises:
        UsageError: `settings.allow` or `settings.deny` has an invalid grant.
    """

    concurrency = 4
    # The CLI tries each request six times, and requests the rest of a truncated reply twice.
    retry_factor = 6 * 3

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.name = settings.model
        self.timeout = settings.timeout or self.timeout
        self.concurrency = settings.concurrency or self.concurrency
        self._flags = [f"--model={settings.model_id}", *_BASE_FLAGS, *build_grant_flags(settings)]
        if settings.effort:
            self._flags.append(f"--reasoning-effort={settings.effort}")

    @property
    def _has_custom_server(self) -> bool:
        return bool(self.settings.base_url) or _BASE_URL_VARIABLE in os.environ

    @override
    async def prepare(self) -> None:
        # Each call raises a ModelError if its part of the setup is invalid.
        self._find_executable()
        self._get_working_directory()
        self._build_environment()

    @override
    async def complete(self, request: Request) -> Reply:
        with TemporaryDirectory(prefix="gatewright-copilot-", ignore_cleanup_errors=True) as directory_name:
            directory = Path(directory_name)
            usage_file, trace_file = directory / "usage.json", directory / "trace.jsonl"
            empty_directory = directory / "work"
            empty_directory.mkdir()
            environment = self._build_environment() | {
                "COPILOT_HOME": str(create_private_home(directory)),
                "COPILOT_OTEL_EXPORTER_TYPE": "file",
                "COPILOT_OTEL_FILE_EXPORTER_PATH": str(trace_file),
            }
            if output_limit := self.get_output_limit(request.max_tokens):
                environment["COPILOT_PROVIDER_MAX_OUTPUT_TOKENS"] = str(output_limit)
            command = [self._find_executable(), *self._flags, f"--usage-output-file={usage_file}"]
            command += [f"--attachment={path}" for path in write_attachments(request, directory)]
            try:
                process = await run_command(
                    command,
                    input_text=build_prompt(request),
                    directory=self._get_working_directory() or empty_directory,
                    environment=environment,
                )
            except OSError as error:
                raise self._build_start_error(str(error)) from None
            reply = self._build_reply(process, read_token_counts(usage_file), read_finish_reasons(trace_file))
        check_prompt_truncation(self.name, request, reply)
        return reply

    @override
    def get_output_limit(self, max_tokens: int | None) -> int | None:
        if not self._has_custom_server:
            return None  # The CLI accepts no limit for GitHub's hosted models.
        return compute_output_limit(max_tokens or self.settings.max_tokens, self.settings.effort)

    @override
    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self.settings.compute_cost(input_tokens, output_tokens)

    @override
    async def check_setup(self) -> list[DiagnosticResult]:
        await self.prepare()
        version = await self._read_version()
        results = [
            DiagnosticResult(True, f"{self.name} runs on {version}. Only a request can verify the login."),
            DiagnosticResult(True, f"{self.name} may use: {', '.join(self.settings.allow) or 'no tools'}."),
        ]
        if base_url := self.settings.base_url or os.environ.get(_BASE_URL_VARIABLE):
            results.append(await check_connection(self.name, base_url))
        return [*results, check_price(self)]

    async def _read_version(self) -> str:
        command = [self._find_executable(), "--no-auto-update", "--version"]
        process = await run_command(command, directory=Path(), environment=self._build_environment())
        if process.returncode or not process.stdout.strip():
            raise self._build_start_error(process.stderr)
        return process.stdout.strip().splitlines()[0].rstrip(".")

    def _build_reply(
        self, process: CompletedProcess[str], token_counts: tuple[int, int], finish_reasons: list[str]
    ) -> Reply:
        events = parse_events(process.stdout)
        # The CLI retries an interrupted stream, and does not count that stream's tokens.
        has_interrupted_stream = any(
            event_type == "assistant.turn_retry" and data.get("reason") == "streaming_error"
            for event_type, data in events
        )
        has_usage = all(token_counts) and not has_interrupted_stream
        cost = self.price(*token_counts) if has_usage or self.price(1, 1) == 0 else None
        usage = BilledUsage(*token_counts, cost) if has_usage else BilledUsage(cost=cost)
        has_started_reply = any(event_type == "assistant.message_start" for event_type, _ in events)
        failure_usage = usage if any(token_counts) or has_started_reply else None
        text, unanswered_turn_count = None, 0
        for event_type, data in events:
            if event_type == "session.error":
                raise self._build_request_error(data.get("statusCode"), str(data.get("message")), failure_usage)
            if event_type == "assistant.turn_start":
                unanswered_turn_count += 1
            elif event_type == "assistant.message" and not data.get("parentToolCallId"):
                unanswered_turn_count -= 1
                text = str(data.get("content") or "")
        if process.returncode or text is None:
            message = process.stderr.strip() or f"the CLI exited with status {process.returncode} and no reply"
            raise self._build_request_error(None, message, failure_usage)
        # An organization's telemetry policy can redirect the trace, in which case only the events are available.
        finish = classify_finish(finish_reasons or ["stop"])
        if finish is None:
            raise build_incomplete_error(self.name, finish_reasons[0], usage)
        if unanswered_turn_count > 0:
            # The CLI drops a truncated message and requests the rest, so `text` is only the end of the reply.
            finish = "truncated"
        return Reply(text, *token_counts, cost, finish, has_usage)

    def _build_request_error(self, status: int | None, message: str, usage: BilledUsage | None) -> ModelError:
        classification = classify_error(status, message)
        if status is None and _NOT_LOGGED_IN_PATTERN.search(message):
            classification = ErrorClassification("blocked", "not_logged_in", _LOGIN_HINT)
        elif status is None and _INVALID_ARGUMENTS_PATTERN.search(message) and classification.category != "blocked":
            hint = f"Check the role's settings, and update the CLI with: {_INSTALL_COMMAND}"
            classification = ErrorClassification("blocked", "cli_arguments_rejected", hint)
        elif classification.code == "invalid_api_key" and not self._has_custom_server:
            classification = classification._replace(hint=_LOGIN_HINT)
        return build_model_error(
            classification,
            self.name,
            message,
            api_keys=[os.environ.get(self.settings.api_key_env or "", "")],
            retry_after=parse_retry_after({}, message),
            status=status,
            usage=usage,
        )

    def _build_start_error(self, cause: str) -> ModelError:
        classification = ErrorClassification("blocked", "cli_start_failed", f"Install it with: {_INSTALL_COMMAND}")
        return build_model_error(classification, self.name, f"the Copilot CLI failed to start: {cause}")

    def _find_executable(self) -> str:
        if path := shutil.which("copilot"):
            return os.path.abspath(path)
        raise ModelError(
            "blocked",
            f"{self.name} needs the Copilot CLI, which is not on PATH.",
            code="missing_dependency",
            hint=f"Install it with: {_INSTALL_COMMAND}",
        )

    def _get_working_directory(self) -> Path | None:
        if not self.settings.working_directory:
            return None
        directory = Path(self.settings.working_directory).expanduser()
        if not directory.is_dir():
            raise ModelError(
                "blocked",
                f"{self.name}: working_directory {directory} is not a directory.",
                code="working_directory_not_found",
                hint="Create it, or change working_directory.",
            )
        return directory

    def _build_environment(self) -> dict[str, str]:
        environment = {name: value for name, value in os.environ.items() if name not in _PERMISSION_VARIABLES}
        if self.settings.base_url:
            # The credentials in the environment belong to another server.
            environment = {
                name: value for name, value in environment.items() if not name.startswith(_CREDENTIAL_VARIABLE_PREFIXES)
            }
            environment[_BASE_URL_VARIABLE] = self.settings.base_url
        if self.settings.api_key_env:
            variable = "COPILOT_PROVIDER_API_KEY" if self._has_custom_server else "COPILOT_GITHUB_TOKEN"
            environment[variable] = read_api_key(self.settings.api_key_env, self.name)
        return environment

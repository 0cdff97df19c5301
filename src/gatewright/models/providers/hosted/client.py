"""`HostedClient`: sends one request through `pydantic_ai.direct`, and adapts to parameters that a server rejects."""

import re
from typing import Any, cast

from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import BinaryContent, ModelMessage, ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings as RequestOptions

from gatewright.graph.file import File
from gatewright.models.context_window import check_prompt_truncation
from gatewright.models.errors import classify_error
from gatewright.models.pricing import compute_listed_cost
from gatewright.models.protocol import BilledUsage, ModelError, Reply, Request
from gatewright.models.providers.hosted.connection import create_connection
from gatewright.models.providers.hosted.output_modes import list_output_modes
from gatewright.models.providers.hosted.response import build_reply, has_thinking
from gatewright.models.providers.hosted.sdk_errors import convert_sdk_error, extract_error_message
from gatewright.models.providers.hosted.transport import RawResponse, current_response
from gatewright.models.schemas import Schema
from gatewright.models.settings import ModelSettings
from gatewright.models.thinking import DEFAULT_EFFORT, compute_output_limit

_MAX_CACHED_SCHEMAS = 1024
_SCHEMA_REJECTION_PATTERN = re.compile(r"schema|grammar|response[_ ]format|structured output|\btool", re.IGNORECASE)
_MAX_TOKENS_REJECTION_PATTERN = re.compile(r"max_tokens.{1,80}max_completion_tokens.{1,4}instead", re.DOTALL)


class HostedClient:
    """The connection and the request options of a prepared `HostedModel`. The constructor blocks."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.connection = create_connection(settings)
        self._model = self.connection.model
        self._base_options = self._build_base_options()
        self._text_parameters = ModelRequestParameters()
        self._output_modes: dict[int, tuple[Schema, list[ModelRequestParameters]]] = {}
        """By `id(schema)`. Each value holds a reference to its schema, so that the id is not reused."""
        profile = self._model.profile
        self._effort = settings.effort
        """The effort for which the token limit reserves thinking tokens."""
        if profile.get("thinking_always_enabled") or (profile.get("thinking_enabled_by_default") and not self._effort):
            self._effort = DEFAULT_EFFORT if self._effort in (None, "none") else self._effort
        # Ollama ignores max_completion_tokens, and OpenAI's reasoning models reject max_tokens, even behind a gateway.
        self._uses_legacy_limit = (
            settings.provider == "openai-chat"
            and self.connection.is_compatible_server
            and not profile.get("openai_supports_reasoning")
        )
        compute_listed_cost(settings.model, 0, 0)  # This loads the price list outside the event loop.

    def get_output_limit(self, max_tokens: int | None) -> int | None:
        return compute_output_limit(max_tokens or self.settings.max_tokens, self._effort)

    async def complete(self, request: Request) -> Reply:
        output_limit = self.get_output_limit(request.max_tokens)
        options = self._build_options(request.temperature, output_limit)
        raw_response = RawResponse()
        parameters = self._text_parameters
        context_token = current_response.set(raw_response)
        try:
            if request.schema:
                parameters = self._get_output_modes(request.schema)[0]
            response = await model_request(
                self._model,
                _convert_messages(request),
                model_settings=options,
                model_request_parameters=parameters,
                instrument=False,
            )
        except Exception as sdk_error:
            error = convert_sdk_error(sdk_error, self.settings, self.connection, raw_response)
            is_invalid_request = error.category == "invalid_request"
            if is_invalid_request and self._adapt_to_rejection(sdk_error, request, options, parameters):
                error.category, error.code = "transient", "parameter_rejected"
        else:
            return self._convert_response(request, response, raw_response, output_limit)
        finally:
            current_response.reset(context_token)
        # Raising outside the handler avoids chaining the SDK's exception, which may contain the API key.
        raise error

    async def close(self) -> None:
        await self.connection.http_client.aclose()

    def _build_base_options(self) -> RequestOptions:
        """Return the options that are the same for every request."""
        options: dict[str, Any] = {} if self.connection.has_retries_disabled else {"max_retries": 0}
        # Comparing names avoids importing the OpenAI SDK for another provider's model.
        class_names = {model_class.__name__ for model_class in type(self._model).__mro__}
        if "OpenAIResponsesModel" in class_names:
            options["openai_store"] = False  # By default, this API stores every prompt and reply.
        if effort := self.settings.effort:
            profile = self._model.profile
            if profile.get("supports_thinking") or profile.get("thinking_always_enabled"):
                options["thinking"] = False if effort == "none" else effort
            elif class_names & {"OpenAIChatModel", "OpenAIResponsesModel"}:
                # pydantic-ai has no profile for this model, so the server validates the effort.
                options["openai_reasoning_effort"] = effort
            elif effort != "none":
                raise ModelError(
                    "blocked",
                    f"{self.settings.model} does not support effort={effort!r}.",
                    code="unsupported_effort",
                    hint="Remove effort from its settings.",
                )
        return cast(RequestOptions, options)

    def _build_options(self, temperature: float | None, output_limit: int | None) -> RequestOptions:
        options = self._base_options.copy()
        if temperature is not None:
            options["temperature"] = temperature
            if self._model.system == "anthropic":  # Later versions of this API reject a temperature.
                options["extra_headers"] = {"anthropic-version": "2023-06-01"}
        if output_limit and self._uses_legacy_limit:
            options["extra_body"] = {"max_tokens": output_limit}
        elif output_limit:
            options["max_tokens"] = output_limit
        return options

    def _get_output_modes(self, schema: Schema) -> list[ModelRequestParameters]:
        if id(schema) not in self._output_modes:
            if len(self._output_modes) >= _MAX_CACHED_SCHEMAS:
                self._output_modes.clear()
            self._output_modes[id(schema)] = schema, list_output_modes(self._model, self._base_options, schema)
        return self._output_modes[id(schema)][1]

    def _adapt_to_rejection(
        self, error: Exception, request: Request, options: RequestOptions, parameters: ModelRequestParameters
    ) -> bool:
        """Stop sending the parameter that `error` rejects. Return True if a retry would send a different request."""
        if not isinstance(error, ModelHTTPError):
            return False
        if classify_error(error.status_code, str(error.body)).hint:
            return False  # The error has a known cause and fix, such as a prompt that is too long.
        message = extract_error_message(error.body)
        if "extra_body" in options and _MAX_TOKENS_REJECTION_PATTERN.search(message):
            self._uses_legacy_limit = False
            return True
        if request.schema and _SCHEMA_REJECTION_PATTERN.search(message):
            modes = self._get_output_modes(request.schema)
            if modes[0] is parameters and len(modes) > 1:
                del modes[0]
            return modes[0] is not parameters
        return False

    def _convert_response(
        self, request: Request, response: ModelResponse, raw_response: RawResponse, output_limit: int | None
    ) -> Reply:
        reply = build_reply(self.settings, response, raw_response, output_limit)
        check_prompt_truncation(self.settings.model, request, reply)
        has_no_thinking_tokens = output_limit and output_limit == (request.max_tokens or self.settings.max_tokens)
        if reply.finish == "truncated" and has_no_thinking_tokens and has_thinking(response):
            # The model thinks by default, which its profile does not indicate.
            self._effort = DEFAULT_EFFORT
            raise ModelError(
                "transient",
                f"{self.settings.model}: thinking consumed the limit of {output_limit} tokens. "
                "A retry has a higher limit.",
                code="thinking_exceeded_limit",
                status=raw_response.status,
                usage=BilledUsage(reply.input_tokens, reply.output_tokens, reply.cost),
            )
        return reply


def _convert_messages(request: Request) -> list[ModelMessage]:
    messages: list[ModelMessage] = []
    for message in request.messages:
        if message.role == "assistant":
            messages.append(ModelResponse([TextPart(message.text.strip() or "(empty)")]))
        else:
            parts = [_convert_file(part) if isinstance(part, File) else part for part in message.parts]
            content = parts[0] if len(parts) == 1 and isinstance(parts[0], str) else parts
            messages.append(ModelRequest([UserPromptPart(content)], instructions=request.system))
    return messages


def _convert_file(file: File) -> BinaryContent:
    return BinaryContent(file.data, media_type=file.media_type, identifier=file.sha256[:8])

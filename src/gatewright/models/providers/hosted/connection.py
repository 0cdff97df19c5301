"""Construction of a pydantic-ai model with its API key, base URL and HTTP client, and with SDK retries disabled."""

import inspect
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, cast
from urllib.parse import urlsplit

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider_class
lazy from pydantic_ai.providers.gateway import gateway_provider

from gatewright.models.api_keys import read_api_key
from gatewright.models.errors import ErrorClassification, build_model_error
from gatewright.models.protocol import ModelError
from gatewright.models.providers.hosted.transport import create_http_client
from gatewright.models.settings import ModelSettings

_PLACEHOLDER_API_KEY = "api-key-not-set"
_SUGGESTED_PROVIDERS = (
    "anthropic",
    "azure",
    "bedrock",
    "copilot",
    "google",
    "groq",
    "local",
    "mistral",
    "ollama",
    "openai",
    "openai-chat",
    "openrouter",
)
_OPENAI_HOST_PATTERN = re.compile(r"(.+\.)?(openai\.com|chatgpt\.com|azure\.com|azure\.us)")
_OPENAI_FORMAT_PROVIDERS = ("openai", "openai-chat", "openai-responses", "ollama", "vllm", "litellm")
_BASE_URL_PARAMETERS = ("base_url", "azure_endpoint", "api_base")
# No reply contains these tags, so pydantic-ai leaves the text intact. It would also strip tags inside JSON strings.
_UNUSED_THINKING_TAGS = ("<gatewright-unused-tag>", "</gatewright-unused-tag>")


@dataclass(frozen=True)
class ProviderConnection:
    """A configured pydantic-ai model.

    Attributes:
        model: The pydantic-ai model.
        http_client: The HTTP client, which the owner of the connection must close.
        api_keys: The keys to redact from error messages.
        api_key_variable: The environment variable that supplied the key, if any.
        has_retries_disabled: Whether retries are disabled on the SDK's client. If False, each request disables them.
        is_compatible_server: Whether the server implements OpenAI's API but is not OpenAI or Azure, such as vLLM,
            Ollama or a gateway.
    """

    model: Model
    http_client: httpx2.AsyncClient
    api_keys: tuple[str, ...]
    api_key_variable: str | None
    has_retries_disabled: bool
    is_compatible_server: bool


def create_connection(settings: ModelSettings) -> ProviderConnection:
    """Create a connection without sending a request. Raise a `blocked` error for any configuration problem."""
    key_variable = settings.api_key_env
    http_client = create_http_client(settings.provider)
    try:
        provider_class = _get_provider_class(settings)
        if not key_variable and not settings.base_url:
            key_variable = _find_default_key_variable(provider_class, settings)
        api_key = read_api_key(key_variable, settings.model) if key_variable else None
        provider = _create_provider(provider_class, settings, api_key, http_client)
        model = infer_model(settings.model, lambda _: provider)
        is_openai_host = _OPENAI_HOST_PATTERN.fullmatch(urlsplit(model.base_url or "").hostname or "")
        is_compatible_server = settings.provider in _OPENAI_FORMAT_PROVIDERS and not is_openai_host
        model = _override_profile(model, provider, is_compatible_server=is_compatible_server)
    except ModelError:
        raise
    except Exception as error:  # Each SDK has its own exception class for a missing key or region.
        raise _convert_setup_error(error, settings, key_variable) from None
    # The per-request setting would copy the client on every call.
    has_retries_disabled = hasattr(provider.client, "max_retries")
    if has_retries_disabled:
        provider.client.max_retries = 0
    api_keys = (api_key,) if api_key else ()
    return ProviderConnection(model, http_client, api_keys, key_variable, has_retries_disabled, is_compatible_server)


def _get_provider_class(settings: ModelSettings) -> type[Provider[Any]]:
    try:
        return infer_provider_class(settings.provider)
    except ValueError:
        if matches := get_close_matches(settings.provider, _SUGGESTED_PROVIDERS, n=1):
            hint = f"Did you mean {matches[0]}:{settings.model_id}?"
        else:
            hint = f"Common providers are {', '.join(_SUGGESTED_PROVIDERS)}."
        message = f"{settings.model}: there is no provider {settings.provider!r}."
        raise ModelError("blocked", message, code="unknown_provider", hint=hint) from None


def _find_default_key_variable(provider_class: type[Provider[Any]], settings: ModelSettings) -> str | None:
    """Return the first of the provider's standard API key variables that is set."""
    is_gateway = settings.provider.startswith("gateway/")
    variables = ("PYDANTIC_AI_GATEWAY_API_KEY",) if is_gateway else provider_class.credential_env_vars
    return next((variable for variable in variables if os.environ.get(variable, "").strip()), None)


def _create_provider(
    provider_class: type[Provider[Any]], settings: ModelSettings, api_key: str | None, http_client: httpx2.AsyncClient
) -> Provider[Any]:
    if settings.base_url:
        # The placeholder stops the SDK from sending the provider's standard key to another server.
        api_key = api_key or _PLACEHOLDER_API_KEY
    if settings.provider.startswith("gateway/"):
        upstream_provider = settings.provider.removeprefix("gateway/")
        return gateway_provider(upstream_provider, api_key=api_key, base_url=settings.base_url)
    parameters = inspect.signature(provider_class).parameters
    arguments: dict[str, Any] = {}
    if "http_client" in parameters and re.search("httpx2|HTTPClient", str(parameters["http_client"].annotation)):
        arguments["http_client"] = http_client
    if settings.base_url:
        url_parameter = next((name for name in _BASE_URL_PARAMETERS if name in parameters), None)
        if url_parameter is None:
            raise ModelError(
                "blocked",
                f"{settings.model} does not support base_url.",
                code="unsupported_base_url",
                hint="For a server that implements OpenAI's API, name the model openai-chat:NAME.",
            )
        arguments[url_parameter] = settings.base_url
    if api_key and "api_key" in parameters:
        arguments["api_key"] = api_key
    return provider_class(**arguments)


def _override_profile(model: Model, provider: Provider[Any], *, is_compatible_server: bool) -> Model:
    """Return a model of the same class and name, with the profile settings that Gatewright needs."""
    overrides: dict[str, Any] = {"thinking_tags": _UNUSED_THINKING_TAGS}
    if is_compatible_server:
        # These servers use a native schema only to mask tokens, so the model sees it only if the prompt has it.
        overrides["native_output_requires_schema_in_instructions"] = True
        # Many chat templates reject a second system message.
        overrides["openai_chat_supports_multiple_system_messages"] = False
    model_class = cast(Callable[..., Model], type(model))
    return model_class(model.model_name, provider=provider, profile={**model.profile, **overrides})


def _convert_setup_error(error: Exception, settings: ModelSettings, key_variable: str | None) -> ModelError:
    if isinstance(error, ImportError):
        match = re.search(r"pydantic-ai-slim\[[\w,-]+\]", str(error))
        package = match[0] if match else f"pydantic-ai-slim[{settings.provider}]"
        return ModelError(
            "blocked",
            f"{settings.model} needs a package that is not installed.",
            code="missing_dependency",
            hint=f"Install it with: pip install '{package}'",
        )
    if isinstance(error, UserError) and (match := re.search(r"`([A-Z0-9_]+)` environment variable", str(error))):
        return ModelError(
            "blocked",
            f"{settings.model} needs {match[1]}.",
            code="missing_environment_variable",
            hint=f"Set it with: export {match[1]}=...",
        )
    classification = ErrorClassification("blocked", "provider_setup_failed")
    return build_model_error(
        classification, settings.model, str(error), api_keys=[os.environ.get(key_variable or "", "")]
    )

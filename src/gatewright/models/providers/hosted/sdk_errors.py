"""Conversion of the exceptions of pydantic-ai and of the SDKs to `ModelError`."""

import aiohttp
from pydantic_ai import exceptions

from gatewright.models.errors import build_model_error, classify_error, parse_retry_after
from gatewright.models.protocol import ModelError
from gatewright.models.providers.hosted.billing import measure_failure
from gatewright.models.providers.hosted.connection import ProviderConnection
from gatewright.models.providers.hosted.transport import RawResponse
from gatewright.models.settings import ModelSettings
from gatewright.types import FailureCategory

_CATEGORY_BY_EXCEPTION: dict[type[Exception], FailureCategory] = {
    exceptions.ModelQuotaExceededError: "blocked",
    exceptions.ModelAuthenticationError: "blocked",
    exceptions.ModelNotFoundError: "blocked",
    exceptions.ModelContextWindowExceededError: "invalid_request",
    exceptions.ModelRateLimitError: "rate_limit",
    exceptions.ContentFilterError: "refused",
    exceptions.OutputTokenLimitExceeded: "truncated",
}
_UNSENT_REQUEST_ERRORS = (
    exceptions.ModelRequestRejectedError,
    exceptions.UserError,
    NotImplementedError,
    UnicodeEncodeError,
)
"""These are raised before the request is sent, as for a file type that the API does not accept."""


def convert_sdk_error(
    error: Exception, settings: ModelSettings, connection: ProviderConnection, raw_response: RawResponse
) -> ModelError:
    """Return the `ModelError` for an exception that a request raised, with the usage that may have been billed."""
    status, headers, body = None, None, ""
    message = str(error) or type(error).__name__
    sdk_category = _find_sdk_category(error)
    if isinstance(error, exceptions.ModelHTTPError):
        status, headers, body = error.status_code, error.headers, str(error.body or "")
        message = f"HTTP {status}: {extract_error_message(error.body)}"
        if error.suggested_model_id:
            message += f" Did you mean {error.suggested_model_id}?"
    elif isinstance(error, exceptions.ModelConnectionError):
        sdk_category = "transient"
        root_cause = _list_causes(error)[-1]
        message = f"no response from {connection.model.base_url}: {str(root_cause) or type(root_cause).__name__}"
    elif isinstance(error, exceptions.UnexpectedModelBehavior):
        sdk_category = sdk_category or "transient"
    elif isinstance(error, _UNSENT_REQUEST_ERRORS) or type(error) is RuntimeError:
        sdk_category = sdk_category or "invalid_request"
    else:
        status = getattr(error.__cause__, "status_code", None)  # A redirect has its status only in the cause.
    retry_after = parse_retry_after(headers or {}, body)
    classification = classify_error(status, body or message, sdk_category=sdk_category, retry_after=retry_after)
    if classification.code == "invalid_api_key":
        classification = classification._replace(hint=_get_api_key_hint(connection.api_key_variable))
    may_be_billed = _may_be_billed(error, classification.category, raw_response)
    return build_model_error(
        classification,
        settings.model,
        message,
        api_keys=connection.api_keys,
        retry_after=retry_after,
        status=status or raw_response.status,
        usage=measure_failure(settings, raw_response, may_be_billed=may_be_billed),
    )


def extract_error_message(body: object) -> str:
    """Return the innermost `error`, `message` or `detail` value of an error response's body."""
    while isinstance(body, dict) and (detail := body.get("error") or body.get("message") or body.get("detail")):
        body = detail
    return str(body or "no reason given")


def _find_sdk_category(error: Exception) -> FailureCategory | None:
    for exception_class, category in _CATEGORY_BY_EXCEPTION.items():
        if isinstance(error, exception_class):
            return category
    return None


def _get_api_key_hint(variable: str | None) -> str:
    if variable:
        return f"Set a valid key with: export {variable}=..."
    return "Set api_key_env to the name of the variable that holds the key."


def _may_be_billed(error: Exception, category: FailureCategory, raw_response: RawResponse) -> bool:
    """Return whether the provider may have generated tokens for a request that failed with `error`."""
    if category == "malformed":  # The provider rejected its own model's output.
        return True
    if raw_response.status is not None:
        # A JSON body with an error other than a server failure is a rejection, even with status 200.
        return raw_response.status == 200 and (category == "transient" or raw_response.body is None)
    if isinstance(error, exceptions.ModelConnectionError):
        # The aiohttp transport also reports the phase "connect" for a server that disconnects after the request.
        return error.phase not in ("pool", "connect") or any(
            isinstance(cause, aiohttp.ServerDisconnectedError | aiohttp.ClientOSError)
            and not isinstance(cause, aiohttp.ClientConnectorError)
            for cause in _list_causes(error)
        )
    return isinstance(error, exceptions.UnexpectedModelBehavior)


def _list_causes(error: BaseException) -> list[BaseException]:
    """Return `error`, followed by its chain of causes."""
    return [error, *_list_causes(error.__cause__)] if error.__cause__ else [error]

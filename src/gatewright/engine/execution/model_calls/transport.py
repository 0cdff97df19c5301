"""Sends one request to a model and waits for its reply. It records nothing."""

import asyncio

from gatewright._text import format_exception
from gatewright.engine.execution.model_calls.request import UnboundRequest
from gatewright.models.protocol import BilledUsage, ModelError, Reply, Request
from gatewright.models.registry import ModelEndpoint


async def send_request(
    endpoint: ModelEndpoint, request: UnboundRequest, node_label: str, timeout_seconds: float
) -> Reply | ModelError:
    """Return the reply, or the error in its place."""
    template = request.template
    model_request = Request(
        request.prefix.examples + request.messages,
        template.system,
        template.output.reply_schema,
        template.temperature,
        template.max_tokens or endpoint.settings.max_tokens,
        node_label,
    )
    try:
        async with asyncio.timeout(timeout_seconds):
            return await endpoint.model.complete(model_request)
    except TimeoutError:
        # The provider may finish the request and bill it.
        return ModelError("transient", f"No reply came within {timeout_seconds:g} s.", usage=BilledUsage())
    except ModelError as error:
        return error
    except Exception as error:
        return ModelError("bug", format_exception(error))

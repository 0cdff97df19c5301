"""`HostedModel`, which defers the import of pydantic-ai and of the SDKs until it is prepared."""

import asyncio
from typing import override

from gatewright.models.pricing import compute_listed_cost
from gatewright.models.protocol import DiagnosticResult, Model, Reply, Request
from gatewright.models.settings import ModelSettings
from gatewright.models.setup_checks import check_connection, check_price
from gatewright.models.thinking import compute_output_limit
lazy from gatewright.models.providers.hosted.client import HostedClient

_RETRY_FACTORS = {"bedrock": 5, "xai": 5}
"""The requests per call of the SDKs whose retries cannot be disabled: the defaults of botocore and gRPC."""


class HostedModel(Model):
    """A model that is called over HTTP through pydantic-ai.

    Args:
        settings: The model's settings. `settings.model` is a pydantic-ai model name.
    """

    reports_cost = True

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.name = settings.model
        self.timeout = settings.timeout or self.timeout
        self.retry_factor = _RETRY_FACTORS.get(settings.provider.removeprefix("gateway/"), 1)
        self._client: HostedClient | None = None
        self._client_lock = asyncio.Lock()

    @override
    async def prepare(self) -> None:
        await self._get_client()

    @override
    async def complete(self, request: Request) -> Reply:
        client = self._client or await self._get_client()
        return await client.complete(request)

    @override
    def get_output_limit(self, max_tokens: int | None) -> int | None:
        if self._client:
            return self._client.get_output_limit(max_tokens)
        return compute_output_limit(max_tokens or self.settings.max_tokens, self.settings.effort)

    @override
    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        cost = self.settings.compute_cost(input_tokens, output_tokens)
        return compute_listed_cost(self.name, input_tokens, output_tokens) if cost is None else cost

    @override
    async def check_setup(self) -> list[DiagnosticResult]:
        connection = (await self._get_client()).connection
        variable = connection.api_key_variable
        key_source = f"the key in {variable}" if variable else "no key from the environment"
        results = [DiagnosticResult(True, f"{self.name} uses {key_source}.")]
        if connection.model.base_url:
            results.append(await check_connection(self.name, connection.model.base_url))
        return [*results, check_price(self)]

    @override
    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    async def _get_client(self) -> HostedClient:
        async with self._client_lock:
            if self._client is None:
                # The lambda resolves the lazy import in the thread, because it would block the loop for seconds.
                self._client = await asyncio.to_thread(lambda: HostedClient(self.settings))
            return self._client

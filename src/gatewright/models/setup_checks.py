"""Checks that several providers use in `Model.check_setup`."""

import asyncio
from urllib.parse import urlsplit
lazy from urllib.request import getproxies, proxy_bypass

from gatewright.models.protocol import DiagnosticResult, Model

_CONNECT_TIMEOUT_SECONDS = 5


async def check_connection(model_name: str, base_url: str) -> DiagnosticResult:
    """Open a TCP connection to the host of `base_url`, and close it without sending data."""
    url = urlsplit(base_url)
    host = url.hostname or ""
    port = url.port or (80 if url.scheme == "http" else 443)
    if url.scheme in getproxies() and not proxy_bypass(host):
        return DiagnosticResult(True, f"{model_name} connects to {host} through a proxy, which was not tested.")
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
            _, writer = await asyncio.open_connection(host, port)
    except OSError as error:
        message = f"{model_name} cannot reach {host}:{port} ({str(error) or 'timed out'})."
        return DiagnosticResult(False, message, "Start the server, or check the URL and the network.")
    writer.close()
    return DiagnosticResult(True, f"{model_name} reaches {host}:{port}.")


def check_price(model: Model) -> DiagnosticResult:
    """Report the price of `model`. An unknown price passes, because only a cost budget requires one."""
    # A request of a million tokens would select the long-context tier of some models.
    input_cost, output_cost = model.price(1000, 0), model.price(0, 1000)
    if input_cost is None or output_cost is None:
        message = f"{model.name} has no known price. A cost budget needs input_price and output_price."
    else:
        prices = f"${input_cost * 1000:g} (input) and ${output_cost * 1000:g} (output)"
        message = f"{model.name} costs {prices} per million tokens."
    return DiagnosticResult(True, message)

"""Reading a provider's API key from the environment."""

import os

from gatewright.models.protocol import ModelError


def read_api_key(variable: str, model_name: str) -> str:
    """Return the key in the environment variable `variable`, or raise a `blocked` error if it is unset or invalid."""
    api_key = os.environ.get(variable, "").strip()
    if not api_key:
        raise ModelError(
            "blocked",
            f"{model_name} needs an API key, and {variable} is not set.",
            code="missing_api_key",
            hint=f"Set it with: export {variable}=...",
        )
    if not (api_key.isascii() and api_key.isprintable()):
        raise ModelError(
            "blocked",
            f"{variable} contains a character that is not printable ASCII.",
            code="invalid_api_key",
            hint=f"Set it again with: export {variable}=...",
        )
    return api_key

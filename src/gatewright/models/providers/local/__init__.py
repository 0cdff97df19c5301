"""The provider that runs a model on this machine with llama.cpp."""

from gatewright.models.providers.local.model import LocalModel

__all__ = ["LocalModel"]

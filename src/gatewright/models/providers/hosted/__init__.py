"""The provider for every model that pydantic-ai supports."""

from gatewright.models.providers.hosted.model import HostedModel

__all__ = ["HostedModel"]

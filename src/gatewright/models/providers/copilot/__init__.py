"""The provider that uses the GitHub Copilot CLI as a model."""

from gatewright.models.providers.copilot.model import CopilotModel

__all__ = ["CopilotModel"]

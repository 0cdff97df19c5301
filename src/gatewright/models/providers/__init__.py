"""The table of providers, which maps the prefix of a model name to the class that implements it.

A provider that pydantic-ai supports needs no code, because `HostedModel` serves every prefix that is not in the table.
To add any other provider:

1. Subclass `protocol.Model` in a new subpackage. The constructor takes a `ModelSettings` and sets `self.name`, and only
   `complete` is required. Import an SDK with `lazy import` and load it in `prepare`. Convert its errors with
   `errors.classify_error`.
2. Add the prefix and the class to `PROVIDERS`.
3. If the prefix works with no model id, add it to `_PROVIDERS_WITH_DEFAULT_MODEL` in `settings.py`.
"""

from collections.abc import Callable, Mapping

from gatewright.models.protocol import Model
from gatewright.models.providers.copilot import CopilotModel
from gatewright.models.providers.hosted import HostedModel
from gatewright.models.providers.local import LocalModel
from gatewright.models.settings import ModelSettings, parse_model_settings

__all__ = ["DEFAULT_PROVIDER", "PROVIDERS", "create_model"]

type ModelFactory = Callable[[ModelSettings], Model]

PROVIDERS: Mapping[str, ModelFactory] = {
    "copilot": CopilotModel,
    "local": LocalModel,
}
DEFAULT_PROVIDER: ModelFactory = HostedModel


def create_model(settings: ModelSettings | str) -> Model:
    """Create a model. It loads nothing and sends nothing until its `prepare` method is called.

    Args:
        settings: The model's settings, or its name, such as `"anthropic:claude-haiku-4-5"`.

    Returns:
        The model, with `is_real` set.

    Raises:
        UsageError: A setting is invalid.
    """
    settings = parse_model_settings(settings)
    model = PROVIDERS.get(settings.provider, DEFAULT_PROVIDER)(settings)
    model.is_real = True
    return model

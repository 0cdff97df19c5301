"""Resolution of roles to models. A `ModelRegistry` creates `RoleBindings`, which map roles to `ModelEndpoint`s."""

import asyncio
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from gatewright._text import compute_hash
from gatewright.clock import Clock
from gatewright.errors import UsageError
from gatewright.graph.nodes.function import DEFAULT_ROLE
from gatewright.models.protocol import Model
from gatewright.models.rate_limit.limiter import RateLimiter
from gatewright.models.rate_limit.pool import RateLimiterPool, SharedLimiterFactory
from gatewright.models.settings import ModelSettings, parse_model_settings
lazy from gatewright.models.providers import create_model

type ModelChoice = str | ModelSettings | Model | Sequence[str | ModelSettings | Model]
"""A model, or a model followed by its fallbacks."""

_DEFAULT_MODEL = "local"
_IDENTITY_FIELDS = ("model", "effort", "max_tokens")
"""The settings that can change a reply, unlike rate limits, prices and URLs. Stored hashes depend on this order."""
_ENGINE_FIELDS = {"timeout", "max_tokens", "requests_per_minute", "tokens_per_minute"}
"""The engine applies these settings itself, so endpoints that differ only in them share one `Model`."""


class ModelEndpoint:
    """A model with one set of settings. All runs of an engine share it.

    Attributes:
        model: The model.
        settings: Its settings, without fallbacks.
        rate_limiter: The limiter of all endpoints with this model name and `base_url`.
        identity: The JSON of the settings that can change a reply. It is part of each request's hash.
        is_ready: Whether `prepare` has succeeded.
    """

    def __init__(self, model: Model, settings: ModelSettings, rate_limiter: RateLimiter) -> None:
        self.model = model
        self.settings = settings
        self.rate_limiter = rate_limiter
        self.identity = settings.model_dump_json(include=set(_IDENTITY_FIELDS), exclude_none=True)
        self.is_ready = False
        self._prepare_task: asyncio.Task[None] | None = None

    @cached_property
    def is_priced(self) -> bool:
        """Whether the model's price is known."""
        return self.model.price(1, 1) is not None

    async def prepare(self) -> None:
        """Prepare the model. Concurrent callers share one attempt, which continues if a caller is cancelled."""
        if self._prepare_task is None or self._prepare_task.done():
            self._prepare_task = asyncio.ensure_future(self.model.prepare())
            self._prepare_task.add_done_callback(self._update_readiness)
        await asyncio.shield(self._prepare_task)

    def _update_readiness(self, task: asyncio.Task[None]) -> None:
        self.is_ready = not task.cancelled() and task.exception() is None


class RoleBindings:
    """The endpoints that serve each role of one graph.

    Attributes:
        endpoints_by_role: For each role, the primary endpoint followed by its fallbacks.
        serialized: The bindings as JSON, which is stored with the graph's version.
        identity: See `compute_bindings_identity`.
    """

    def __init__(self, endpoints_by_role: dict[str, list[ModelEndpoint]], overridden_roles: set[str]) -> None:
        self.endpoints_by_role = endpoints_by_role
        entries = {
            role: {
                "chosen": role in overridden_roles,
                "models": [endpoint.settings.model_dump(exclude_defaults=True) for endpoint in endpoints],
            }
            for role, endpoints in endpoints_by_role.items()
        }
        self.serialized = json.dumps(entries)
        self.identity = compute_bindings_identity(self.serialized)

    @property
    def request_factors(self) -> dict[str, int]:
        """For each role, the maximum number of requests that one attempt on each of its endpoints sends."""
        return {
            role: sum(endpoint.model.retry_factor for endpoint in endpoints)
            for role, endpoints in self.endpoints_by_role.items()
        }

    def require_prices(self) -> None:
        """Raise `UsageError` if the price of any endpoint is unknown. A cost budget needs every price."""
        for endpoint in chain.from_iterable(self.endpoints_by_role.values()):
            if not endpoint.is_priced:
                raise UsageError(
                    f"The price of {endpoint.settings.model} is unknown, so a cost budget cannot be enforced.",
                    code="unknown_price",
                    hint="Set its input_price and output_price in gatewright.toml, or budget calls or tokens.",
                )


def compute_bindings_identity(serialized_bindings: str) -> str:
    """Return a hash of each role's primary model, over only the settings that can change a reply."""
    parts = []
    for role, entry in json.loads(serialized_bindings).items():
        primary_settings = entry["models"][0]
        parts.append(f"{role} {[primary_settings.get(name) for name in _IDENTITY_FIELDS]}")
    return compute_hash(*parts)


class ModelRegistry:
    """Resolves roles to endpoints, and owns the models and rate limiters of one engine.

    Args:
        overrides: The caller's models by role, from `Engine(models=...)` or `--model`. They take precedence.
        project_models: The models by role from `gatewright.toml`.
        clock: The clock of the rate limiters.

    Raises:
        UsageError: A value of `overrides` is not a valid model.
    """

    def __init__(
        self, overrides: Mapping[str, ModelChoice], project_models: Mapping[str, ModelSettings], clock: Clock
    ) -> None:
        self._caller_models: dict[str, Model] = {}
        """The `Model` instances in `overrides`, by name. The caller closes them."""
        self._project_chains = {role: _flatten_fallbacks(settings) for role, settings in project_models.items()}
        self._override_chains = {role: self._build_chain(choice, role) for role, choice in overrides.items()}
        self._endpoints: dict[ModelSettings, ModelEndpoint] = {}
        all_settings = chain(*self._override_chains.values(), *self._project_chains.values())
        self._rate_limiters = RateLimiterPool(all_settings, clock)

    @property
    def has_assignments(self) -> bool:
        """Whether the caller or `gatewright.toml` assigns a model to any role."""
        return bool(self._override_chains or self._project_chains)

    def validate_roles(self, graph_roles: Iterable[str]) -> None:
        """Check that each role in `overrides` exists. A misspelled role would leave its nodes on another model.

        The roles in `gatewright.toml` are not checked, because that file serves every graph of a project.

        Args:
            graph_roles: The roles of all the graphs that the overrides apply to.

        Raises:
            UsageError: A role other than `default` is not in `graph_roles`. The code is `unknown_role`.
        """
        valid_roles = set(graph_roles)
        unknown_roles = self._override_chains.keys() - valid_roles - {DEFAULT_ROLE}
        if unknown_roles:
            hint = f"The roles are: {', '.join(sorted(valid_roles))}." if valid_roles else "No node calls a model."
            raise UsageError(f"No node has the role {min(unknown_roles)}.", code="unknown_role", hint=hint)

    def bind_roles(
        self, roles: Sequence[str], stored_bindings: str = "{}", *, allow_model_change: bool = False
    ) -> RoleBindings:
        """Resolve `roles` to endpoints. A role with no assignment uses that of `default`, or else the local model.

        Args:
            roles: The roles of a graph.
            stored_bindings: For a stored run, its `RoleBindings.serialized`. The run keeps these models unless the
                caller overrides them.
            allow_model_change: Whether `gatewright.toml` may replace a stored model that was not an override, as it
                may for a run that its model has blocked.
        """
        stored_entries = json.loads(stored_bindings)
        endpoints_by_role = {}
        overridden_roles = set()
        for role in roles:
            is_assigned = role in self._override_chains or role in self._project_chains
            assigned_role = role if is_assigned else DEFAULT_ROLE
            settings_chain = self._override_chains.get(assigned_role) or self._project_chains.get(assigned_role)
            if assigned_role in self._override_chains:
                overridden_roles.add(role)
            elif role in stored_entries:
                stored_chain = [_restore_settings(fields) for fields in stored_entries[role]["models"]]
                if stored_entries[role]["chosen"]:
                    overridden_roles.add(role)
                is_pinned = role in overridden_roles or not allow_model_change
                if settings_chain is None or (is_pinned and settings_chain[0].model != stored_chain[0].model):
                    settings_chain = stored_chain
            settings_chain = settings_chain or [ModelSettings(model=_DEFAULT_MODEL)]
            endpoints_by_role[role] = [self._get_endpoint(settings) for settings in settings_chain]
        return RoleBindings(endpoints_by_role, overridden_roles)

    def share_rate_limits(self, create_limiter: SharedLimiterFactory) -> None:
        """Enforce the configured rate limits across processes, with the limiters that `create_limiter` returns."""
        self._rate_limiters.share_limits(create_limiter)
        for settings, endpoint in self._endpoints.items():
            endpoint.rate_limiter = self._rate_limiters.get_limiter(settings, endpoint.model)

    async def close(self) -> None:
        """Close each model that the registry created."""
        models_by_id = {
            id(endpoint.model): endpoint.model
            for endpoint in self._endpoints.values()
            if endpoint.settings.model not in self._caller_models
        }
        for model in models_by_id.values():
            await model.close()

    def _build_chain(self, choice: ModelChoice, role: str) -> list[ModelSettings]:
        """Return the settings of the primary model in `choice`, followed by those of its fallbacks."""
        if isinstance(choice, list | tuple):
            return [settings for item in choice for settings in self._build_chain(item, role)]
        if isinstance(choice, Model):
            return [ModelSettings.model_construct(model=self._register_caller_model(choice, role))]
        settings = parse_model_settings(choice, f"The model for {role}")
        if isinstance(choice, str):
            # A bare name inherits the limits, URL and prices that gatewright.toml sets for that model.
            candidates = chain(self._project_chains.get(role, []), *self._project_chains.values())
            settings = next((candidate for candidate in candidates if candidate.model == settings.model), settings)
        return _flatten_fallbacks(settings)

    def _register_caller_model(self, model: Model, role: str) -> str:
        """Return the name under which `model` is registered, with a suffix if another instance has the same name."""
        name = model.name
        if self._caller_models.get(name, model) is not model:
            name = f"{name} ({role} {len(self._caller_models)})"
        self._caller_models[name] = model
        return name

    def _get_endpoint(self, settings: ModelSettings) -> ModelEndpoint:
        if settings not in self._endpoints:
            model = self._caller_models.get(settings.model) or self._find_model(settings) or create_model(settings)
            self._endpoints[settings] = ModelEndpoint(model, settings, self._rate_limiters.get_limiter(settings, model))
        return self._endpoints[settings]

    def _find_model(self, settings: ModelSettings) -> Model | None:
        """Return an existing model that can serve `settings`, so that a local model is not loaded twice."""
        provider_fields = settings.model_dump(exclude=_ENGINE_FIELDS)
        for endpoint in self._endpoints.values():
            if endpoint.settings.model_dump(exclude=_ENGINE_FIELDS) == provider_fields:
                return endpoint.model
        return None


def _flatten_fallbacks(settings: ModelSettings) -> list[ModelSettings]:
    """Return `settings` and its nested fallbacks in depth-first order, each with an empty `fallbacks`."""
    settings_chain = [settings.model_copy(update={"fallbacks": ()})]
    for fallback in settings.fallbacks:
        settings_chain += _flatten_fallbacks(fallback)
    return settings_chain


def _restore_settings(stored_fields: dict[str, Any]) -> ModelSettings:
    # The name of a caller's `Model` would fail validation. Lists become tuples, so that the settings are hashable.
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in stored_fields.items()
    }
    return ModelSettings.model_construct(**fields)

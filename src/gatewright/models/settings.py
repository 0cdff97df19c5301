"""`ModelSettings`, and the loader of a project's `gatewright.toml`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
lazy import tomllib
lazy from difflib import get_close_matches

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from gatewright.errors import UsageError
from gatewright.store.factory import get_store_path
from gatewright.store.project import DEFAULT_STORE, SETTINGS_FILE, find_project_directory

_TOP_LEVEL_KEYS = ("db", "models", "trace")
_SECRET_KEYS = ("api_key", "apikey", "key", "token", "password")
_PROVIDERS_WITH_DEFAULT_MODEL = ("local", "copilot")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

Trace = bool | Literal["content"]
"""Whether to create OpenTelemetry spans. With `"content"`, they include prompts and replies."""
_PositiveInt = Annotated[int, Field(gt=0)]
_PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class ModelSettings(BaseModel):
    """A model and the options for calling it. A model name is accepted wherever settings are.

    Runs store these settings, so no field may hold a secret.

    Attributes:
        model: The name, as `PROVIDER:NAME` or `local`.
        effort: The reasoning effort, one of `EFFORTS`. It is sent only if set.
        max_tokens: The token limit of an answer, for nodes that set none.
        timeout: The timeout of one request in seconds.
        requests_per_minute: The maximum request rate.
        tokens_per_minute: The maximum number of input and output tokens in any 60 seconds.
        concurrency: The maximum number of open requests.
        fallbacks: The models to try, in order, if this one fails.
        base_url: The URL of a server to use instead of the provider's.
        api_key_env: The name of the environment variable that holds the API key.
        input_price: US dollars per million input tokens, instead of the listed price.
        output_price: US dollars per million output tokens, instead of the listed price.
        allow: The tools that a Copilot model may use.
        deny: The tools that a Copilot model may not use, even if `allow` includes them.
        plan: Whether a Copilot model runs in plan mode.
        working_directory: The directory in which a Copilot model's tools run.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)

    model: str
    effort: str | None = None
    max_tokens: _PositiveInt | None = None
    timeout: _PositiveFloat | None = None
    requests_per_minute: _PositiveFloat | None = None
    tokens_per_minute: _PositiveFloat | None = None
    concurrency: _PositiveInt | None = None
    fallbacks: tuple[ModelSettings, ...] = ()
    base_url: str | None = None
    api_key_env: str | None = None
    input_price: _Price | None = None
    output_price: _Price | None = None
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    plan: bool = False
    working_directory: str | None = None

    @property
    def provider(self) -> str:
        """The part of `model` before the first colon."""
        return self.model.partition(":")[0]

    @property
    def model_id(self) -> str:
        """The part of `model` after the first colon, or an empty string if it has no colon."""
        return self.model.partition(":")[2]

    def compute_cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """Compute the cost of a request from `input_price` and `output_price`.

        Args:
            input_tokens: The number of input tokens.
            output_tokens: The number of output tokens.

        Returns:
            The cost in US dollars, or None if the prices are not set.
        """
        if self.input_price is None or self.output_price is None:
            return None
        return (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6

    @model_validator(mode="before")
    @classmethod
    def _expand_name(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @field_validator("fallbacks", "allow", "deny", mode="before")
    @classmethod
    def _wrap_single_item(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str | dict | ModelSettings) else value

    @field_validator("model")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if "://" in name:
            raise ValueError('expected a name such as "openai-chat:NAME", got a URL. Put the URL in base_url')
        provider, colon, model_id = name.strip().partition(":")
        if not provider or (colon and not model_id.strip()):
            raise ValueError('a model needs a name, such as "local" or "anthropic:claude-haiku-4-5"')
        if not colon and provider.lower() not in _PROVIDERS_WITH_DEFAULT_MODEL:
            raise ValueError('the name has no provider. Write PROVIDER:NAME, such as "openai:NAME" or "anthropic:NAME"')
        return f"{provider.strip().lower()}:{model_id.strip()}" if colon else provider.lower()

    @field_validator("effort")
    @classmethod
    def _validate_effort(cls, effort: str | None) -> str | None:
        if effort is not None and effort.lower() not in EFFORTS:
            raise ValueError(f"must be one of {', '.join(EFFORTS)}")
        return effort and effort.lower()

    @field_validator("base_url")
    @classmethod
    def _validate_base_url(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if "@" in url or parts.query or parts.fragment:
                raise ValueError(
                    "runs store this URL, so it cannot contain a user, a password or a query. "
                    "Put the key in an environment variable, and set api_key_env to the variable's name"
                )
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("must start with http:// or https://")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _validate_variable_name(cls, name: str | None) -> str | None:
        # The second pattern detects a key that is also a valid name: 20 characters without an underscore, and a digit.
        if name is not None and (not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) or re.search(r"(?=.*\d)[^_]{20}", name)):
            raise ValueError("must be the uppercase name of an environment variable, such as MY_API_KEY, never the key")
        return name

    @model_validator(mode="after")
    def _validate_field_combinations(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("set both input_price and output_price, or neither")
        if (self.allow or self.deny or self.plan or self.working_directory) and not self.model.startswith("copilot:"):
            raise ValueError("allow, deny, plan and working_directory are only for copilot: models")
        return self


@dataclass(frozen=True)
class Settings:
    """The contents of a project's `gatewright.toml`.

    Attributes:
        db: The path or PostgreSQL URL of the store, if the file sets one.
        models: The settings of each role.
        trace: Whether to create OpenTelemetry spans. With `"content"`, they include prompts and replies.
        directory: The project directory.
    """

    db: str | None = None
    models: dict[str, ModelSettings] = field(default_factory=dict)
    trace: Trace = False
    directory: Path = field(default=Path(), compare=False)

    @property
    def store_location(self) -> str:
        """`db`, or the path of the default store in the project directory."""
        return self.db or str(self.directory / DEFAULT_STORE)


def load_settings(folder: Path | None = None) -> Settings:
    """Load a project's `gatewright.toml`. Relative paths in the file are relative to the file.

    Args:
        folder: Any directory of the project. Defaults to the current directory.

    Returns:
        The settings, or the defaults if the project has no `gatewright.toml`.

    Raises:
        UsageError: The file cannot be read, or it has an unknown key or an invalid value.
    """
    directory = find_project_directory(folder or Path())
    path = directory / SETTINGS_FILE
    if not path.exists():
        return Settings(directory=directory)
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read as TOML in UTF-8: {error}", code="unreadable_settings") from None
    _validate_top_level(table, path)
    models = {
        role: _resolve_paths(parse_model_settings(value, f"{path}: models.{role}"), directory)
        for role, value in table.get("models", {}).items()
    }
    db = table.get("db")
    if db and (store_path := get_store_path(db)):
        db = str(directory / store_path)
    return Settings(db, models, table.get("trace", False), directory)


def _validate_top_level(table: dict[str, Any], path: Path) -> None:
    """Raise `UsageError` for an unknown key or an invalid value. No value is quoted, because it may be a secret."""
    for key in table:
        if key not in _TOP_LEVEL_KEYS:
            hint = _suggest_key(key, _TOP_LEVEL_KEYS)
            raise UsageError(f"{path}: there is no setting {key!r}.", code="unknown_setting", hint=hint)
    if table.get("trace", False) not in (True, False, "content"):
        raise UsageError(
            f'{path}: trace must be true, false or "content".',
            code="invalid_setting",
            hint='Use "content" to include prompts and replies in the spans.',
        )
    if not isinstance(table.get("db"), str | None):
        raise UsageError(
            f"{path}: db must be a string, got {type(table['db']).__name__}.",
            code="invalid_setting",
            hint='Write a path or a PostgreSQL URL in quotes, such as db = "runs.db".',
        )
    roles = table.get("models", {})
    if not isinstance(roles, dict):
        raise UsageError(
            f"{path}: models must be a table of roles, got {type(roles).__name__}.",
            code="invalid_setting",
            hint='Write [models], and under it default = "local".',
        )
    # "plan" is a setting, but also a plausible name for a role.
    misplaced_keys = roles.keys() & (ModelSettings.model_fields.keys() - {"plan"})
    if misplaced_keys:
        raise UsageError(
            f"{path}: {min(misplaced_keys)} is a setting, not a role.",
            code="invalid_setting",
            hint="Put it under [models.default].",
        )


def _resolve_paths(settings: ModelSettings, directory: Path) -> ModelSettings:
    update: dict[str, Any] = {
        "fallbacks": tuple(_resolve_paths(fallback, directory) for fallback in settings.fallbacks)
    }
    if settings.working_directory:
        update["working_directory"] = str(directory / Path(settings.working_directory).expanduser())
    return settings.model_copy(update=update)


def parse_model_settings(value: object, location: str = "model") -> ModelSettings:
    """Convert a model name, a mapping or a `ModelSettings` to validated settings.

    Raises:
        UsageError: `value` is invalid. The message has one line for each problem, which starts with `location` and
            includes the fix. It quotes no value, because a value may be a secret.
    """
    try:
        return ModelSettings.model_validate(value)
    except ValidationError as error:
        unknown_key_lines, invalid_value_lines = [], []
        for detail in error.errors():
            key_path = [location, *map(str, detail["loc"])]
            if detail["type"] == "extra_forbidden":
                key = key_path.pop()
                hint = _suggest_key(key, ModelSettings.model_fields)
                unknown_key_lines.append(f"{'.'.join(key_path)}: there is no setting {key!r}. {hint}")
            else:
                invalid_value_lines.append(f"{'.'.join(key_path)}: {detail['msg'].removeprefix('Value error, ')}.")
        code = "unknown_setting" if unknown_key_lines else "invalid_setting"
        raise UsageError("\n".join(unknown_key_lines + invalid_value_lines), code=code) from None


def _suggest_key(unknown_key: str, valid_keys: Iterable[str]) -> str:
    if unknown_key.lower().replace("-", "_") in _SECRET_KEYS:
        return "Put the secret in an environment variable, and set api_key_env to the variable's name."
    if matches := get_close_matches(unknown_key.lower(), valid_keys, n=1):
        return f"Did you mean {matches[0]!r}?"
    return f"The settings are {', '.join(valid_keys)}."

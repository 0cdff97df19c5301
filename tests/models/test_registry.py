"""`ModelRegistry` validates roles and binds them to endpoints."""

import pytest

from gatewright.clock import Clock
from gatewright.errors import UsageError
from gatewright.models.registry import ModelRegistry
from gatewright.models.settings import ModelSettings


def build_registry(overrides=None, **project_models):
    project_settings = {role: ModelSettings.model_validate(value) for role, value in project_models.items()}
    return ModelRegistry(overrides or {}, project_settings, Clock())


def get_model_names(bindings, role):
    return [endpoint.settings.model for endpoint in bindings.endpoints_by_role[role]]


@pytest.mark.parametrize("graph_roles", [["judge", "fast"], []])
def test_override_of_an_unknown_role_is_rejected(graph_roles):
    with pytest.raises(UsageError, match="jduge") as exc_info:
        build_registry({"jduge": "local"}).validate_roles(graph_roles)
    assert exc_info.value.code == "unknown_role"
    assert ", ".join(sorted(graph_roles)) in exc_info.value.hint


def test_default_role_and_project_roles_need_no_node():
    registry = build_registry({"default": "a:1", "judge": "a:2"}, other_graph_role="a:3")
    registry.validate_roles(["judge", "fast"])
    bindings = registry.bind_roles(["judge", "fast"])
    assert get_model_names(bindings, "judge") == ["a:2"]
    assert get_model_names(bindings, "fast") == ["a:1"]


def test_binding_one_graph_ignores_overrides_for_another():
    bindings = build_registry({"judge": "a:1"}).bind_roles(["fast"])
    assert get_model_names(bindings, "fast") == ["local"]


@pytest.mark.parametrize(
    ("was_overridden", "allow_model_change", "expected_model"),
    [(False, False, "a:old"), (False, True, "a:new"), (True, True, "a:old")],
)
def test_project_model_replaces_a_stored_model_only_if_allowed(was_overridden, allow_model_change, expected_model):
    old_registry = build_registry({"fast": "a:old"}) if was_overridden else build_registry(fast="a:old")
    stored_bindings = old_registry.bind_roles(["fast"]).serialized
    bindings = build_registry(fast="a:new").bind_roles(["fast"], stored_bindings, allow_model_change=allow_model_change)
    assert get_model_names(bindings, "fast") == [expected_model]


def test_roles_with_the_same_model_share_it_and_its_lowest_limit():
    registry = build_registry(fast="a:1", judge={"model": "a:1", "requests_per_minute": 1})
    (fast_endpoint,), (judge_endpoint,) = registry.bind_roles(["fast", "judge"]).endpoints_by_role.values()
    assert fast_endpoint.model is judge_endpoint.model
    assert judge_endpoint.rate_limiter.try_acquire() is not None
    assert fast_endpoint.rate_limiter.try_acquire() is None

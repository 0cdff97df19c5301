from enum import Enum

import pytest

import gatewright as gw
from gatewright.models.protocol import ModelError
from gatewright.patterns import Route, cheap_or_strong, routing
from gatewright.testing import ScriptedModel
from tests.patterns.factories import GRAPH_TYPES, create_constant_node, run_graph


class Team(Enum):
    billing = "billing"
    other = "other"


ROUTES = {
    Team.billing: Route("charges", create_constant_node("accounts")),
    Team.other: Route("the rest", create_constant_node("support")),
}
triage = routing("triage", ROUTES, default=Team.other, **GRAPH_TYPES)


def test_only_the_selected_handler_runs():
    assert run_graph(triage, [{"value": "billing"}]).path == ["classify", "dispatch", "accounts"]


def test_unknown_label_selects_default_after_one_correction():
    assert run_graph(triage, [{"value": "legal"}, {"value": "billing"}]).output == "accounts"
    assert run_graph(triage, [{"value": "legal"}] * 2).output == "support"


def test_provider_error_does_not_select_default():
    assert run_graph(triage, [ModelError("invalid_request", "Too long.")]).status == "failed"
    assert run_graph(triage, [ModelError("blocked", "Bad key.")]).status == "paused"


def test_label_without_route_is_rejected():
    with pytest.raises(gw.UsageError, match="Team.billing") as exc_info:
        routing("triage", {Team.other: ROUTES[Team.other]}, default=Team.other, **GRAPH_TYPES)
    assert exc_info.value.code == "invalid_routes"


def test_changed_examples_make_results_stale(tmp_path):
    changed_graph = routing("triage", ROUTES, default=Team.other, examples=[("a fee", Team.billing)], **GRAPH_TYPES)
    model = ScriptedModel([{"value": "billing"}])
    with gw.Engine(tmp_path / "db", models=model) as engine:
        engine.run_many(triage, ["hello"])
    with gw.Engine(tmp_path / "db", models=model) as engine, pytest.raises(gw.StaleResults):
        engine.run_many(changed_graph, ["hello"])


@pytest.mark.parametrize(
    ("label", "expected_handler"), [("easy", "cheap"), ("hard", "strong"), ("unsure", "strong"), ("?", "strong")]
)
def test_cheap_or_strong_selects_cheap_only_for_easy_label(label, expected_handler):
    graph = cheap_or_strong(
        "tiers",
        cheap=create_constant_node("cheap"),
        strong=create_constant_node("strong"),
        easy="A greeting.",
        **GRAPH_TYPES,
    )
    assert run_graph(graph, [{"value": label}] * 2).output == expected_handler

"""The budget of an evaluation, its cost totals, and the conditions that pause it."""

import pytest

import gatewright as gw
from gatewright import evals
from gatewright.testing import Reply, ScriptedModel
from tests.evals.factories import Response, build_chain, model_graph, run_evaluation, uppercase

ROWS = [{"text": text, "expected": "a"} for text in "abcd"]
PRICED_REPLY = Reply('{"answer": "a"}', 1, 1, cost=0.5)


def test_usage_separates_known_cost_from_unpriced_calls():
    unpriced_reply = Reply('{"answer": "a"}', has_usage=False)
    usage = run_evaluation(model_graph, ROWS, ScriptedModel([PRICED_REPLY] * 3 + [unpriced_reply])).usage
    assert (usage.cost, usage.known_cost, usage.unpriced_calls) == (None, 1.5, 1)


def test_batch_is_not_paused_when_every_case_ends_at_an_effect():
    @gw.effect
    def pay(response: Response) -> Response:
        return response

    rows = [{"text": str(index), "expected_node": "pay"} for index in range(60)]
    report = run_evaluation(build_chain("payment", uppercase, pay), rows)
    assert (report.passed, report.unfinished) == (60, None)


@pytest.mark.parametrize("fresh", [False, True])
def test_repeating_an_evaluation_does_not_extend_its_budget(tmp_path, fresh):
    model = ScriptedModel(lambda request: PRICED_REPLY)
    with gw.Engine(tmp_path / "store.db", models=model) as engine:
        for rows, budget in [(ROWS, gw.Budget(cost=1)), (ROWS[::-1], gw.Budget(cost=1)), (ROWS, None)]:
            assert evals.evaluate(engine, model_graph, rows, budget=budget, fresh=fresh).unfinished
    assert len(model.requests) == 2

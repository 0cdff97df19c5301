"""`Engine.stats` attributes steps, calls, rejections and cost to nodes and models."""

import pytest

import gatewright as gw
from gatewright.testing import Reply, ScriptedModel
from tests.engine.factories import Answer, Ticket, answer, build_tickets


def test_stats_attribute_usage_and_rejections_to_nodes_and_models(db):
    judge = gw.judge(Answer, "It is right.", name="judge")
    normalize = gw.node(lambda text: text, name="normalize", reads=[Answer], returns=Answer)
    graph = gw.Graph("judged", input=Ticket, output=Answer)
    graph.chain(gw.START, answer, normalize, judge)
    graph.branch(judge, accept=gw.END, reject=gw.loop(answer, attempts=2, then=gw.DEAD_LETTER))
    answers = [Reply(text, 10, 5, 0.01) for text in ["not JSON", *['{"text": "a"}'] * 3]]
    verdicts = [Reply(f'{{"reason": "", "criterion_1": {is_met}}}', 20, 5, 0.1) for is_met in ("false", "true", "true")]
    models = {"default": ScriptedModel(answers, name="cheap"), "judge": ScriptedModel(verdicts, name="strong")}
    with gw.Engine(db, models=models) as engine:
        engine.run_many(graph, build_tickets(2), concurrency=1)
        stats = engine.stats(graph="judged")
    assert stats.runs == {"done": 2}
    assert stats.cost_per_done_run == pytest.approx(0.17)
    assert [(node.name, node.steps, node.calls, node.rejections, node.errors) for node in stats.nodes] == [
        ("judged/answer", 3, 4, 0, {"malformed": 1}),
        ("judged/normalize", 3, 0, 0, {}),
        ("judged/judge", 3, 3, 1, {}),
    ]
    assert [(model.name, model.calls, model.input_tokens, model.rejections) for model in stats.models] == [
        ("cheap", 4, 40, 1),
        ("strong", 3, 60, 0),
    ]

"""An evaluation runs no effect and opens no review."""

import pytest
from pydantic import BaseModel

import gatewright as gw
from gatewright import evals
from tests.evals.factories import Response, Ticket, build_chain, get_outcomes, run_evaluation, uppercase

ROWS = [{"text": "a", "expected": "A"}]


class Receipt(BaseModel):
    answer: str


@pytest.fixture
def effect_calls():
    return []


@pytest.fixture
def send(effect_calls):
    @gw.effect
    def send(response: Response, key: gw.Key) -> None:
        effect_calls.append(response)

    return send


@pytest.fixture
def pay(effect_calls):
    @gw.effect
    def pay(response: Response, tx: gw.Tx) -> Receipt:
        effect_calls.append(response)
        return Receipt(answer="paid")

    return pay


@pytest.fixture
def payment_graph(pay):
    return build_chain("payment", uppercase, pay, output=Receipt, id=lambda ticket: ticket.text)


def test_nested_effects_are_skipped_without_modifying_the_graph(send, effect_calls):
    @gw.node
    def duplicate(response: Response) -> list[Response]:
        return [response, response]

    fan_outs = gw.each(send, limit=2), gw.parallel(send.named("a"), send.named("b"))
    subgraph = build_chain("subgraph", *fan_outs, input=Response)
    graph = build_chain("nested", uppercase, duplicate, subgraph, send, id=lambda ticket: ticket.text)
    with gw.Engine(None) as engine:
        report = evals.evaluate(engine, graph, ROWS, repeats=2)
        assert (report.passed, effect_calls) == (2, [])
        assert report.stood_in == dict.fromkeys(["send", "a", "b"], "skipped")
        assert engine.run(graph, Ticket(text="a")).status == "done"
    assert len(effect_calls) == 5


def test_case_ends_at_an_effect_whose_result_is_needed(payment_graph, effect_calls):
    rows = [{"text": "a", "expected_node": "pay"}, {"text": "b", "expected": "paid"}]
    with gw.Engine(None) as engine:
        report = evals.evaluate(engine, payment_graph, rows)
        assert (report.passed, report.unscored_by, report.errors) == (1, {"needs an effect": 1}, 0)
        assert (effect_calls, engine.dead_letters()) == ([], [])


def test_case_ends_at_an_effect_in_a_fan_out_of_a_subgraph(pay, effect_calls):
    @gw.node
    def duplicate(response: Response) -> list[Response]:
        return [response, response]

    @gw.node
    def take_first(receipts: list[Receipt]) -> Receipt:
        return receipts[0]

    subgraph = build_chain("subgraph", duplicate, gw.each(pay, limit=2), take_first, input=Response, output=Receipt)
    graph = build_chain("nested", uppercase, subgraph, output=Receipt, id=lambda ticket: ticket.text)
    report = run_evaluation(graph, ROWS)
    assert (report.unscored_by, report.errors, effect_calls) == ({"needs an effect": 1}, 0, [])


def test_blocked_failure_of_a_node_named_like_an_effect_is_a_failure(pay):
    @gw.node
    def fail_blocked(response: Response) -> Response:
        raise gw.StepFailed("blocked", "no access")

    subgraph = build_chain("subgraph", fail_blocked.named("pay"), input=Response)
    graph = build_chain("nested", uppercase, subgraph, pay, output=Receipt, id=lambda ticket: ticket.text)
    report = run_evaluation(graph, ROWS)
    assert (report.failures, report.errors) == ({"blocked": 1}, 1)


def test_stand_in_replaces_an_effect_but_cannot_be_an_effect(payment_graph, send, effect_calls):
    def fake_payment(response: Response) -> Receipt:
        return Receipt(answer=response.answer)

    with gw.Engine(None) as engine:
        assert evals.evaluate(engine, payment_graph, ROWS, stand_ins={"pay": fake_payment}).passed == 1
        with pytest.raises(gw.UsageError, match="'pay'.*send") as error_info:
            evals.evaluate(engine, payment_graph, ROWS, stand_ins={"pay": send})
    assert error_info.value.code == "invalid_stand_in"
    assert effect_calls == []


@pytest.mark.parametrize(
    ("reviews", "outcomes"),
    [("hold", ["fail", "pass"]), ("accept", ["pass", "fail"]), ("reject", ["fail", "fail"])],
)
def test_no_review_is_opened(send, effect_calls, reviews, outcomes):
    review = gw.review(Response, deadline=60)
    graph = gw.Graph("reviewed", input=Ticket, output=Response)
    graph.chain(gw.START, uppercase, review)
    graph.branch(review, accept=send, default=gw.DEAD_LETTER)
    graph.chain(send, gw.END)
    with gw.Engine(None) as engine:
        report = evals.evaluate(engine, graph, [*ROWS, {"text": "b", "expected_status": "waiting"}], reviews=reviews)
        assert get_outcomes(report) == outcomes
        assert (engine.reviews(status=None), engine.dead_letters(), effect_calls) == ([], [], [])


def test_original_graph_must_pass_its_checks(send):
    draft = gw.llm(Response, lambda ticket: ticket.text, name="draft", reads=[Ticket])
    with pytest.raises(gw.GraphError):
        run_evaluation(build_chain("ungated", draft, send), ROWS)

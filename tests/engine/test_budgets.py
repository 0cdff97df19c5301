"""A cap covers all spend on a file's rows, persists, and holds to within a tenth and one request."""

import asyncio
import random
from datetime import timedelta

import pytest

import gatewright as gw
from gatewright.models.pricing import compute_listed_cost
from gatewright.models.protocol import BilledUsage
from gatewright.testing import ModelError, Reply, ScriptedModel
from tests.engine.factories import (
    NO_WAIT,
    Answer,
    Ticket,
    answer,
    build_answering_graph,
    build_chain,
    build_tickets,
    get_ticket_number,
)
from tests.models.factories import build_chat_response
from tests.models.loopback import LoopbackServer

CAP = gw.Budget(cost=1.0)
TEXT = '{"text": "fine"}'


class PricedModel(ScriptedModel):
    """$3 and $15 for a million tokens. `billed` is the provider's own account."""

    def __init__(self, get_tokens, delay=0.0):
        super().__init__(self.respond)
        self.get_tokens, self.delay = get_tokens, delay
        self.billed = []
        self.in_flight = self.max_in_flight = 0

    async def respond(self, request):
        tokens = self.get_tokens(request)
        if isinstance(tokens, ModelError | Reply):
            return tokens
        self.billed.append(self.price(*tokens))
        self.in_flight += 1
        self.max_in_flight = max(self.max_in_flight, self.in_flight)
        await asyncio.sleep(self.delay)
        self.in_flight -= 1
        return Reply(TEXT, *tokens)

    def price(self, input_tokens, output_tokens):
        return (3 * input_tokens + 15 * output_tokens) / 1e6


def build_flat_model():
    """Return a model whose every request costs $0.12, so that `CAP` allows 9."""
    return PricedModel(lambda request: (0, 8000))


def count_done(runs):
    return sum(run.status == "done" for run in runs)


def test_cap_covers_the_rows_however_the_file_changes(db):
    model, graph = build_flat_model(), build_answering_graph()
    with gw.Engine(db, models=model) as engine:
        for rows in (
            build_tickets(20),
            build_tickets(21),
            build_tickets(21)[::-1],
            build_tickets(20)[15:],
            build_tickets(25)[12:],
        ):
            engine.run_many(graph, rows, budget=CAP)
            assert len(model.requests) == 9
        engine.run_many(graph, build_tickets(30))
        engine.resume()
        engine.run_many(graph, build_tickets(30), budget=gw.Budget(calls=1000))
        assert len(model.requests) == 9
        assert count_done(engine.run_many(graph, build_tickets(30), budget=gw.Budget(cost=2.0))) == 17
        assert count_done(engine.run_many(graph, build_tickets(30), budget=gw.Budget())) == 30


def test_spend_of_a_finished_file_counts_when_rows_are_appended(db):
    model, graph = build_flat_model(), build_answering_graph()
    with gw.Engine(db, models=model) as engine:
        engine.run_many(graph, build_tickets(6))
        assert count_done(engine.run_many(graph, build_tickets(20), budget=CAP)) == 9


def test_cap_given_to_resume_counts_the_rows_of_an_earlier_version_of_the_file():
    with gw.Engine(None, models=build_flat_model()) as engine:
        graph = build_answering_graph(id=get_ticket_number)
        engine.run_many(graph, build_tickets(6))
        engine.stream(graph, build_tickets(20))
        assert count_done(engine.resume(budget=CAP)) == 3


def test_cap_that_paused_no_row_does_not_apply_to_later_rows_or_other_files():
    with gw.Engine(None, models=build_flat_model()) as engine:
        graph = build_answering_graph(id=get_ticket_number)
        engine.run_many(graph, build_tickets(5), budget=CAP)
        assert count_done(engine.run_many(graph, build_tickets(20))) == 20
        assert count_done(engine.run_many(graph, build_tickets(28)[20:], budget=CAP)) == 8


def test_two_paused_files_joined_share_one_cap(db):
    model, graph = build_flat_model(), build_answering_graph()
    with gw.Engine(db, models=model) as engine:
        engine.run_many(graph, build_tickets(12), budget=CAP)
        engine.run_many(graph, build_tickets(24)[12:], budget=CAP)
        assert count_done(engine.run_many(graph, build_tickets(24))) == 18
        assert count_done(engine.run_many(graph, build_tickets(24), budget=gw.Budget(cost=2.5))) == 21


def test_corrected_rows_and_forks_count_against_the_cap(db):
    model, graph = build_flat_model(), build_answering_graph(id=get_ticket_number)
    corrected = [Ticket(n=n, text="corrected") for n in range(3)]
    with gw.Engine(db, models=model) as engine:
        engine.run_many(graph, build_tickets(3), budget=CAP)
        engine.run_many(graph, corrected, budget=CAP, corrected=True)
        assert [engine.fork("0").status for _ in range(4)] == ["done"] * 3 + ["paused"]
        engine.run_many(graph, [*corrected, Ticket(n=3)], budget=CAP)
    assert len(model.requests) == 9


def test_redrives_count_against_the_cap_after_the_file_has_changed(db):
    model = PricedModel(lambda request: Reply("", 0, 8000, finish="truncated"))
    with gw.Engine(db, models=model) as engine:
        engine.run_many(build_answering_graph(), build_tickets(2), budget=CAP)
        engine.run_many(build_answering_graph(), build_tickets(3), budget=CAP)
        statuses = [{run.status for run in engine.redrive()} for _ in range(3)]
    assert (statuses, len(model.requests)) == ([{"failed"}, {"failed"}, {"paused"}], 9)


def test_pruning_refunds_nothing(db):
    model, graph = build_flat_model(), build_answering_graph()
    with gw.Engine(db, models=model) as engine:
        engine.run_many(graph, build_tickets(12), budget=CAP)
        engine.run_many(graph, build_tickets(13), budget=CAP)
        assert engine.prune(older_than=timedelta(0)) == 9
        engine.run_many(graph, build_tickets(14), budget=CAP)
    assert len(model.requests) == 9


@pytest.mark.parametrize("earlier_row_count", [0, 5, 20])
def test_fresh_gets_one_budget_however_often_it_is_repeated(tmp_path, earlier_row_count):
    model, graph = build_flat_model(), build_answering_graph()
    with gw.Engine(tmp_path / "store.db", models=model) as engine:
        engine.run_many(graph, build_tickets(earlier_row_count))
        for rows in (build_tickets(20), build_tickets(20), build_tickets(20)[::-1], build_tickets(21)):
            assert count_done(engine.run_many(graph, rows, budget=CAP, fresh=True)) == 9
    assert len(model.requests) == earlier_row_count + 9


def test_run_budget_persists_until_raised_or_removed(tmp_path):
    graph = build_chain(answer, answer.named("second"), answer.named("third"), output=Answer, id=get_ticket_number)
    with gw.Engine(tmp_path / "store.db", models=build_flat_model()) as engine:
        budgets = [gw.Budget(calls=1), None, gw.Budget(calls=2), gw.Budget()]
        assert [engine.run(graph, Ticket(n=9), budget=budget).calls for budget in budgets] == [1, 1, 2, 3]
        assert [engine.run_many(graph, build_tickets(1), run_budget=budget)[0].calls for budget in budgets] == [
            1,
            1,
            2,
            3,
        ]


def get_row_number(request):
    return int(request.prompt.split()[-1])


@pytest.mark.parametrize(
    "get_tokens",
    [
        lambda request: (50, 8000),
        lambda request: (60_000, 50),
        lambda request: (50, 10 if get_row_number(request) < 60 else 8000),
        lambda request: (50, 100 * get_row_number(request)),
        lambda request: (50, random.Random(request.prompt).choice([10] * 9 + [15_000])),
    ],
    ids=["long replies", "long inputs", "sorted by size", "growing", "rare long replies"],
)
def test_cap_holds_within_a_tenth_and_one_request(get_tokens):
    model = PricedModel(get_tokens, delay=0.003)
    with gw.Engine(None, models=model) as engine:
        engine.run_many(build_answering_graph(), build_tickets(100), budget=gw.Budget(cost=0.5))
    assert 0.5 <= sum(model.billed) <= 0.55 + max(model.billed)


def test_cap_holds_when_a_cheap_node_precedes_a_node_that_sends_documents(db):
    document = gw.File(b"%PDF-1.7", "application/pdf")
    read = gw.llm(Answer, lambda ticket: [document, "Read it."], name="read", reads=[Ticket], max_tokens=100)
    model = PricedModel(lambda request: (60_000 if request.node == "read" else 10, 10), delay=0.003)
    with gw.Engine(db, models=model) as engine:
        engine.run_many(build_chain(answer, read), build_tickets(20), budget=CAP)
    assert 1.0 <= sum(model.billed) <= 1.1 + max(model.billed)


def test_cap_reserves_the_thinking_tokens_above_max_tokens():
    model = PricedModel(lambda request: (50, 10 if get_row_number(request) < 5 else 8000), delay=0.003)
    model.get_output_limit = lambda max_tokens: max_tokens + 8192
    brief = gw.llm(Answer, lambda ticket: f"Row {ticket.n}", name="brief", reads=[Ticket], max_tokens=100)
    with gw.Engine(None, models=model) as engine:
        engine.run_many(build_chain(brief), build_tickets(40), budget=gw.Budget(cost=0.5))
    assert 0.5 <= sum(model.billed) <= 0.55 + max(model.billed)


@pytest.mark.real_models
def test_tier_with_no_listed_price_is_unpriced_and_charged_at_twice_the_standard_price():
    usage = {"prompt_tokens": 1000, "completion_tokens": 1000, "total_tokens": 2000}
    with LoopbackServer(build_chat_response(TEXT, usage=usage, service_tier="priority")) as server:
        settings = server.build_settings("chat", "gpt-oss-20b")
        budget = gw.Budget(cost=5.9 * compute_listed_cost(settings.model, 1000, 1000))
        with gw.Engine(None, models=settings) as engine:
            runs = engine.run_many(build_answering_graph(), build_tickets(8), budget=budget)
    assert [(run.cost, run.output_tokens) for run in runs if run.status == "done"] == [(None, 1000)] * 3


@pytest.mark.parametrize(("cap", "output_price"), [(10, 15), (5, 5), (0.5, 0.6)])
def test_ample_cap_leaves_requests_concurrent(cap, output_price):
    model = PricedModel(lambda request: (100, 100), delay=0.05)
    model.price = lambda input_tokens, output_tokens: (input_tokens / 5 + output_tokens) * output_price / 1e6
    with gw.Engine(None, models=model) as engine:
        assert count_done(engine.run_many(build_answering_graph(), build_tickets(64), budget=gw.Budget(cost=cap))) == 64
    assert model.max_in_flight >= 16


@pytest.mark.parametrize("budget", [gw.Budget(cost=0.1), gw.Budget(tokens=7000)])
def test_replies_without_usage_are_unpriced_and_charged_at_an_estimate(tmp_path, budget):
    model, graph = (
        PricedModel(lambda request: Reply(f'{{"text": "{"x" * 3000}"}}', has_usage=False)),
        build_answering_graph(),
    )
    with gw.Engine(tmp_path / "store.db", models=model) as engine:
        runs = engine.run_many(graph, build_tickets(20), budget=budget)
        assert [(run.cost, run.unpriced_calls) for run in runs if run.status == "done"] == [(None, 1)] * 7
        engine.run_many(graph, build_tickets(21), budget=budget)
    assert len(model.requests) == 7


def test_estimate_is_at_least_the_part_of_the_usage_that_was_reported():
    with gw.Engine(None, models=PricedModel(lambda request: Reply(TEXT, 0, 8000, has_usage=False))) as engine:
        assert count_done(engine.run_many(build_answering_graph(), build_tickets(20), budget=CAP)) == 9


def test_billed_failures_are_charged(db):
    billed = ModelError("malformed", "schema_enforcement_failed", usage=BilledUsage(0, 8000))
    with gw.Engine(db, models=PricedModel(lambda request: billed), retry=NO_WAIT) as engine:
        engine.run_many(build_answering_graph(), build_tickets(20), budget=CAP)
        assert engine.stats().cost == pytest.approx(1.08)


def test_cost_that_only_the_provider_reports_is_capped():
    async def respond(request):
        await asyncio.sleep(0.003)
        return Reply(TEXT, 10, 10, cost=0.12)

    with gw.Engine(None, models=ScriptedModel(respond)) as engine:
        assert count_done(engine.run_many(build_answering_graph(), build_tickets(50), budget=CAP)) == 9

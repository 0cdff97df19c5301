"""A request to a model with no price makes the cost unknown, answered or not."""

import asyncio

import pytest

import gatewright as gw
from gatewright.models.protocol import Model, Reply
from gatewright.testing import ModelError, ScriptedModel
from tests.engine.factories import Done, Item, Ticket, build_answering_graph, build_chain, gather, split
from tests.helpers import wait_until


class Unpriced(ScriptedModel):
    def price(self, input_tokens, output_tokens):
        return None


@pytest.mark.parametrize(("kind", "cost"), [(Unpriced, None), (ScriptedModel, 0.0)])
def test_a_run_that_is_cut_off_with_a_request_in_flight(db, kind, cost):
    model = kind(lambda request: asyncio.sleep(60))
    with gw.Engine(db, models=model) as engine:
        engine.watch()
        run = engine.submit(build_answering_graph(), Ticket(n=1))
        wait_until(lambda: model.requests)
        run = engine.cancel(run)
        assert (run.calls, run.cost, engine.stats().cost) == (1, cost, cost)


def test_an_error_is_free_whatever_the_price(db):
    with gw.Engine(db, models=Unpriced([ModelError("refused", "no")])) as engine:
        assert engine.run(build_answering_graph(), Ticket(n=1)).cost == engine.stats().cost == 0.0


def test_a_model_with_no_price_list_that_reports_each_cost_gives_a_known_sum(db):
    class Reporting(Model):
        name = "reporting"

        async def complete(self, request):
            return Reply('{"n": 1}', cost=0.25)

    ask = gw.llm(Done, lambda item: "Which?", name="ask", reads=[Item])
    with gw.Engine(db, models=Reporting()) as engine:
        run = engine.run(build_chain(split, gw.each(ask, limit=40, concurrency=8), gather), Ticket(n=40))
        assert (run.status, run.cost, engine.get(run).cost) == ("done", 10, 10)


class Priced(ScriptedModel):
    def price(self, input_tokens, output_tokens):
        return (input_tokens + output_tokens) / 1000


def test_cancelled_call_to_a_priced_model_is_unpriced_and_counts_against_a_later_budget(db):
    model, graph = Priced(lambda request: asyncio.sleep(60)), build_answering_graph(id=lambda ticket: ticket.n)
    with gw.Engine(db, models=model) as engine:
        engine.watch()
        run = engine.submit(graph, Ticket(n=1))
        wait_until(lambda: model.requests)
        run = engine.cancel(run)
        assert (run.cost, run.known_cost, run.unpriced_calls) == (None, 0, 1)
        assert engine.run_many(graph, [Ticket(n=1), Ticket(n=2)], budget=gw.Budget(cost=1))[1].status == "paused"


def test_timed_out_call_is_unpriced_and_totals_keep_the_known_sum(db):
    slow = gw.llm(Done, lambda: "Which?", name="slow", reads=[], timeout=0.05)
    model = Priced(lambda request: asyncio.sleep(60) if len(model.requests) == 1 else Reply('{"n": 1}', 200, 50))
    with gw.Engine(db, models=model, retry=gw.Retry(backoff=0)) as engine:
        run, stats = engine.run(build_chain(slow), Ticket(n=1)), engine.stats()
    assert (run.cost, run.known_cost, run.unpriced_calls) == (None, 0.25, 1)
    assert (stats.cost, stats.known_cost, stats.unpriced_calls) == (None, 0.25, 1)

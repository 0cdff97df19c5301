"""The console and the HTTP API report the known cost and the number of unpriced calls."""

import gatewright as gw
from gatewright.console import create_app
from gatewright.testing import Reply, ScriptedModel
from tests.console.helpers import AUTH_HEADERS, TOKEN, create_client, run_server
from tests.engine.factories import answer, build_chain, build_tickets, get_ticket_number


def test_totals_report_known_cost_and_unpriced_calls(store):
    replies = [Reply('{"text": "a"}', 1, 1, cost=1.25), Reply('{"text": "b"}', has_usage=False)]
    with gw.Engine(store, models=ScriptedModel(replies)) as engine:
        engine.run_many(build_chain(answer, answer.named("second"), id=get_ticket_number), build_tickets(1))
        with (
            run_server(create_app(engine, token=TOKEN)) as base_url,
            create_client(base_url, headers=AUTH_HEADERS) as client,
        ):
            for totals in (client.get("/api/graphs").json()[0], client.get("/api/runs/line/0").json()):
                assert (totals["cost"], totals["known_cost"], totals["unpriced_calls"]) == (None, 1.25, 1)
            for path in ("/", "/graphs", "/graphs/line", "/runs/line/0"):
                html = client.get(path, follow_redirects=True).text
                assert "$1.25" in html, path
                assert "1 unpriced call" in html, path

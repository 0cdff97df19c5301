"""The HTTP API and the queries of the pages, on both databases."""

import base64
import csv
import io
import json
from urllib.parse import quote

import pytest

import gatewright as gw
from gatewright.console import QueryLimits
from gatewright.models.protocol import ModelError
from gatewright.testing import ScriptedModel
from tests.console.factories import Ticket, build_tickets, mail, many, refunds
from tests.console.helpers import wait_for_status


@pytest.fixture
def store(db):
    return db


@pytest.fixture
def batch_runs(engine):
    """T1 to T9: T3 is rejected twice, T4 waits for a review, and the others are done."""
    tickets = build_tickets("fine", "100% ÉTÉ", 'a "junk" one', "doubt", *["t1_x"] * 5)
    return engine.run_many(refunds, tickets, label="rows.csv")


def parse_events(lines):
    """Yield the name, id and data of each server-sent event."""
    fields = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        elif "event" in fields:
            yield fields["event"], fields.get("id"), json.loads(fields["data"])
            fields = {}


def fetch_all_items(client, path, **query):
    items, cursor = [], 0
    while cursor is not None:
        page = client.get(path, params=query | {"cursor": cursor}).json()
        items += page["items"]
        cursor = page["next"]
    return items


def fetch_run_ids(client, **query):
    return [run["id"] for run in fetch_all_items(client, "/api/runs", **query)]


def get_error(response):
    return response.status_code, response.json()["code"]


def test_event_stream_follows_started_run_through_its_review(client):
    run_id = "a/b?c%2F/steps"
    response = client.post("/api/graphs/refunds/runs", json={"input": {"number": run_id, "text": "doubt"}})
    run_url = response.headers["location"]
    assert response.status_code == 202
    assert run_url == f"/api/runs/refunds/{quote(run_id, safe='')}"
    events = []
    with client.stream("GET", f"{run_url}/events") as stream:
        for name, event_id, data in parse_events(stream.iter_lines()):
            events.append((name, event_id, data))
            if name == "status" and data["status"] == "waiting":
                assert client.post("/api/reviews/1/accept", json={"edit": {"amount": 7}, "by": "Ann"}).is_success
    step_event_ids = {data["step"]["node"]: event_id for name, event_id, data in events if name == "step"}
    assert [data["step"]["node"] for name, _, data in events if name == "step"] == list(step_event_ids)
    assert list(step_event_ids) == ["screen", "extract", "check", "person"]
    name, _, run = events[-1]
    assert (name, run["status"], run["output"]["amount"]) == ("end", "done", 7)
    reconnection = client.get(f"{run_url}/events", headers={"last-event-id": step_event_ids["check"]})
    assert [name for name, _, _ in parse_events(reconnection.text.splitlines())] == ["step", "end"]


def test_repeated_start_returns_existing_run_unless_input_differs(client, engine):
    ticket = {"number": "T1", "text": "fine"}
    assert client.post("/api/graphs/refunds/runs", json={"input": ticket}).status_code == 202
    wait_for_status(engine, "T1", "done")
    repeat = client.post("/api/graphs/refunds/runs", json={"input": ticket})
    assert (repeat.status_code, repeat.json()["status"], repeat.json()["calls"]) == (200, "done", 1)
    conflict = client.post("/api/graphs/refunds/runs", json={"input": ticket | {"text": "other"}})
    assert get_error(conflict) == (409, "id_conflict")
    assert "T1" in conflict.json()["detail"]


def test_second_decision_on_review_is_refused(client, engine):
    engine.run_many(refunds, build_tickets("doubt"))
    assert client.post("/api/reviews/1/accept", json={"by": "Ann"}).is_success
    assert get_error(client.post("/api/reviews/1/reject")) == (409, "review_already_decided")
    assert client.get("/api/reviews/1").json()["decided_by"] == "Ann"


def test_runs_are_paged_newest_first_and_filtered(client, batch_runs):
    assert fetch_run_ids(client, limit=2) == [f"T{index}" for index in range(9, 0, -1)]
    assert fetch_run_ids(client, status="waiting") == ["T4"]
    assert fetch_run_ids(client, graph="other") == []


def test_search_matches_literal_text_in_any_case(client, batch_runs):
    expected_ids = {"%": ["T2"], "été": ["T2"], '"JUNK"': ["T3"], "t1_y": [], "\0": []}
    assert {text: fetch_run_ids(client, q=text) for text in expected_ids} == expected_ids


def test_search_lists_exact_id_first(client, batch_runs):
    assert fetch_run_ids(client, q="T1", limit=2) == ["T1", "T9", "T8", "T7", "T6", "T5"]


@pytest.mark.parametrize("query_limits", [QueryLimits(search_window_size=2, search_timeout_seconds=0)])
def test_search_that_times_out_continues_from_its_cursor(client, batch_runs):
    assert client.get("/api/runs?q=fine").json()["items"] == []
    assert fetch_run_ids(client, q="fine") == ["T1"]
    assert fetch_run_ids(client, q="t1_x", limit=1) == ["T9", "T8", "T7", "T6", "T5"]


def test_query_limits_must_be_positive():
    with pytest.raises(gw.UsageError, match="search_window_size") as raised:
        QueryLimits(search_window_size=0)
    assert raised.value.code == "invalid_argument"


def test_batch_progress_sums_runs_and_spend(client, batch_runs):
    [batch] = client.get("/api/batches").json()
    assert batch["label"] == "rows.csv"
    costs = {"cost": 2.5, "known_cost": 2.5, "unpriced_calls": 0}
    assert batch["tally"] == {"runs": {"done": 7, "stopped": 1, "waiting": 1}, "calls": 10, **costs}


def test_graph_traffic_counts_nodes_and_edges(client, batch_runs):
    graph = client.get("/api/graphs/refunds").json()
    assert (graph["calls"]["min"], graph["calls"]["max"], graph["runs_counted"]) == (1, 2, 9)
    assert (graph["nodes"]["extract"]["cost"], graph["nodes"]["check"]["rejections"]) == (2.5, 2)
    gate_edges = {
        (edge["label"], edge["target"]): edge["count"] for edge in graph["edges"] if edge["origin"] == "check"
    }
    assert gate_edges == {
        ("accept", "END"): 7,
        ("unsure", "person"): 1,
        ("reject", "extract"): 1,
        ("reject", "DEAD_LETTER"): 1,
    }


@pytest.mark.parametrize("query_limits", [QueryLimits(max_traffic_steps=7), QueryLimits(max_traffic_runs=2)])
def test_graph_traffic_counts_only_recent_runs_unless_whole(client, batch_runs):
    recent_traffic = client.get("/api/graphs/refunds").json()
    assert (recent_traffic["runs_counted"], recent_traffic["nodes"]["check"]["steps"]) == (2, 2)
    assert "Latest runs counted" in client.get("/graphs/refunds").text
    whole_traffic = client.get("/api/graphs/refunds?whole=true").json()
    assert (whole_traffic["runs_counted"], whole_traffic["nodes"]["check"]["steps"]) == (9, 10)
    assert "Latest runs counted" not in client.get("/graphs/refunds?whole=true").text


def test_usage_counts_steps_copied_into_fork_once(client, engine):
    engine.run_many(refunds, build_tickets("fine"))
    fork = engine.fork("T1", "check")
    wait_for_status(engine, fork.id, "done")
    expected_usage = {"screen": (1, 0), "extract": (1, 1), "check": (2, 0)}
    stats = engine.stats()
    assert {node.name.removeprefix("refunds/"): (node.steps, node.calls) for node in stats.nodes} == expected_usage
    graph = client.get("/api/graphs/refunds").json()
    assert {name: (node["steps"], node["calls"]) for name, node in graph["nodes"].items()} == expected_usage
    assert {edge["origin"]: edge["count"] for edge in graph["edges"]} == {"screen": 1, "extract": 1, "check": 2}
    [summary] = client.get("/api/graphs").json()
    assert (summary["calls"], summary["cost"], stats.cost) == (1, 0.25, 0.25)
    assert summary["runs"] == stats.runs == engine.counts().runs == {"done": 2}


def test_page_of_fork_shows_copied_steps_on_its_path(client, engine):
    engine.run_many(refunds, build_tickets("fine"))
    fork = engine.fork("T1", "check")
    wait_for_status(engine, fork.id, "done")
    assert 'taken" data-edge="screen extract"' in client.get(f"/runs/refunds/{fork.id}").text


def test_review_is_equal_whether_listed_or_fetched(engine):
    engine.run_many(refunds, build_tickets("doubt"))
    [listed_review] = engine.reviews()
    assert engine.review(listed_review.id).as_label() == listed_review.as_label()
    assert listed_review.as_label()["Ticket"]["number"] == "T1"


def test_steps_are_paged_with_their_own_calls(client, engine):
    engine.run(many, build_tickets("one", "junk", "doubt"), id="wide")
    entries = fetch_all_items(client, "/api/runs/many/wide/steps", limit=3)
    assert [entry["step"]["place"] for entry in entries] == [step.place for step in engine.steps("wide")]
    query = {"within": "each_refunds#1[1]/", "node": "each_refunds/extract"}
    branch_entries = fetch_all_items(client, "/api/runs/many/wide/steps", **query)
    prompts = [[call["messages"][0]["parts"] for call in entry["calls"]] for entry in branch_entries]
    assert prompts == [[["junk"]], [["junk"]]]


def test_pages_show_branches_of_fan_out(client, engine):
    engine.run(many, build_tickets("one", "junk", "doubt"), id="wide")
    assert "doubt" in client.get("/reviews/1").text.partition("first prompt")[2].partition("</section>")[0]
    run_pages = ["/", "/runs/many/wide", "/runs/many/wide?only=problems", "/runs/many/wide?only=outer", "/graphs/many"]
    queue_pages = ["/reviews/list", "/reviews/1?graph=many", "/dead-letters/like/1", "/dead-letters/1"]
    for path in run_pages + queue_pages:
        assert "each_refunds" in client.get(path).text, path


def test_dead_letters_are_grouped_and_exported(client, engine):
    for ticket in build_tickets("bug", "bug too"):
        engine.run(refunds, ticket)
    [group] = client.get("/api/dead-letters/groups").json()
    assert (group["category"], group["ids"]) == ("bug", [1, 2])
    rows = csv.DictReader(io.StringIO(client.get("/api/dead-letters/export?format=csv&like=1").text))
    assert [row["text"] for row in rows] == ["bug", "bug too"]


def test_dead_letters_are_redriven_or_dismissed(client, engine, active_faults):
    for ticket in build_tickets("bug", "bug too"):
        engine.run(refunds, ticket)
    active_faults.clear()
    assert get_error(client.post("/api/dead-letters/redrive", json={"ids": [1, 99]})) == (404, "dead_letter_not_found")
    assert client.post("/api/dead-letters/redrive", json={"ids": [1]}).json() == {"count": 1}
    assert client.post("/api/dead-letters/dismiss", json={"ids": [2]}).json() == {"count": 1}
    wait_for_status(engine, "T1", "done")
    assert get_error(client.post("/api/runs/refunds/T2/resume")) == (409, "run_already_ended")
    assert fetch_all_items(client, "/api/dead-letters") == []


def test_paused_run_is_resumed_and_then_forked(client, engine, active_faults):
    engine.run(refunds, Ticket(number="T1", text="blocked"))
    active_faults.clear()
    assert client.post("/api/runs/refunds/T1/resume").status_code == 202
    wait_for_status(engine, "T1", "done")
    fork = client.post("/api/runs/refunds/T1/fork", json={"at": "check"}).json()
    wait_for_status(engine, fork["id"], "done")
    assert engine.get(fork["id"]).calls == 0


def test_cancel_withdraws_open_review(client, engine):
    engine.run(refunds, Ticket(number="T1", text="doubt"))
    assert client.post("/api/runs/refunds/T1/cancel").json()["status"] == "cancelled"
    assert fetch_all_items(client, "/api/reviews") == []


def test_bulk_decision_reports_refusals_and_skips_effect_reviews(client, engine):
    engine.run_many(refunds, build_tickets("doubt", "doubt", "doubt"))
    engine.run(mail, Ticket(number="M", text=""))
    engine.reject(2)
    result = client.post("/api/reviews/decide", json={"ids": [1, 2, 3, 4, 9, 1], "decision": "accept"}).json()
    assert result["decided"] == [1, 3]
    assert list(result["refused"]) == ["2", "4", "9"]
    assert [(item["id"], item["kind"]) for item in fetch_all_items(client, "/api/reviews")] == [(4, "effect")]


def test_stored_file_is_never_served_as_html(client, engine):
    scan = {"base64": base64.b64encode(b"<script>1</script>").decode(), "media_type": "text/html"}
    run = client.post("/api/graphs/refunds/runs", json={"input": {"number": "F", "text": "", "scan": scan}}).json()
    file_url = f"/api/files/{run['input']['scan']['sha256']}"
    response = client.get(file_url)
    assert response.content == b"<script>1</script>"
    assert response.headers["content-type"] == "application/octet-stream"
    assert get_error(client.get(f"{file_url}?picture=text/html")) == (422, "invalid_request")
    wait_for_status(engine, "F", "done")


def test_reply_with_lone_surrogate_is_readable(client, store):
    reply = "half \ud83d and \0"
    with gw.Engine(store, models=ScriptedModel([reply] * 2)) as other_engine:
        assert other_engine.run(refunds, Ticket(number="T1", text="")).status == "failed"
    assert client.get("/api/dead-letters/1").json()["replies"] == [reply] * 2
    last_entry = fetch_all_items(client, "/api/runs/refunds/T1/steps")[-1]
    assert [call["reply"] for call in last_entry["calls"]] == [reply] * 2
    for path in ("/runs/refunds/T1", "/dead-letters/1", "/api/dead-letters/export", "/api/runs/refunds/T1/events"):
        assert "half \\ud83d" in client.get(path).text


def test_page_of_paused_run_shows_blocked_call_and_input_image(client, store):
    scan = gw.File(b"picture", "image/png", "scan.png")
    with gw.Engine(store, models=ScriptedModel([ModelError("blocked", "The quota is spent.")])) as other_engine:
        assert other_engine.run(refunds, Ticket(number="T1", text="", scan=scan)).status == "paused"
    html = client.get("/runs/refunds/T1").text
    assert "The quota is spent." in html.partition('class="timeline"')[2]
    assert 'llm current" data-node="extract"' in html
    image_url = f"/api/files/{scan.sha256}?picture=image%2Fpng"
    assert f'<img src="{image_url}"' in html
    assert client.get(image_url).headers["content-type"] == "image/png"


def test_corrected_row_replaces_its_run(client, engine):
    engine.run_many(refunds, build_tickets("doubt"))
    engine.run_many(refunds, build_tickets("fixed"), corrected=True)
    assert [(run["id"], run["status"]) for run in fetch_all_items(client, "/api/runs", q="fixed")] == [("T1", "done")]
    assert fetch_run_ids(client, q="doubt") == []
    assert fetch_all_items(client, "/api/reviews") == []
    assert "(corrected)" in client.get("/runs/refunds/T1").text
    assert get_error(client.post("/api/reviews/1/accept")) == (409, "review_already_decided")

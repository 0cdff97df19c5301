"""Authentication, host and origin checks, and the responses to invalid requests."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi import FastAPI
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gatewright as gw
from gatewright.console import create_app
from tests.cli.driver import gatewright
from tests.console.factories import Ticket, build_tickets, refunds
from tests.console.helpers import AUTH_HEADERS, TOKEN, create_client, run_server, wait_for_status

JSON_HEADERS = {"content-type": "application/json"}


def test_every_route_requires_token(client, base_url):
    document = client.get("/api/openapi.json").json()
    routes = [(method, re.sub("{.*?}", "1", path)) for path, item in document["paths"].items() for method in item]
    assert len(routes) > 25
    assert document["components"]["securitySchemes"]["HTTPBearer"]["scheme"] == "bearer"
    pages = [("get", path) for path in ("/", "/reviews", "/api/openapi.json", "/?token=x", f"/api/runs?token={TOKEN}")]
    with create_client(base_url) as anonymous_client:
        for method, path in routes + pages:
            for headers in ({}, {"authorization": "Bearer wrong"}):
                assert anonymous_client.request(method, path, headers=headers).status_code == 401, path


def test_other_host_or_origin_is_refused_despite_token(client, base_url):
    assert client.get("/", headers={"host": "localhost:1"}).status_code == 200
    for host in ("console.example", "localhost.example", "localhost:80@console.example"):
        response = client.get("/api/runs", headers={"host": host})
        assert (response.status_code, response.json()["code"]) == (421, "host_not_allowed")
    for origin in ("null", "http://console.example", "http://127.0.0.1:1"):
        response = client.get("/api/runs", headers={"origin": origin})
        assert (response.status_code, response.json()["code"]) == (403, "origin_not_allowed")
    assert client.get("/api/runs", headers={"origin": base_url}).status_code == 200


def test_cookie_without_csrf_token_is_read_only(base_url, engine):
    engine.run_many(refunds, build_tickets("doubt"))
    with create_client(base_url) as session:
        sign_in = session.get(f"/?token={TOKEN}")
        assert (sign_in.status_code, sign_in.headers["location"]) == (303, "/")
        assert "HttpOnly" in sign_in.headers["set-cookie"]
        assert TOKEN not in sign_in.headers["set-cookie"]
        page = session.get("/")
        assert "default-src 'none'; script-src 'self'" in page.headers["content-security-policy"]
        assert TOKEN not in page.text
        response = session.post("/api/reviews/1/accept")
        assert (response.status_code, response.json()["code"]) == (403, "invalid_csrf_token")
        assert engine.review(1).status == "open"
        csrf_headers = {"x-csrf-token": re.search('name="csrf" content="(.*?)"', page.text)[1]}
        assert session.post("/api/reviews/1/accept", headers=csrf_headers).json()["status"] == "accepted"


def test_invalid_request_returns_error_code_and_changes_nothing(client, engine):
    engine.run_many(refunds, build_tickets("doubt"))
    nested_json = "[" * 5000 + "]" * 5000
    start_url, accept_url = "/api/graphs/refunds/runs", "/api/reviews/1/accept"
    for path, body, status_code, code, expected_text in [
        ("/api/graphs/tests.console.factories:many/runs", '{"input": []}', 404, "graph_not_served", "refunds"),
        ("/api/graphs/many/runs", '{"input": []}', 404, "graph_not_served", "many"),
        (start_url, '{"input": {"number": "1"}}', 422, "invalid_input", "text"),
        (start_url, '{"input": {"number": "1", "text": "\\ud800"}}', 422, "invalid_input", "refunds"),
        (start_url, '{"input": ', 422, "invalid_request", "JSON"),
        (start_url, "[" * 5000, 422, "invalid_request", "JSON"),
        (start_url, nested_json, 422, "invalid_request", "body"),
        (start_url, f'{{"input": {nested_json}}}', 422, "invalid_input", "refunds"),
        (start_url, f'{{"input": {{"number": "1", "text": {nested_json}}}}}', 422, "invalid_input", "refunds"),
        (accept_url, f'{{"edit": {{"amount": {nested_json}}}}}', 409, "invalid_edit", "Refund"),
        (accept_url, '{"edits": {"amount": 1}}', 422, "invalid_request", "edits"),
        (accept_url, '{"edit": {"amount": -1}}', 409, "invalid_edit", "amount"),
        (f"/api/reviews/{10**30}/accept", "{}", 422, "invalid_request", "id"),
        ("/api/reviews/99/accept", "{}", 404, "review_not_found", "/api/reviews"),
        ("/api/runs/refunds/nothing%00/cancel", "", 404, "run_not_found", "nothing"),
        ("/api/unknown", "", 404, "not_found", "Not Found"),
    ]:
        response = client.post(path, content=body, headers=JSON_HEADERS)
        assert (response.status_code, response.json()["code"]) == (status_code, code), (path, response.text)
        assert expected_text in response.json()["detail"], path
    assert [run.status for run in engine.runs()] == ["waiting"]


def test_oversized_body_is_refused(client, engine):
    for body in (f'{{"input": "{"x" * 100_000}"}}', iter([b" " * 60_000] * 2)):
        assert client.post("/api/graphs/refunds/runs", content=body, headers=JSON_HEADERS).status_code == 413
    assert engine.runs() == []


def test_any_run_id_and_text_round_trip_through_urls(client, engine):
    @settings(max_examples=15, suppress_health_check=list(HealthCheck))
    @given(st.text("a/%?#&+ <'é中;.~\\", min_size=1).filter(lambda id: id.strip(" .")), st.text())
    def check_round_trip(id, text):
        run = engine.run(refunds, Ticket(number="", text=text), id=f"{id}{len(engine.runs())}")
        run_url = re.search(r'data-row href="(.*?)"', client.get("/", params={"q": run.id}).text)[1]
        assert client.get(run_url, params={"within": text, "node": text}).status_code == 200
        assert client.get(f"/api{run_url}").json()["input"]["text"] == text

    check_round_trip()


def test_app_works_when_mounted_in_another_app(engine):
    parent_app = FastAPI()
    parent_app.mount("/ops/gw", create_app(engine, token=TOKEN, graphs=[refunds], hosts=["Ops.Example"]))
    with run_server(parent_app) as base_url, create_client(base_url, follow_redirects=True) as session:
        assert session.get("/ops/gw/api/runs").status_code == 401
        body, headers = {"input": {"number": "a/b", "text": ""}}, AUTH_HEADERS | {"host": "ops.example"}
        run_url = session.post("/ops/gw/api/graphs/refunds/runs", json=body, headers=headers).headers["location"]
        assert run_url == "/ops/gw/api/runs/refunds/a%2Fb"
        wait_for_status(engine, "a/b", "done")
        assert session.get(run_url, headers=AUTH_HEADERS).json()["status"] == "done"
        links = set(re.findall('(?:href|src)="(/.*?)"', session.get(f"/ops/gw/?token={TOKEN}").text))
        assert {session.get(link).status_code for link in links} == {200}
        assert session.get("/ops/gw/api/openapi.json").json()["servers"] == [{"url": "/ops/gw"}]


def test_read_only_pages_do_not_load_graph_code(engine, store):
    local_graph = gw.Graph("local", input=Ticket)
    person = gw.review(Ticket, name="person")
    local_graph.chain(gw.START, person)
    local_graph.branch(person, accept=gw.END, reject=gw.END)
    engine.run(local_graph, Ticket(number="1", text="look"), id="one")
    with gw.Engine(store) as other_engine, run_server(create_app(other_engine, token=TOKEN)) as base_url:
        client = create_client(base_url, headers=AUTH_HEADERS)
        assert 'data-node="person"' in client.get("/runs/local/one").text
        assert client.get("/reviews/1").status_code == 200
        assert client.get("/reviews/1?edit=true").status_code == 409


def test_short_token_is_refused(engine):
    with pytest.raises(gw.UsageError) as raised:
        create_app(engine, token="")
    assert raised.value.code == "invalid_console_token"


def test_command_refuses_missing_store(tmp_path):
    assert gatewright("console --db", tmp_path / "none.db").status == 2


def test_command_refuses_port_in_use(store, base_url):
    port = base_url.rpartition(":")[2]
    result = gatewright("console --db", store, "--port", port)
    assert result.status == 1
    assert port in result.err


def test_command_prints_sign_in_link_and_stops_on_sigint(tmp_path):
    command = [
        Path(sys.executable).with_name("gatewright"),
        "console",
        "tests/console/factories.py:mail",
        "--port",
        "0",
    ]
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
        "env": os.environ | {"COLUMNS": "30"},
    }
    with subprocess.Popen([*command, "--db", tmp_path / "new.db"], **options) as server:
        try:
            link = server.stdout.readline().strip()
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=\S{32}", link)
            with create_client(link.partition("?")[0], follow_redirects=True) as session:
                assert "No runs yet" in session.get(link).text
                headers = {"authorization": f"Bearer {link.partition('=')[2]}"}
                session.post("/api/graphs/mail/runs", json={"input": {"number": "1", "text": ""}}, headers=headers)
                with session.stream("GET", "/api/runs/mail/1/events") as stream:
                    lines = stream.iter_lines()
                    assert any('"waiting"' in line for line in lines)
                    server.send_signal(signal.SIGINT)
                    stderr = server.communicate(timeout=60)[1]
            assert "Traceback" not in stderr
            assert "ERROR" not in stderr
        finally:
            server.kill()


def test_browser_signs_in_with_form(page):
    page.context.clear_cookies()
    page.goto("/")
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.get_by_label("Token").fill(TOKEN)
    with page.expect_navigation() as navigation:
        page.get_by_role("button", name="Sign in").click()
    assert navigation.value.status == 200
    assert TOKEN not in "".join(requested_urls)


def test_sign_in_form_posts_token_outside_url(base_url):
    with create_client(base_url) as session:
        assert re.search(r'<form[^>]* method="post"', session.get("/").text)
        for body in ({}, {"token": "wrong"}, {"token": TOKEN, "padding": "x" * 20_000}):
            refusal = session.post("/", data=body)
            assert refusal.status_code == 401
            assert 'role="alert"' in refusal.text
        assert session.post("/", data={"token": TOKEN}, headers={"origin": "null"}).status_code == 403
        assert session.get("/").status_code == 401
        assert session.post("/", data={"token": TOKEN}).status_code == 303
        assert session.get("/").status_code == 200

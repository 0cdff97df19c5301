"""Budgets, rate limits and the circuit breaker apply across workers."""

import json
from pathlib import Path

import pytest

import gatewright as gw
from tests.distributed import flows
from tests.distributed.flows import Job, build_jobs, create_marker, list_visiting_pids
from tests.engine.model_faults import count_statuses, get_pause_codes
from tests.helpers import wait_until
from tests.models.loopback import BAD_KEY, LoopbackServer, MockReply, MockResponse, build_error


@pytest.fixture
def server(monkeypatch):
    with LoopbackServer("yes") as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def write_model_settings(server, **settings):
    lines = [f"{name} = {json.dumps(value)}" for name, value in {"model": server.model, **settings}.items()]
    Path("gatewright.toml").write_text("\n".join(["[models.default]", *lines]))


def start_worker_threads(cluster, server, worker_count, **settings):
    """Serve `flows.model_call` with 4 slots on each worker. `settings` are those of the model."""
    write_model_settings(server, **settings)
    for _ in range(worker_count):
        cluster.start_worker_thread(flows.model_call, concurrency=4)


def test_call_budget_and_model_concurrency_are_shared_by_workers(server, cluster):
    server.set_script(MockReply("yes", delay=0.25))
    start_worker_threads(cluster, server, 2, requests_per_minute=1200, concurrency=3)
    runs = cluster.engine.run_many(flows.model_call, build_jobs(30), budget=gw.Budget(calls=17))
    assert count_statuses(runs) == {"done": 17, "paused": 13}
    assert get_pause_codes(runs) == {"batch_calls_budget_exhausted"}
    assert len(server.requests) == 17
    assert server.max_in_flight <= 3


def test_invalid_key_pauses_the_batch_on_every_worker_until_it_is_run_again(server, cluster):
    server.set_script(BAD_KEY)
    start_worker_threads(cluster, server, 2, concurrency=3)
    runs = cluster.engine.run_many(flows.model_call, build_jobs(43))
    assert [(run.status, run.reason_code) for run in runs] == [("paused", "model_blocked")] * 43
    assert len(server.requests) < 20
    assert cluster.engine.dead_letters() == []

    server.set_script("yes")
    assert [run.output for run in cluster.engine.run_many(flows.model_call, build_jobs(43))] == ["yes"] * 43


def test_request_rate_limit_is_shared_by_workers(server, cluster):
    requests_per_second = 3  # Low enough that the limit, and not the machine, sets the rate.
    start_worker_threads(cluster, server, 2, requests_per_minute=60 * requests_per_second)
    assert [run.output for run in cluster.engine.run_many(flows.model_call, build_jobs(8))] == ["yes"] * 8
    request_times = [request.time for request in server.requests]
    assert len(request_times) == 8
    assert request_times[-1] - request_times[0] > 0.8 * 7 / requests_per_second


def test_token_rate_limit_is_shared_by_worker_processes(server, cluster):
    server.set_script(MockReply("yes", input_tokens=500, output_tokens=500))
    write_model_settings(server, tokens_per_minute=3500)
    cluster.start_workers(2, "model_call", concurrency=3)
    batch = cluster.engine.submit_many(flows.model_call, build_jobs(6))
    wait_until(
        lambda: count_statuses(cluster.engine.runs()) == {"done": 3, "running": 3},
        description="three runs to wait for the rate limit",
    )
    assert len(server.requests) == 3
    cluster.execute_sql("UPDATE gw_tickets SET sent = sent - 60")  # Simulate the passing of one minute.
    assert [run.status for run in batch] == ["done"] * 6


def test_cost_cap_persists_when_the_rows_change_until_it_is_removed(server, cluster):
    server.set_script(MockReply("yes", output_tokens=8000, delay=0.05))
    start_worker_threads(cluster, server, 1, input_price=3, output_price=15)
    engine, cap = cluster.engine, gw.Budget(cost=0.5)
    for jobs, budget in [(build_jobs(8), cap), (build_jobs(9)[::-1], cap), (build_jobs(9), None)]:
        runs = engine.run_many(flows.model_call, jobs, budget=budget)
        assert get_pause_codes(runs) == {"batch_cost_budget_exhausted"}
        assert len(server.requests) == 5
    assert count_statuses(engine.run_many(flows.model_call, build_jobs(9), budget=gw.Budget())) == {"done": 9}


def test_run_that_needs_no_further_request_finishes_after_its_batch_is_paused(server, cluster):
    write_model_settings(server)
    cluster.start_worker_thread(flows.model_call_first)
    engine, hold = cluster.engine, create_marker("hold-prepare")
    engine.submit_many(flows.model_call_first, build_jobs(2), budget=gw.Budget(calls=1))
    wait_until(
        lambda: cluster.execute_sql("SELECT 1 FROM gw_blocks") and list_visiting_pids("prepare"),
        description="the batch to pause while one run is past its request",
    )
    cluster.execute_sql("DELETE FROM gw_blocks")  # The run that finishes must not block the batch again.
    hold.unlink()
    wait_until(lambda: not engine.runs(status="running"), description="the runs to stop")
    assert count_statuses(engine.runs()) == {"done": 1, "paused": 1}
    assert get_pause_codes(engine.runs()) == {"batch_calls_budget_exhausted"}
    assert cluster.execute_sql("SELECT 1 FROM gw_blocks") == []


def test_chunks_share_the_concurrency_and_the_budget_of_their_fan_out(server, cluster):
    server.set_script(MockReply("yes", delay=0.02))
    write_model_settings(server)
    cluster.start_worker_thread(flows.model_fan_out)
    job = Job(number=0, size=200)
    run = cluster.engine.run(flows.model_fan_out, job, budget=gw.Budget(calls=40))
    assert (run.status, run.reason_code, run.calls) == ("paused", "run_calls_budget_exhausted", 40)
    run = cluster.engine.run(flows.model_fan_out, job, budget=gw.Budget())
    assert (run.output, run.calls, len(server.requests)) == (["yes"] * 200, 200, 200)
    assert server.max_in_flight <= 6


def test_outage_fails_no_row(server, cluster):
    # 30 failures exceed the retries of 4 requests. The header removes the wait between them.
    unavailable = build_error(503, headers={"retry-after-ms": "1"})
    server.set_script(*[unavailable] * 30, "yes")
    start_worker_threads(cluster, server, 1)
    assert count_statuses(cluster.engine.run_many(flows.model_call, build_jobs(4))) == {"done": 4}


def test_fault_common_to_all_rows_pauses_the_batch_with_no_dead_letters(server, cluster):
    start_worker_threads(cluster, server, 1)
    engine = cluster.engine
    engine.run_many(flows.model_call, build_jobs(9))
    server.set_script(build_error(400, "unknown parameter"))
    engine.submit_many(flows.model_call, build_jobs(50))
    wait_until(lambda: engine.counts().runs.keys().isdisjoint({"queued", "running"}), description="the batch to stop")
    wait_until(lambda: not engine.dead_letters(), description="the failed runs to be reopened", timeout_seconds=20)
    assert engine.counts().runs == {"done": 9, "paused": 41}
    assert get_pause_codes(engine.runs(status="paused")) == {"common_fault"}
    assert len(server.requests) <= 9 + 35

    server.set_script("yes")
    assert count_statuses(engine.resume()) == {"done": 41}


def test_http_403_for_one_row_fails_only_that_row(server, cluster):
    start_worker_threads(cluster, server, 1)
    cluster.engine.run_many(flows.model_call, build_jobs(1))
    server.set_script(MockResponse(403, "Request blocked"), "yes")
    runs = cluster.engine.run_many(flows.model_call, build_jobs(6))
    assert count_statuses(runs) == {"done": 5, "failed": 1}
    assert {run.reason_code for run in runs} == {None, "blocked"}

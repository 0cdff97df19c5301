"""Batches: duplicate and invalid rows, the order of results, and stale results of other code or models."""

import asyncio
from datetime import timedelta

import pytest
from pydantic import BaseModel

import gatewright as gw
from gatewright.files import read_rows
from gatewright.testing import ScriptedModel
from tests.engine.factories import (
    Answer,
    Done,
    Text,
    Ticket,
    answer,
    build_answering_graph,
    build_chain,
    build_tickets,
    double,
    echo_prompt,
    get_ticket_number,
    raises_code,
)


@pytest.fixture
def model():
    return ScriptedModel(by_node={"answer": echo_prompt, "polish": lambda request: request.system})


@pytest.fixture
def engine(db, model):
    with gw.Engine(db, models=model) as engine:
        yield engine


def test_equal_rows_without_id_function_are_separate_runs(engine, model):
    runs = engine.run_many(build_answering_graph(), [Ticket(n=1), Ticket(n=1), Ticket(n=2)])
    assert len({run.id for run in runs}) == 3
    assert [run.duplicate_of for run in runs] == [None] * 3
    assert len(model.requests) == 3


def test_extended_batch_executes_only_new_rows(engine, model):
    graph = build_answering_graph()
    first_runs = engine.run_many(graph, [Ticket(n=n) for n in (1, 1, 2)])
    second_runs = engine.run_many(graph, [Ticket(n=n) for n in (2, 3, 1, 1, 1)])
    assert len(model.requests) == 5
    assert second_runs[0] == first_runs[2]
    assert second_runs[2:4] == first_runs[:2]


def test_invalid_or_conflicting_row_does_not_fail_other_rows(engine, model):
    rows = [Ticket(n=1), {"n": "x"}, Ticket(n=1, text="other"), gw.BadInput("line 5"), Ticket(n=1), {"n": 2}]
    runs = engine.run_many(build_answering_graph(id=get_ticket_number), rows)
    assert [(run.status, run.reason_code) for run in runs] == [
        ("done", None),
        ("failed", "invalid_input"),
        ("failed", "id_conflict"),
        ("failed", "invalid_input"),
        ("done", None),
        ("done", None),
    ]
    assert "Ticket.n" in runs[1].reason
    assert runs[3].reason == "line 5"
    assert [run.duplicate_of for run in runs] == [None, None, None, None, 1, None]
    assert len(model.requests) == 2


def test_duplicate_row_refers_to_first_row_and_reports_no_usage(engine, model):
    runs = engine.run_many(build_answering_graph(id=get_ticket_number), [Ticket(n=n) for n in (7, 8, 8, 7, 8)])
    assert [run.duplicate_of for run in runs] == [None, None, 2, 1, 2]
    assert [run.to_json()["duplicate_of"] for run in runs] == [None, None, 2, 1, 2]
    assert [run.output.text for run in runs] == [f"Answer {n}" for n in (7, 8, 8, 7, 8)]
    assert [run.calls for run in runs] == [1, 1, 0, 0, 0]
    assert len(model.requests) == 2
    [note] = runs[3].notes
    assert "row 1" in note
    assert engine.get("7").duplicate_of is None


def test_error_in_id_function_fails_only_its_row(engine):
    runs = engine.run_many(build_chain(double, id=lambda ticket: 10 // ticket.n), build_tickets(2))
    assert [(run.status, run.reason_code) for run in runs] == [("failed", "id_function_error"), ("done", None)]
    assert "ZeroDivisionError" in runs[0].reason
    assert engine.counts().runs == {"done": 1}


def test_row_whose_run_is_pruned_before_iteration_fails(engine):
    graph = build_chain(double)
    engine.run_many(graph, build_tickets(1))
    batch = engine.stream(graph, build_tickets(2))
    assert engine.prune(older_than=timedelta(0)) == 1
    assert [(run.status, run.reason_code) for run in batch] == [("failed", "run_pruned"), ("done", None)]


def test_batch_accepts_rows_read_from_file(tmp_path):
    path = tmp_path / "tickets.csv"
    path.write_text("n\n1\nmany\n")
    with gw.Engine(None) as engine:
        valid_run, invalid_run = engine.run_many(build_chain(double, output=Done), read_rows(path, Ticket))
    assert valid_run.output == Done(n=2)
    assert invalid_run.reason_code == "invalid_input"
    assert "line 3" in invalid_run.reason


def test_batch_cannot_be_iterated_twice(engine):
    batch = engine.stream(build_chain(double, output=Done), build_tickets(2))
    assert [run.output.n for run in batch.collect()] == [0, 2]
    with raises_code(gw.UsageError, "batch_consumed"):
        list(batch)


def test_breaking_out_of_stream_leaves_remaining_runs_resumable(engine, model):
    for run in engine.stream(build_answering_graph(), iter(build_tickets(1200)), concurrency=2):
        assert run.output.text == "Answer 0"
        break
    assert len(model.requests) < 1200
    assert engine.runs(status="running") == []
    engine.resume()
    assert engine.stats().runs == {"done": 1200}
    assert len(model.requests) == 1200


class LargeResult(BaseModel):
    n: int
    payload: str | gw.File


@pytest.mark.parametrize("payload", ["x" * 900_000, gw.File(b"x" * 2_700_000, "image/png")], ids=["text", "file"])
def test_large_results_buffered_behind_slow_row_are_bounded(payload):
    started_rows, started_counts = [], []

    @gw.node
    async def produce(ticket: Ticket) -> LargeResult:
        started_rows.append(ticket.n)
        # The first row waits until five consecutive samples show that no further row has started.
        while ticket.n == 0 and started_counts[-5:] != [len(started_rows)] * 5:
            started_counts.append(len(started_rows))
            await asyncio.sleep(0.03)
        return LargeResult(n=ticket.n, payload=payload)

    with gw.Engine(None) as engine:
        runs = engine.stream(build_chain(produce, output=LargeResult), build_tickets(40), concurrency=4)
        assert [run.output.n for run in runs] == list(range(40))
    assert started_counts[-1] < 20


@pytest.mark.parametrize(("row_count", "text_length"), [(600, 0), (12, 900_000)])
def test_resume_preserves_row_order_across_pages(engine, row_count, text_length):
    @gw.node
    async def copy(ticket: Ticket) -> Done:
        return Done(n=ticket.n)

    graph = build_chain(copy, output=Done)
    rows = [Ticket(n=n, text="é" * text_length) for n in range(row_count)]
    engine.stream(graph, rows)  # Queues the runs without executing them.
    runs = engine.resume()
    assert [run.output.n for run in runs] == list(range(row_count))
    assert engine.run_many(graph, rows) == runs


def build_polishing_graph(system_prompt):
    """Return a graph with two model calls, whose output is the `system_prompt` of the second."""
    polish = gw.llm(Text, lambda draft: draft.text, name="polish", reads=[Answer], system=system_prompt)
    return build_chain(answer, polish, output=Text)


@pytest.fixture
def stored_tickets(engine):
    """Three tickets that have results from the system prompt `"old"`."""
    tickets = build_tickets(3)
    engine.run_many(build_polishing_graph("old"), tickets)
    return tickets


def test_stale_results_raise_before_any_request(engine, model, stored_tickets):
    with raises_code(gw.StaleResults, "stale_results", match="other code") as error_info:
        engine.run_many(build_polishing_graph("new"), [*stored_tickets, Ticket(n=3)])
    assert error_info.value.count == 3
    assert len(model.requests) == 6


def test_keep_returns_stale_results(engine, stored_tickets):
    runs = engine.run_many(build_polishing_graph("new"), stored_tickets, keep=True)
    assert [run.output for run in runs] == ["old"] * 3


def test_again_repeats_only_changed_requests(engine, stored_tickets):
    for system_prompt in ("new", "newer"):
        runs = engine.run_many(build_polishing_graph(system_prompt), stored_tickets, again=True)
        assert [(run.output, run.calls) for run in runs] == [(system_prompt, 1)] * 3
        assert engine.run_many(build_polishing_graph(system_prompt), stored_tickets) == runs
    assert len(engine.runs()) == 3


def test_fresh_repeats_every_request_of_current_results(engine, stored_tickets):
    graph = build_polishing_graph("new")
    engine.run_many(graph, stored_tickets, again=True)
    assert [run.calls for run in engine.run_many(graph, stored_tickets, fresh=True)] == [2] * 3
    assert len(engine.runs()) == 3


def test_changing_model_invalidates_results_and_replies(db):
    graph, tickets = build_answering_graph(), build_tickets(2)
    with gw.Engine(db, models=ScriptedModel(echo_prompt, name="small")) as engine:
        engine.run_many(graph, tickets)
    with gw.Engine(db, models=ScriptedModel(echo_prompt, name="large")) as engine:
        with raises_code(gw.StaleResults, "stale_results", match="other models"):
            engine.run_many(graph, tickets)
        assert [run.calls for run in engine.run_many(graph, tickets, again=True)] == [1, 1]


@pytest.mark.parametrize(("is_role_bound", "expected_model"), [(False, "large"), (True, "small")])
def test_role_uses_default_model_unless_bound(is_role_bound, expected_model):
    graph = build_chain(answer, gw.llm(Text, lambda: "Hi", name="greet", reads=[], model="fast"), output=Text)
    models = {"default": ScriptedModel(echo_prompt, name="large")}
    if is_role_bound:
        models["fast"] = ScriptedModel(["a"], name="small")
    with gw.Engine(None, models=models) as engine:
        run = engine.run(graph, Ticket(n=1))
        assert [call.model for call in engine.calls(run)] == ["large", expected_model]

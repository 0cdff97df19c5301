"""Creating, saving, loading and replaying a `Recording`."""

import time

import pytest
from pydantic import BaseModel

import gatewright as gw
from gatewright.testing import FakeClock, ModelError, Recording, Reply, ScriptedModel
from tests.testing.factories import (
    FakeBank,
    Receipt,
    Refund,
    Ticket,
    build_chain,
    build_refund_graph,
    build_retry_model,
)

TICKET = Ticket(id=3)
ask = gw.llm(Refund, lambda ticket: "Refund?", name="ask", reads=[Ticket])


@pytest.fixture
def record_run(tmp_path):
    """A function that runs a graph, calls `before_resume`, and returns the saved and reloaded recording."""

    def record_run(graph, models=None, value=TICKET, before_resume=lambda engine: None):
        with gw.Engine(tmp_path / "store.db", models=models, resources=FakeBank(), clock=FakeClock()) as engine:
            run = engine.run(graph, value)
            before_resume(engine)
            Recording.of(engine, engine.resume(run)).save(tmp_path / "runs" / "run.json")
        return Recording.load(tmp_path / "runs" / "run.json")

    return record_run


@pytest.fixture
def recording(record_run):
    return record_run(
        build_refund_graph(), build_retry_model(), before_resume=lambda engine: engine.accept(1, edit={"cents": 400})
    )


def test_replay_needs_no_model_or_reviewer_and_skips_effects(recording):
    bank = FakeBank()
    run = recording.replay(build_refund_graph(), resources=bank)
    assert (run.status, run.output, run.calls) == ("done", Receipt(code="R3"), 5)
    assert (bank.payments, bank.notifications) == ({}, [])


def test_changed_prompt_fails_with_diff_unless_check_prompts_is_false(recording):
    @gw.llm(Refund, name="draft")
    def reworded_draft(ticket: Ticket) -> str:
        return f"Pay back for: {ticket.text}"

    with pytest.raises(AssertionError, match=r"(?s)draft#1.*-Refund for: Charged.*\+Pay back for: Charged"):
        recording.replay(build_refund_graph(draft=reworded_draft))
    assert recording.replay(build_refund_graph(draft=reworded_draft), check_prompts=False).status == "done"


def test_unrecorded_effect_fails_replay_without_running(recording):
    @gw.effect
    def transfer(ticket: Ticket, context: gw.Context) -> None:
        context.resources.notifications.append("transferred")

    bank = FakeBank()
    with pytest.raises(AssertionError, match="transfer#1"):
        recording.replay(build_refund_graph(pay=transfer), resources=bank)
    assert bank.notifications == []


def test_replay_names_first_differing_step(record_run):
    @gw.node
    def read_clock(ticket: Ticket) -> Receipt:
        return Receipt(code=str(time.time_ns()))

    graph = build_chain(read_clock, ask)
    recording = record_run(graph, ScriptedModel([Refund(cents=1)]))
    with pytest.raises(AssertionError, match="read_clock#1"):
        recording.replay(graph)
    assert recording.replay(graph, from_record=["read_clock"]).status == "done"
    with pytest.raises(AssertionError, match=r"(?s)Recorded: read_clock -> ask.*Now: +ask"):
        recording.replay(build_chain(ask))


@pytest.mark.parametrize(
    ("replies", "status"),
    [
        ([ModelError("rate_limit", "slow down"), ModelError("transient", "503"), Refund(cents=1)], "done"),
        ([ModelError("transient", "503")] * 5, "failed"),
        ([ModelError("invalid_request", "too long")], "failed"),
        ([Reply('{"cents": 1', finish="truncated")], "failed"),
        (["no", "still no"], "failed"),
    ],
)
def test_run_with_model_errors_replays_to_same_status(record_run, replies, status):
    assert record_run(build_chain(ask), ScriptedModel(replies)).replay(build_chain(ask)).status == status


def test_runs_with_fallback_or_redrive_are_replayed(record_run):
    fallback_chain = [ScriptedModel(["no", "no"], name="first"), ScriptedModel([Refund(cents=2)], name="second")]
    graph = build_chain(ask, output=Refund)
    assert record_run(graph, fallback_chain).replay(graph).output == Refund(cents=2)

    def redrive(engine):
        engine.clock.advance(1)
        engine.redrive()

    recording = record_run(graph, ScriptedModel(["no", "no", Refund(cents=3)]), before_resume=redrive)
    assert recording.replay(graph).calls == 1


class Scan(BaseModel):
    page: gw.File


def test_recording_includes_input_files(record_run):
    read = gw.llm(Refund, lambda scan: ["Read this.", scan.page], name="read", reads=[Scan])
    graph, scan = build_chain(read, input=Scan, output=Refund), Scan(page=gw.File(b"\x89PNG\0", "image/png"))
    assert record_run(graph, ScriptedModel([Refund(cents=4)]), scan).replay(graph).output == Refund(cents=4)


def test_waiting_run_cannot_be_recorded(record_run):
    with pytest.raises(gw.Refused, match="waiting", check=lambda error: error.code == "run_not_recordable"):
        record_run(build_refund_graph(), build_retry_model())


@pytest.mark.parametrize("name", ["missing.json", "empty.json"])
def test_missing_or_invalid_recording_file_is_rejected(tmp_path, name):
    (tmp_path / "empty.json").write_text("{}")
    with pytest.raises(gw.UsageError, match=name) as exception_info:
        Recording.load(tmp_path / name)
    assert exception_info.value.code == "invalid_recording"


def test_recording_of_fork_includes_replies_of_copied_steps():
    graph = build_chain(ask, ask.named("second_ask"), output=Refund)
    with gw.Engine(None, models=ScriptedModel([{"cents": 1}, {"cents": 2}, {"cents": 3}])) as engine:
        fork = engine.fork(engine.run(graph, TICKET), "second_ask")
        assert Recording.of(engine, fork).replay(graph).output == Refund(cents=3)

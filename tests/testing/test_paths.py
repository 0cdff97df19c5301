"""Path assertions, `walk_paths`, `EdgeCoverage` and `placeholder_reply`."""

import enum
import re
from datetime import date, datetime
from decimal import Decimal
from typing import Literal
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

import gatewright as gw
from gatewright.testing import EdgeCoverage, ScriptedModel, assert_path, assert_visited, placeholder_reply, walk_paths
from tests.testing.factories import FakeBank, Receipt, Refund, Ticket, build_chain, build_refund_graph, draft, judge

TICKET = Ticket(id=7)


@settings(max_examples=200)
@given(st.text("ab", max_size=6), st.text("ab*", max_size=5))
def test_assert_path_agrees_with_equivalent_regular_expression(path, pattern):
    run, expected_nodes = gw.Run("1", "g", "done", path=list(path)), [... if name == "*" else name for name in pattern]
    if re.fullmatch(pattern.replace("*", ".*"), path):
        assert_path(run, *expected_nodes)
    else:
        with pytest.raises(AssertionError, match="Expected"):
            assert_path(run, *expected_nodes)


def test_failed_assertion_shows_path_and_reason():
    run = gw.Run("1", "g", "stopped", path=["draft", "judge", "draft"], reason="Rejected twice.")
    assert_visited(run, draft, times=2)
    assert_visited(run, "pay", times=0)
    with pytest.raises(AssertionError, match=r"(?s)stopped.*done.*draft -> judge -> draft.*Rejected twice"):
        assert_path(run, draft, judge, ..., status="done")
    with pytest.raises(AssertionError, match="pay: 0.*at least 1"):
        assert_visited(run, "pay")
    with pytest.raises(AssertionError, match="judge: 1.*0"):
        assert_visited(run, judge, times=0)


def test_walk_paths_forces_each_combination_once_and_skips_effects():
    bank = FakeBank()
    report = walk_paths(build_refund_graph(), TICKET, resources=bank)
    decisions = [" ".join(path.forced.values()) for path in report]
    review_outcomes = ["accept accept", "accept reject", "accept expired"]
    assert sorted(decisions) == sorted(
        [*review_outcomes, *(f"reject {outcome}" for outcome in review_outcomes), "reject reject"]
    )
    for path, decision in zip(report, decisions, strict=True):
        is_paid = decision.endswith("accept accept")
        assert (path.run.status, path.effects) == (
            ("done", ["insert_refund", "pay", "notify"]) if is_paid else ("stopped", [])
        )
    assert report.untaken == []
    assert (bank.payments, bank.notifications) == ({}, [])


def test_walk_paths_applies_answers_and_run_effects():
    report = walk_paths(build_refund_graph(), TICKET, answers={"notify": Receipt(code="X")})
    assert report.paths[0].run.output == Receipt(code="X")
    bank = FakeBank()
    walk_paths(build_refund_graph(), TICKET, answers={"draft": Refund(cents=5)}, resources=bank, run_effects=True)
    assert bank.notifications == [7, 7]
    assert set(bank.payments.values()) == {5}
    with pytest.raises(gw.UsageError, match="darft", check=lambda error: error.code == "unknown_node"):
        walk_paths(build_refund_graph(), TICKET, answers={"darft": 1})


def test_walk_paths_reports_exception_on_retry_path():
    @gw.llm(Refund, name="draft")
    def draft_with_typo(ticket: Ticket, rejection: gw.Rejected[Refund] | None) -> str:
        return rejection.raeson if rejection else "Refund?"

    with pytest.raises(AssertionError, match=r"(?s)judge#1 reject.*draft -> judge -> draft.*raeson"):
        walk_paths(build_refund_graph(draft=draft_with_typo), TICKET)


@gw.gate
def check_amount(refund: Refund) -> gw.Accept | gw.Reject:
    raise AssertionError("A forced gate does not run.")


@gw.node
def split(ticket: Ticket) -> list[Refund]:
    return [Refund(cents=n) for n in range(ticket.id)]


def test_fan_out_path_count_is_independent_of_item_count():
    @gw.node
    def gather(missed: list[gw.Missed]) -> Receipt:
        return Receipt(code=str(len(missed)))

    branch_graph = gw.Graph("branch_graph", input=Refund)
    branch_graph.chain(gw.START, check_amount)
    branch_graph.branch(check_amount, accept=gw.END, reject=gw.DEAD_LETTER)
    report = walk_paths(build_chain(split, gw.each(branch_graph, limit=50), gather, output=Receipt), Ticket(id=50))
    assert sorted(int(path.run.output.code) for path in report) == [0, 1, 49, 50]
    assert report.untaken == []


def test_cycle_ends_at_max_steps_or_path_limit():
    graph = gw.Graph("cycle", input=Ticket, max_steps=8)
    graph.chain(gw.START, draft, check_amount)
    graph.branch(check_amount, accept=gw.END, reject=draft)
    assert [path.run.status for path in walk_paths(graph, TICKET)] == ["done"] * 4 + ["failed"]
    with pytest.raises(gw.UsageError, match="3", check=lambda error: error.code == "too_many_paths"):
        walk_paths(graph, TICKET, limit=3)


def test_coverage_lists_untaken_edges():
    @gw.router
    def is_large(ticket: Ticket) -> bool:
        return ticket.id > 5

    @gw.node
    def abort(ticket: Ticket) -> gw.Stop | None:
        return gw.Stop("No.")

    graph = gw.Graph("routed", input=Ticket)
    graph.chain(gw.START, is_large)
    inner = build_chain(split, name="inner")
    graph.branch(is_large, {True: abort, False: inner})
    graph.chain(abort, gw.END)
    graph.chain(inner, gw.END)
    with gw.Engine(None) as engine:
        with EdgeCoverage() as coverage:
            engine.run(graph, TICKET)
        engine.run(graph, Ticket(id=1))
    assert coverage.untaken(graph) == [
        "is_large -False-> inner",
        "abort -> END",
        "inner -> END",
        "inner: START -> split",
        "inner: split -> END",
    ]


class Color(enum.Enum):
    RED = "red"


class Tree(BaseModel):
    children: list[Tree]
    parent: Tree | None


class ConstrainedModel(BaseModel):
    color: Color
    kind: Literal["a", "b"]
    day: date
    timestamp: datetime
    id: UUID
    price: Decimal
    share: float = Field(gt=0, lt=1)
    year: int = Field(gt=1990)
    debt: int = Field(lt=0)
    code: str = Field(min_length=2, max_length=2)
    order: str = Field(pattern=r"^A-\d+$", examples=["A-1"])
    tags: list[str] = Field(min_length=3)
    pair: tuple[int, str]
    counts: dict[str, int]
    tree: Tree


@pytest.mark.parametrize("output", [ConstrainedModel, Tree, list[Tree], Color])
def test_placeholder_reply_is_valid_on_first_attempt(output):
    ask = gw.llm(output, lambda ticket: "?", name="ask", reads=[Ticket])
    with gw.Engine(None, models=ScriptedModel(placeholder_reply)) as engine:
        run = engine.run(build_chain(ask, output=output), TICKET)
    assert (run.status, run.reason, run.calls) == ("done", None, 1)

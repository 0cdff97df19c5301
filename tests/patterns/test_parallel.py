import asyncio
from itertools import product

import pytest

import gatewright as gw
from gatewright.patterns import gated_chain, sectioning, voting
from tests.patterns.factories import (
    GRAPH_TYPES,
    Draft,
    Query,
    Result,
    check_draft,
    create_constant_node,
    get_verdict,
    run_graph,
    write_draft,
)


def test_concurrent_sections_merge_in_declared_order():
    second_finished = asyncio.Event()

    @gw.node
    async def first_section(query: Query) -> Result:
        await second_finished.wait()
        return Result("a")

    @gw.node
    async def second_section(query: Query) -> Result:
        second_finished.set()
        return Result("b")

    sections = first_section, second_section, create_constant_node("c")
    assert run_graph(sectioning("parts", *sections, reducer=str.__add__, **GRAPH_TYPES)).output == "abc"


def test_stopped_section_stops_run_with_partial_output():
    @gw.node
    def empty_section(query: Query) -> Result | gw.Stop:
        return gw.Stop("No data.")

    sections = create_constant_node("a"), empty_section, create_constant_node("c")
    run = run_graph(sectioning("parts", *sections, reducer=str.__add__, **GRAPH_TYPES))
    assert (run.status, run.output) == ("stopped", "ac")
    assert run.reason.endswith("empty_section: No data.")


def create_voter(index):
    """Return a gate whose verdict is the word at `index` in the input."""
    return gw.gate(
        lambda query: get_verdict(query.split()[index]), name=f"gate{index}", reads=[Query], returns=gw.Verdict
    )


@pytest.mark.parametrize("k", [1, 2, 3])
def test_voting_outcome_for_every_combination_of_three_votes(k):
    vote = voting("vote", *map(create_voter, range(3)), k=k)
    graph = gated_chain("poll", vote, create_constant_node("passed"), **GRAPH_TYPES)
    combinations = list(product(["accept", "reject", "unsure"], repeat=3))
    with gw.Engine(None) as engine:
        runs = engine.run_many(graph, [" ".join(votes) for votes in combinations])
    for votes, run in zip(combinations, runs, strict=True):
        if votes.count("accept") >= k:
            expected_outcome = "accept"
        elif votes.count("reject") > 3 - k:
            expected_outcome = "reject"
        else:
            expected_outcome = "unsure"
        assert (run.verdicts[-1].outcome, run.verdicts[-1].score) == (expected_outcome, votes.count("accept") / 3)


def test_vote_can_guard_effect():
    vote = voting("vote", check_draft, check_draft.named("second_check"), k=2)

    @gw.effect(after=vote)
    def publish(draft: gw.Accepted[Draft]) -> None: ...

    graph = gated_chain("publishing", write_draft, vote, publish, input=Query, output=None)
    assert graph.check().guards == {"publish": ("vote",)}


@pytest.mark.parametrize("k", [0, 2])
def test_k_out_of_range_is_rejected(k):
    with pytest.raises(gw.UsageError, match=f"got {k}") as exc_info:
        voting("vote", check_draft, k=k)
    assert exc_info.value.code == "invalid_argument"

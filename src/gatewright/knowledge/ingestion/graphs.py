"""The graphs that write to the knowledge graph.

The nodes read the ontology from the store, so any process can resume their runs. Stores record the path of this module
and the names of its graphs, nodes and contracts, so these must not change.
"""

from typing import Any

from pydantic import BaseModel

import gatewright as gw
from gatewright.knowledge.domain.claims import Claim, Claims, Passage, compute_digest
from gatewright.knowledge.domain.rules import RuleViolationError, validate_claim
from gatewright.knowledge.ingestion.extraction import (
    extract_dates,
    extract_entities,
    extract_facts,
    extract_relations,
    judge_claims,
)
from gatewright.knowledge.ingestion.reduction import reduce, to_claims
from gatewright.knowledge.ingestion.verdicts import judge_claim
from gatewright.knowledge.storage.claims import insert_claims
from gatewright.knowledge.storage.state import load_ontology

_MAX_SET_ASIDE_CLAIMS = 5000


class Committed(BaseModel):
    """The result of a commit.

    Attributes:
        stored: The number of new claims.
        known: The number of claims that were already in the store.
    """

    stored: int
    known: int


class Outdated(BaseModel):
    """The commit was refused, because the ontology changed after the gate accepted the claims."""

    reason: str


class Outcome(Committed):
    """The output of a run: the totals of its commits.

    Attributes:
        rejected: The number of claims that became dead letters.
    """

    rejected: int


def _compute_verdicts(claims: list[Claim], context: gw.Context, passage: Passage | None) -> list[gw.Verdict]:
    ontology = load_ontology(context.store)
    return [judge_claim(claim, ontology, passage) for claim in claims]


def check_claims(batch: Claims, context: gw.Context, passage: Passage | None = None) -> gw.Accept | gw.Unsure:
    """Accept the batch if every claim in `batch.claims` is accepted."""
    verdicts = _compute_verdicts(batch.claims, context, passage)
    if failed_count := sum(verdict.outcome != "accept" for verdict in verdicts):
        return gw.Unsure(f"{failed_count} of {len(batch.claims)} claims need an individual verdict.")
    return gw.Accept()


def set_aside(batch: Claims, context: gw.Context, passage: Passage | None = None) -> Claims:
    """Move each claim that is not accepted from `claims` to `set_aside`."""
    accepted_claims, other_claims = [], list(batch.set_aside)
    for claim, verdict in zip(batch.claims, _compute_verdicts(batch.claims, context, passage), strict=True):
        if verdict.outcome == "accept":
            accepted_claims.append(claim)
        else:
            other_claims.append(claim)
    return Claims(claims=accepted_claims, set_aside=other_claims)


def check_claim(claim: Claim, context: gw.Context, passage: Passage | None = None) -> gw.Verdict:
    return _compute_verdicts([claim], context, passage)[0]


@gw.gate
def check_rules(claim: Claim, context: gw.Context) -> gw.Accept | gw.Reject:
    """Reject a claim that violates a rule. A reviewer can accept weak evidence, but cannot waive a rule."""
    try:
        validate_claim(claim, load_ontology(context.store))
    except RuleViolationError as error:
        return gw.Reject(str(error))
    return gw.Accept()


def _try_commit(claims: list[Claim], tx: gw.Tx) -> Committed | Outdated:
    try:
        inserted_count = insert_claims(tx, claims)
    except RuleViolationError as error:
        return Outdated(reason=str(error))
    return Committed(stored=inserted_count, known=len(claims) - inserted_count)


@gw.effect
def commit_claims(batch: gw.Accepted[Claims], tx: gw.Tx) -> Committed | Outdated:
    return _try_commit(batch.value.claims, tx)


@gw.effect
def commit_claim(claim: gw.Accepted[Claim], tx: gw.Tx) -> Committed | Outdated:
    return _try_commit([claim.value], tx)


@gw.node
def sum_up(batch_commit: Committed, claim_commits: list[Committed], failures: list[gw.Missed]) -> Outcome:
    commits = [batch_commit, *claim_commits]
    return Outcome(
        stored=sum(commit.stored for commit in commits),
        known=sum(commit.known for commit in commits),
        rejected=len(failures),
    )


def _get_set_aside_claims(batch: gw.Accepted[Claims]) -> list[Claim]:
    return batch.value.set_aside


def _build_claim_graph(evidence_types: list[type]) -> gw.Graph[Claim, Committed]:
    """Return the subgraph that gives one claim an individual verdict, review and dead letter."""
    claim_gate = gw.gate(check_claim, reads=[Claim, gw.Context, *evidence_types])
    review = gw.review(Claim, name="review_claim", given=evidence_types)
    graph = gw.Graph("claim", input=Claim, output=Committed)
    graph.chain(gw.START, claim_gate)
    graph.branch(claim_gate, accept=commit_claim, unsure=review, reject=gw.DEAD_LETTER)
    graph.branch(review, accept=check_rules, reject=gw.DEAD_LETTER)
    graph.branch(check_rules, accept=commit_claim, reject=gw.DEAD_LETTER)
    graph.branch(commit_claim, {Committed: gw.END, Outdated: gw.loop(check_rules, attempts=3, then=gw.DEAD_LETTER)})
    return graph


def _add_edges(graph: gw.Graph[Any, Outcome], *extraction_nodes: Any, evidence_types: list[type]) -> None:
    """Wire `graph` to run `extraction_nodes`, commit the accepted claims together, and fan out over the others."""
    reads = [Claims, gw.Context, *evidence_types]
    batch_gate = gw.gate(check_claims, reads=reads)
    partition = gw.node(set_aside, reads=reads)
    each_claim = gw.each(_build_claim_graph(evidence_types), limit=_MAX_SET_ASIDE_CLAIMS, over=_get_set_aside_claims)
    graph.chain(gw.START, *extraction_nodes, batch_gate)
    graph.branch(batch_gate, accept=commit_claims, unsure=gw.loop(partition, attempts=4, then=gw.DEAD_LETTER))
    graph.chain(partition, batch_gate)
    graph.branch(commit_claims, {Committed: each_claim, Outdated: gw.loop(partition, attempts=3, then=gw.DEAD_LETTER)})
    graph.chain(each_claim, sum_up, gw.END)


def _format_passage_run_id(passage: Passage) -> str:
    return passage.episode if passage.part == 1 else f"{passage.episode} (part {passage.part})"


def _build_ingest_graph(name: str, *extraction_nodes: Any) -> gw.Graph[Passage, Outcome]:
    graph = gw.Graph(name, input=Passage, output=Outcome, id=_format_passage_run_id)
    _add_edges(graph, *extraction_nodes, evidence_types=[Passage])
    return graph


_parallel_extraction = gw.parallel(extract_entities, extract_relations, extract_dates, name="extract")

ingest = _build_ingest_graph("kg_ingest", _parallel_extraction, reduce)
ingest_judged = _build_ingest_graph("kg_ingest_judged", _parallel_extraction, reduce, judge_claims)
ingest_single = _build_ingest_graph("kg_ingest_single", extract_facts, to_claims)
ingest_single_judged = _build_ingest_graph("kg_ingest_single_judged", extract_facts, to_claims, judge_claims)
INGEST_GRAPHS = {
    (False, False): ingest,
    (False, True): ingest_judged,
    (True, False): ingest_single,
    (True, True): ingest_single_judged,
}
"""The graph for each pair of the `single` and `judge` arguments of `Knowledge.ingest`."""

add = gw.Graph("kg_add", input=Claims, output=Outcome, id=lambda batch: compute_digest(batch.model_dump_json()))
_add_edges(add, evidence_types=[])

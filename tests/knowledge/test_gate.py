import pytest

import gatewright as gw
from gatewright.knowledge import Knowledge, Ontology, Passage, add_graph, default_ontology, ingest_graph, judge_claim
from tests.knowledge.factories import build_claim, list_intervals


def judge_extracted_claim(text, overrides):
    passage = Passage(episode="e", time="2024-05-02", text=text)
    return judge_claim(build_claim(**{"quote": text} | overrides), default_ontology(), passage)


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"subject": " "}, "has no subject"),
        ({"object": "?"}, "not a name"),
        ({"subject": "Da\0na"}, "control character"),
        ({"subject": "x" * 301}, "over the limit"),
        ({"subject_type": "persn"}, "Did you mean person?"),
        ({"relation": "work_at"}, "Did you mean works_at?"),
        ({"object_type": "place"}, "must be of the type organization"),
        ({"subject": "ACME Inc", "relation": "part_of"}, "the same entity"),
        ({"start": "2023-02-29"}, "not a real date"),
        ({"start": "03/04/2024"}, "could be 2024-04-03 or 2024-03-04"),
        ({"start": "2024-05", "end": "2024-04-30"}, "before the start"),
        ({"confidence": 7}, "between 0 and 1"),
    ],
)
def test_claim_that_violates_a_rule_is_rejected(overrides, reason):
    verdict = judge_claim(build_claim(**overrides), default_ontology())
    assert verdict.outcome == "reject"
    assert reason in verdict.reason


@pytest.mark.parametrize(
    ("text", "overrides"),
    [
        ("Dana joined ACME, Inc. on March 3rd, 2021.", {"start": "2021-03-03"}),
        ("Dana joined Acme on 3 March 2021.", {"start": "2021-03"}),
        ("Dana joined Acme last month.", {"start": "2024-04"}),
        ("Dana joined Acme in November.", {"start": "2023-11"}),
        ("Dana kam am 3. März 2021 zu Acme.", {"start": "2021-03-03"}),
        ("王伟于2021年3月加入阿里巴巴。", {"subject": "王伟", "object": "阿里巴巴", "start": "2021-03"}),
        ("Dana is new. She joined Acme.", {"quote": "she  joined Acme"}),
        ("Dana left Globex for Acme.", {}),
        ("Dana left Globex and joined Acme.", {}),
        ("Dana no longer works at Acme.", {"end": "2024-05-02"}),
    ],
)
def test_claim_supported_by_its_passage_is_accepted(text, overrides):
    assert judge_extracted_claim(text, overrides) == gw.Accept()


@pytest.mark.parametrize(
    ("text", "overrides", "reason"),
    [
        ("Dana joined Acme in 2021.", {"start": "2021-03"}, "2021-03, is not in the episode"),
        ("Dana joined Acme in March 2021 and Globex in May 2022.", {"start": "2022-03"}, "not in the episode"),
        ("Dana joined Acme last spring.", {"start": "last spring"}, "is not one date"),
        ("Dana joined Acmeville.", {}, "'Acme' is not in the episode"),
        ("Dana uses Postgres 1.5.", {"object": "Postgres 1"}, "is not in the episode"),
        ("Dana joined Acme.", {"quote": "Dana works at Acme."}, "quote is not in the episode"),
        ("Dana joined Acme.", {"quote": None}, "no quote"),
        ("Dana likes Acme. It rains.", {"quote": "It rains."}, "names neither"),
        ("Dana joined Acme.", {"confidence": 0.59}, "below 0.6"),
        ("Dana left Acme in March 2024.", {"start": "2024-03"}, "says 'left'"),
        ("Dana does not work at Acme.", {}, "says 'not'"),
        ("Dana never worked for Acme.", {}, "says 'never'"),
        ("Dana no longer works for Acme.", {}, "says 'no longer'"),
        ("Dana joined Acme in March 2024.", {"end": "2024-03"}, "says 'joined'"),
    ],
)
def test_claim_with_weak_evidence_is_unsure(text, overrides, reason):
    verdict = judge_extracted_claim(text, overrides)
    assert verdict.outcome == "unsure"
    assert reason in verdict.reason


def test_add_gives_individual_verdicts_and_is_idempotent(kg):
    claims = [
        build_claim(start="2020"),
        build_claim(relation="likes"),
        build_claim("Lee", confidence=0.2),
        {"subject": "Kim"},
    ]
    reports = [kg.add(claims), kg.add(claims)]
    counts = [(report.stored, report.known, report.in_review, report.rejected) for report in reports]
    assert counts == [(1, 0, 1, 1), (0, 1, 1, 1)]
    assert reports[0].errors[0].startswith("Row 4:")
    assert "subject_type" in reports[0].errors[0]
    assert kg.add([build_claim(start="2020"), build_claim("Kim")]).known == 1
    assert [dead_letter.value["relation"] for dead_letter in kg.engine.dead_letters()] == ["likes"]
    assert [review.value["subject"] for review in kg.engine.reviews()] == ["Lee"]


def test_review_edit_cannot_violate_a_rule(kg):
    kg.add([build_claim(name, start="2020", confidence=0.1) for name in ("Ann", "Bo", "Cy")])
    valid_edit_review, invalid_edit_review, rejected_review = kg.engine.reviews()
    kg.engine.accept(valid_edit_review, edit={"object": "Globex"})
    kg.engine.accept(invalid_edit_review, edit={"end": "2019"})
    kg.engine.reject(rejected_review, "Hearsay.")
    kg.engine.resume()
    assert list_intervals(kg.facts(history=True)) == [("Globex", "2020", None)]
    reasons = {dead_letter.value["subject"]: dead_letter.reason for dead_letter in kg.engine.dead_letters()}
    assert reasons.keys() == {"Bo", "Cy"}
    assert "2019" in reasons["Bo"]
    assert reasons["Cy"] == "Hearsay."


def test_commit_checks_the_rules_again(kg):
    narrow_ontology = Ontology(
        types=["person", "place"], relations={"lives_in": {"subject": "person", "object": "place"}}
    )

    def replace_ontology_after_gate(event):
        if event.kind == "step_ended" and event.node == "check_claims":
            Knowledge(kg.engine, narrow_ontology)

    kg.engine.subscribe(replace_ontology_after_gate)
    run = kg.engine.run(add_graph, {"claims": [build_claim(), build_claim(relation="lives_in", object="Oslo")]})
    assert run.path[:3] == ["check_claims", "commit_claims", "set_aside"]
    assert [fact.object for fact in kg.facts()] == ["Oslo"]
    assert "no relation 'works_at'" in kg.engine.dead_letters()[0].reason


def test_proof_shows_gated_writes_and_at_most_three_calls():
    proof = ingest_graph.check()
    assert (proof.calls.max, list(proof.ungated)) == (3, [])
    assert len(proof.guards) == 2
    assert all(proof.guards.values())

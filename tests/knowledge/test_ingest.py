import pytest

import gatewright as gw
from gatewright.knowledge import Episode, Knowledge, Ontology
from tests.knowledge.factories import build_claim, build_extractor, build_finding, list_intervals

MAX_PASSAGE_LENGTH = 4000
JOIN_TEXT = "Dana joined Acme in January 2022."
LEAVE_TEXT = "Dana left Acme in March 2024."
JOIN_FINDING = build_finding(JOIN_TEXT, start="January 2022")
LEAVE_FINDING = build_finding(LEAVE_TEXT, ended=True, end="in March 2024")


@pytest.fixture
def open_knowledge(db):
    engines = []

    def create_knowledge(model, ontology=None):
        engines.append(gw.Engine(db=db, models=model))
        return Knowledge(engines[-1], ontology)

    yield create_knowledge
    for engine in engines:
        engine.close()


@pytest.mark.parametrize(("single", "calls"), [(False, 3), (True, 1)])
def test_episode_costs_a_fixed_number_of_calls_and_is_extracted_once(open_knowledge, single, calls):
    tool_findings = [build_finding(f"Atlas uses Tool{index}.", "Atlas", "uses", f"Tool{index}") for index in range(30)]
    model = build_extractor(JOIN_FINDING, LEAVE_FINDING, *tool_findings)
    kg = open_knowledge(model)
    episode = Episode(
        text=" ".join([JOIN_TEXT, LEAVE_TEXT, *(finding["quote"] for finding in tool_findings)]), time="2024-05-02"
    )
    report = kg.ingest([episode, episode], single=single)
    assert (report.stored, report.calls, len(model.requests)) == (32, calls, calls)
    facts = kg.facts(history=True)
    assert list_intervals([facts[0], facts[-1]]) == [("Tool0", "2024-05-02", None), ("Acme", "2022-01", "2024-03")]
    assert [(source.quote, source.closes) for source in facts[-1].sources] == [(JOIN_TEXT, False), (LEAVE_TEXT, True)]

    other_model = build_extractor()
    other_model.name = "another"
    second_report = open_knowledge(other_model).ingest([episode], single=not single, judge=True)
    assert (second_report.stored, second_report.known, second_report.calls, other_model.requests) == (0, 32, 0, [])
    assert kg.facts(history=True) == facts


def test_undated_ending_gets_the_time_of_its_episode(open_knowledge):
    kg = open_knowledge(build_extractor(build_finding("Dana quit Acme.", ended=True)))
    kg.ingest([Episode(text="Dana quit Acme.", time="2024-05-02T09:00:00+02:00")])
    open_knowledge(build_extractor(JOIN_FINDING)).ingest([Episode(text=JOIN_TEXT, time="2022-02")])
    assert list_intervals(kg.facts(history=True)) == [("Acme", "2022-01", "2024-05-02T07:00:00Z")]


def test_claims_of_one_reply_get_individual_verdicts(open_knowledge):
    unsupported_finding = build_finding(JOIN_TEXT, object="Globex")
    invalid_finding = build_finding(JOIN_TEXT, relation="admires", object="January")
    kg = open_knowledge(build_extractor(JOIN_FINDING, unsupported_finding, invalid_finding))
    report = kg.ingest([Episode(id="e", text=JOIN_TEXT, time="2022-02")])
    assert (report.stored, report.in_review, report.rejected, report.errors) == (1, 1, 1, [])
    (review,) = kg.engine.reviews()
    assert "'Globex'" in review.reason
    assert review.given["Passage"]["text"] == JOIN_TEXT
    kg.retract("e")
    kg.engine.accept(review)
    assert [run.status for run in kg.engine.resume()] == ["done"]
    assert kg.facts() == []
    assert kg.ingest([Episode(id="e", text=JOIN_TEXT, time="2022-02")]).retracted == ["e"]
    kg.restore("e")
    assert [fact.object for fact in kg.facts()] == ["Acme", "Globex"]


def test_judge_can_send_a_claim_to_review_but_cannot_bypass_the_gate(open_knowledge):
    opinions = [{"claim": 1, "reason": "It is a rumour.", "supported": False}]
    opinions += [{"claim": index, "reason": "Fine.", "supported": True} for index in (2, 3)]
    findings = [
        JOIN_FINDING,
        LEAVE_FINDING,
        build_finding(LEAVE_TEXT, relation="admires"),
        build_finding(JOIN_TEXT, relation="leads"),
    ]
    kg = open_knowledge(build_extractor(*findings, judge_claims=[{"opinions": opinions}]))
    report = kg.ingest([Episode(text=f"{JOIN_TEXT} {LEAVE_TEXT}", time="2024-05")], single=True, judge=True)
    assert (report.calls, report.stored, report.rejected) == (2, 1, 1)
    reasons = {review.value["relation"]: review.reason for review in kg.engine.reviews()}
    assert reasons.keys() == {"works_at", "leads"}
    assert "It is a rumour." in reasons["works_at"]
    assert "no opinion" in reasons["leads"]


@pytest.mark.parametrize("filler", ["It rained on day {}. ", "word{} ", "字{}"])
def test_passages_cover_all_of_a_long_episode(open_knowledge, filler):
    model = build_extractor(JOIN_FINDING)
    fragments = [filler.format(index) for index in range(2000)]
    kg = open_knowledge(model)
    report = kg.ingest([Episode(id="long", text="".join(fragments) + " " + JOIN_TEXT, time="2024")], single=True)
    prompts = [request.prompt for request in model.requests]
    assert len(prompts) > 1
    assert max(map(len, prompts)) <= MAX_PASSAGE_LENGTH + len("Text: ")
    assert all(any(fragment.strip() in prompt for prompt in prompts) for fragment in fragments)
    assert (report.stored, kg.facts()[0].episodes) == (1, ["long"])


def test_invalid_episodes_are_reported_without_blocking_valid_ones(open_knowledge):
    kg = open_knowledge(build_extractor(JOIN_FINDING))
    rows = [("a", JOIN_TEXT, "2022"), ("a", LEAVE_TEXT, "2022"), ("b", " ", "2022"), ("c", LEAVE_TEXT, "soon")]
    report = kg.ingest([{"id": episode_id, "text": text, "time": time} for episode_id, text, time in rows])
    assert report.stored == 1
    expected_causes = {"a": "different text", "b": "empty", "c": "'soon'"}
    for error, (episode_id, cause) in zip(report.errors, expected_causes.items(), strict=True):
        assert error.startswith(f"Episode {episode_id}:")
        assert cause in error


def test_reply_schema_is_built_from_the_ontology(open_knowledge):
    model = build_extractor()
    ontology = Ontology(types=["Drug", "Disease"], relations={"Treats": {"subject": "drug", "object": "disease"}})
    open_knowledge(model, ontology).ingest([Episode(text="Nothing.", time="2024")], single=True)
    fields = model.requests[0].schema["$defs"]["Finding"]["properties"]
    assert (fields["relation"]["enum"], fields["object_type"]["enum"]) == (["treats"], ["drug", "disease"])


@pytest.mark.parametrize(
    ("text", "date_text", "start"),
    [
        ("Dana joined Studio 54.", "54", "2026-05-02"),
        ("Dana joined Studio 54 in March 2024.", "March", "2024-03"),
        ("Dana joined Studio 54 in March 2024.", "2024", "2024-03"),
        ("Dana joined Studio 54 on 3 June.", "on 3 June", "2025-06-03"),
        ("Dana will join Studio 54 in February.", "February", "2027-02"),
        ("Dana joined Studio 54 two weeks ago.", "two weeks ago", "2026-04-18"),
        ("Dana now works at Studio 54.", "now", "2026-05-02"),
    ],
)
def test_date_copied_by_the_model_is_resolved_from_the_text(text, date_text, start):
    with gw.Engine(db=None, models=build_extractor(build_finding(text, object="Studio 54", start=date_text))) as engine:
        kg = Knowledge(engine)
        kg.ingest([Episode(text=text, time="2026-05-02")])
        assert list_intervals(kg.facts(history=True)) == [("Studio 54", start, None)]


@pytest.mark.parametrize(
    ("text", "end"), [(LEAVE_TEXT, "2024-03"), ("Dana joined in March 2024, and has left Acme.", None)]
)
def test_ending_with_only_a_start_date_is_corrected_or_reviewed(text, end):
    with gw.Engine(db=None, models=build_extractor(build_finding(text, ended=True, start="March 2024"))) as engine:
        kg = Knowledge(engine)
        kg.add([build_claim(start="2020")])
        report = kg.ingest([Episode(text=text, time="2026")])
        assert list_intervals(kg.facts(history=True)) == [("Acme", "2020", end)]
        assert report.in_review == (0 if end else 1)

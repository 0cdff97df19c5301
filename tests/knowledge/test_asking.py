from contextlib import contextmanager

import pytest

import gatewright as gw
from gatewright.knowledge import Knowledge
from gatewright.testing import ScriptedModel
from tests.knowledge.factories import build_claim, list_intervals


def test_time_is_filtered_before_the_limit(kg):
    closed_claims = [build_claim(object=f"Firm {year}", start=year, end=year + 1) for year in range(1980, 2010)]
    kg.add([*closed_claims, build_claim(start="2015"), build_claim(object="Future", start="2999")])
    for facts in (kg.retrieve("Where does Dana work?", limit=5), kg.facts("Dana", limit=5), kg.facts(limit=5)):
        assert list_intervals(facts) == [("Acme", "2015", None)]
    assert list_intervals(kg.neighbourhood("Dana", limit=5, as_of="1990-06")) == [("Firm 1990", "1990", "1991")]
    assert [fact.object for fact in kg.timeline("Dana", limit=3)] == ["Firm 2009", "Acme", "Future"]


def test_retrieval_respects_limits_and_includes_rare_relations(kg):
    employee_claims = [build_claim(f"Clerk {index}", start="2021") for index in range(100)]
    kg.add(
        [
            build_claim("Ada", "leads", start="2001"),
            build_claim("Ada", "lives_in", "Oslo", start="2001"),
            build_claim(start="2000"),
            *employee_claims,
        ]
    )
    assert kg.retrieve("Who leads Acme?", limit=2)[0].subject == "Ada"
    assert kg.retrieve("Does Dana work at Acme?", limit=1)[0].subject == "Dana"
    assert [len(kg.retrieve("Oslo", hops=hops, limit=7)) for hops in (1, 2, 3)] == [1, 2, 7]
    assert 100 < sum(len(str(fact)) for fact in kg.retrieve("Acme", max_chars=200)) <= 200


def test_search_matches_names_prefixes_and_quotes(kg):
    kg.add(
        [
            build_claim("José Núñez", object="北京大学", quote="He teaches astronomy."),
            build_claim("Dana Reyes"),
            build_claim("Dana Wu"),
        ]
    )
    expected_names = {"nunez": "José Núñez", "北京": "北京大学", "dana re": "Dana Reyes", "astronomy": "José Núñez"}
    assert {text: kg.search(text)[0].name for text in expected_names} == expected_names
    assert kg.retrieve("Who teaches astronomy?")[0].object == "北京大学"
    assert kg.search("\" OR * % _ ' \0 \ud800") == []
    assert kg.retrieve("Who teaches Zed?") == []
    assert kg.fact(kg.facts("Dana Wu")[0].id).subject == "Dana Wu"


@contextmanager
def open_with_replies(db, *replies):
    model = ScriptedModel([{"answer": text, "citations": citations} for text, citations in replies])
    with gw.Engine(db=db, models=model) as engine:
        kg = Knowledge(engine)
        kg.add(
            [build_claim(start="2020-03", episode="hr"), build_claim("Lee", object="Globex", start="2020", end="2021")]
        )
        yield kg


def test_question_without_evidence_is_refused_without_a_model_call(db):
    with open_with_replies(db) as kg:
        for question in ("Where does Zed work?", "Where does Lee work?", ""):
            run = kg.ask(question)
            assert (run.status, run.calls, run.output.refused) == ("stopped", 0, True)


def test_answer_cites_facts_and_episodes(db):
    with open_with_replies(db, ("Globex.", [7]), ("At Acme, since March 2020.", [1])) as kg:
        run = kg.ask("Where does Dana work?")
    assert (run.status, run.calls, run.output.episodes) == ("done", 2, ["hr"])
    assert list_intervals(run.output.facts) == [("Acme", "2020-03", None)]


@pytest.mark.parametrize(
    ("reply", "calls"),
    [
        (("Dana works at Initech.", [1]), 2),
        (("Acme, since 1999.", [1]), 2),
        (("Initech.", [1]), 2),
        (("Acme.", []), 2),
        (("Nothing on Dana.", []), 1),
    ],
)
def test_answer_unsupported_by_its_citations_is_refused(reply, calls):
    with open_with_replies(None, reply, reply) as kg:
        run = kg.ask("Where does Dana work?")
    assert (run.status, run.calls, run.output.refused, run.output.facts) == ("stopped", calls, True, [])

import os
import subprocess
import sys
from datetime import UTC, date, datetime
from itertools import permutations

import pytest

import gatewright as gw
from gatewright.knowledge import Knowledge
from tests.knowledge.factories import build_claim, dump_without_ids, list_intervals

COUNT_FACTS_SCRIPT = """
import sys

import gatewright as gw
from gatewright.knowledge import Knowledge

kg = Knowledge(gw.Engine(sys.argv[1]))
print([len(kg.facts(as_of=as_of)) for as_of in sys.argv[2:]])
"""


def test_only_one_at_a_time_relation_closes_its_previous_value(kg):
    kg.add(
        [
            build_claim("Atlas", "uses", "Postgres", start="2020"),
            build_claim("Dana", "lives_in", "Oslo", start="2020", episode="a"),
        ]
    )
    kg.add(
        [
            build_claim("Atlas", "uses", "Redis", start="2022"),
            build_claim("Dana", "lives_in", "Rome", start="2022", episode="b"),
        ]
    )
    assert list_intervals(kg.facts("Atlas")) == [("Postgres", "2020", None), ("Redis", "2022", None)]
    oslo, rome = kg.facts("Dana", history=True)
    assert list_intervals([oslo, rome]) == [("Oslo", "2020", "2022"), ("Rome", "2022", None)]
    assert (oslo.episodes, oslo.closed_by, rome.episodes, rome.closed_by) == (["a", "b"], ["b"], ["b"], [])


def test_join_leave_and_rejoin_give_the_same_facts_in_every_order(kg):
    events = [("join", {"start": "2024-01"}), ("leave", {"end": "2024-06"}), ("rejoin", {"start": "2024-09"})]
    for index, order in enumerate(permutations(events)):
        person = f"Dana {index}"
        for name, dates in order:
            kg.add([build_claim(person, episode=f"{name}{index}", **dates)])
        facts = kg.facts(person, history=True)
        assert list_intervals(facts) == [("Acme", "2024-01", "2024-06"), ("Acme", "2024-09", None)]
        assert facts[0].closed_by == [f"leave{index}"]
        kg.retract(f"leave{index}")
        (fact,) = kg.facts(person, history=True)
        assert (fact.start, fact.end, fact.episodes) == ("2024-01", None, [f"join{index}", f"rejoin{index}"])
        kg.restore(f"leave{index}")
        assert dump_without_ids(kg.facts(person, history=True)) == dump_without_ids(facts)


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        ([("2020", "2022"), ("2022", "2024")], [("2020", "2022"), ("2022", "2024")]),
        ([("2020", None), (None, "2022"), ("2022", None)], [("2020", "2022"), ("2022", None)]),
        ([("2020", "2023"), ("2021", "2025")], [("2020", "2025")]),
        ([("2020", "2025"), ("2021", "2022")], [("2020", "2025")]),
        ([("2020", "2030"), (None, "2024-03")], [("2020", "2024-03")]),
        ([("2020", None), ("2021", "2022")], [("2020", "2022")]),
        ([("2020", "2020")], [("2020", "2020")]),
        ([("2020", None), ("2020-01-01", None)], [("2020-01-01", None)]),
        ([(None, "2020")], []),
    ],
)
def test_claims_about_the_same_triple_combine_into_intervals(dates, expected):
    with gw.Engine(db=None) as engine:
        kg = Knowledge(engine)
        assert kg.add([build_claim(start=start, end=end) for start, end in dates]).stored == len(dates)
        assert [(fact.start, fact.end) for fact in kg.facts(history=True)] == expected


def test_interval_includes_its_start_and_excludes_its_end(kg):
    kg.add([build_claim(start="2020-03-15", end="2024-03")])
    expected_counts = {
        "2020-03-14T23:59:59.999999": 0,
        date(2020, 3, 15): 1,
        "29 Feb 2024": 1,
        "2024-03-01": 0,
        2021: 1,
        None: 0,
    }
    assert {as_of: len(kg.facts("Dana", as_of=as_of)) for as_of in expected_counts} == expected_counts


def test_value_stated_later_wins_a_tie(kg):
    later_fields = {"object": "Oslo", "time": "2021-06"}
    earlier_fields = {"object": "Rome", "time": "2021-05"}
    kg.add([build_claim(relation="lives_in", start="2020", **fields) for fields in (later_fields, earlier_fields)])
    assert list_intervals(kg.facts("Dana", history=True)) == [("Rome", "2020", "2020"), ("Oslo", "2020", None)]


def test_undated_claim_starts_at_its_time_or_else_at_its_commit(kg):
    started_at = datetime.now(UTC)
    kg.add(
        [
            build_claim(time="2021-05-02"),
            build_claim(relation="lives_in", object="Rome"),
            build_claim(relation="lives_in", object="Oslo"),
        ]
    )
    home, job = kg.facts("Dana")
    assert (job.start, home.object) == ("2021-05-02", "Rome")
    assert home.interval[0] >= started_at
    kg.add([build_claim(relation="lives_in", object="Bern")])
    assert kg.facts("Dana", "lives_in")[0].object == "Bern"


@pytest.mark.parametrize("claims_per_commit", [2, 2000])
def test_order_of_undated_rows_does_not_affect_the_facts(kg, monkeypatch, claims_per_commit):
    monkeypatch.setattr("gatewright.knowledge.ingestion.loader.MAX_CLAIMS_PER_COMMIT", claims_per_commit)
    for index, cities in enumerate(permutations(["Oslo", "Rome", "Bern"])):
        kg.add([build_claim(f"P{index}", "lives_in", city) for city in cities])
    assert [fact.object for fact in kg.facts()] == ["Rome"] * 6


def test_claims_that_differ_only_in_their_quotes_are_both_sources(kg):
    kg.add([build_claim(start="2020", episode="a", quote=quote) for quote in ("second", "first")])
    assert [source.quote for source in kg.facts()[0].sources] == ["first", "second"]


def test_known_at_finds_superseded_facts_and_retracted_entities(kg):
    kg.add(
        [build_claim(start="2020", episode="a"), build_claim(object="Globex", start="2018", end="2023", episode="a")]
    )
    known_at = datetime.now(UTC)
    expected = [("Globex", "2018", "2023"), ("Acme", "2020", None)]
    kg.retract("a")
    for as_of in ("2020", "2021-07", "2022-12-31"):
        assert list_intervals(kg.facts("Dana", as_of=as_of, known_at=known_at)) == expected
    assert list_intervals(kg.facts("Dana", object="Acme", known_at=known_at)) == expected[1:]
    assert list_intervals(kg.retrieve("Where does Dana work?", known_at=known_at)) == expected[1:]
    assert kg.facts("Dana", known_at="now") == []
    assert kg.retrieve("Where does Dana work?", known_at="now") == []


def test_dates_keep_their_precision_and_ignore_the_local_time_zone(kg, db):
    start_values = ["2021", "March 2022", date(2023, 4, 5), "2024-01-01T01:30:00+02:00", datetime(2024, 6, 1, 9)]
    kg.add([build_claim(object=f"Firm {index}", start=start) for index, start in enumerate(start_values)])
    expected_starts = ["2021", "2022-03", "2023-04-05", "2023-12-31T23:30:00Z", "2024-06-01T09:00:00Z"]
    assert [fact.start for fact in kg.facts()] == expected_starts
    environment = os.environ | {"TZ": "XYZ-14"}
    command = [sys.executable, "-c", COUNT_FACTS_SCRIPT, db, "2023-12-31 23:29", "2024", "2024-06-01 09:00"]
    assert subprocess.check_output(command, env=environment, text=True) == "[3, 4, 5]\n"


def test_known_at_reproduces_earlier_query_results(kg):
    changes = [
        lambda: kg.add(
            [build_claim(start="2020", episode="join"), build_claim("D. Reyes", start="2019", episode="old")]
        ),
        lambda: kg.add([build_claim(end="2024-03", episode="leave")]),
        lambda: kg.merge("D. Reyes", "Dana"),
        lambda: kg.retract("leave"),
        lambda: kg.unmerge("D. Reyes"),
    ]
    snapshots = [("2020", [], [])]
    for change in changes:
        change()
        snapshots.append((datetime.now(UTC), kg.facts(history=True), kg.facts("Dana", as_of="2025")))
    for known_at, history, facts_in_2025 in snapshots:
        assert kg.facts(history=True, known_at=known_at) == history
        assert kg.facts("Dana", as_of="2025", known_at=known_at) == facts_in_2025
    assert [len(facts_in_2025) for *_, facts_in_2025 in snapshots] == [0, 1, 0, 0, 1, 1]


def test_retraction_reverts_display_names_and_search_index(kg):
    kg.add([build_claim(object="ACME Inc.", start="2020", episode="kept")])
    original_facts = kg.facts()
    kg.add([build_claim("Zed", object="Acme", start="2021", episode="wrong", quote="Zed defected.")])
    assert kg.retract("wrong") == 1
    assert (kg.facts(), kg.search("Zed"), kg.search("defected")) == (original_facts, [], [])
    report = kg.add([build_claim("Yan", episode="wrong")])
    assert (report.retracted, kg.facts(), kg.search("Yan")) == (["wrong"], original_facts, [])
    with pytest.raises(gw.Refused, match="wrong") as error_info:
        kg.retract("wrong")
    assert error_info.value.code == "episode_already_retracted"
    with pytest.raises(gw.NotFound, match="missing") as error_info:
        kg.retract("missing")
    assert error_info.value.code == "episode_not_found"

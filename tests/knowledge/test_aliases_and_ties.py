"""Entities with many aliases, and many values of a one-at-a-time relation that start at the same instant."""

from tests.knowledge.factories import build_claim, list_intervals

INDICES = range(40)


def test_claims_under_many_aliases_are_sources_of_the_correct_facts(kg):
    for index in INDICES:
        kg.alias(f"Dana {index}", "Dana", type="person")
        kg.alias(f"Acme {index}", "Acme", type="organization")
    kg.add(build_claim(f"Dana {i}", "lives_in", f"Town {i}", start=1900 + i, episode=f"move {i}") for i in INDICES)
    kg.add(build_claim(f"Dana {i}", object=f"Acme {i}", start=1900 + i, episode=f"job {i}") for i in INDICES)
    kg.add(build_claim(f"Omar {i}", object=f"Acme {i}", start=2000, episode=f"hire {i}") for i in INDICES)

    *past_homes, home, job = kg.facts("Dana", history=True)
    assert list_intervals(past_homes) == [(f"Town {i}", str(1900 + i), str(1901 + i)) for i in INDICES[:-1]]
    assert [fact.episodes for fact in past_homes] == [[f"move {i}", f"move {i + 1}"] for i in INDICES[:-1]]
    assert list_intervals([home, job]) == [("Town 39", "1939", None), ("Acme", "1900", None)]
    assert job.episodes == [f"job {i}" for i in INDICES]
    episodes_by_employee = {fact.subject: fact.episodes for fact in kg.facts(object="Acme")}
    assert episodes_by_employee == {"Dana": job.episodes} | {f"Omar {i}": [f"hire {i}"] for i in INDICES}
    assert kg.entity("Acme 7").aliases == sorted(f"Acme {i}" for i in INDICES)


def test_tied_value_is_closed_by_the_other_values_or_by_its_explicit_end(kg):
    rows = [("Bern", "a", None), ("Graz", "b", None), ("Linz", "b", None), ("Oslo", "c", "2020"), ("Rome", "d", None)]
    kg.add(build_claim("Dana", "lives_in", town, start="2020", end=end, episode=episode) for town, episode, end in rows)
    assert [(fact.object, fact.end, fact.episodes, fact.closed_by) for fact in kg.facts("Dana", history=True)] == [
        ("Bern", "2020", ["a", "b", "c", "d"], ["b", "c", "d"]),
        ("Graz", "2020", ["b", "a", "c", "d"], ["a", "b", "c", "d"]),
        ("Linz", "2020", ["b", "a", "c", "d"], ["a", "b", "c", "d"]),
        ("Oslo", "2020", ["c"], ["c"]),
        ("Rome", None, ["d"], []),
    ]


def test_source_limit_keeps_the_claim_that_states_each_tied_fact(kg):
    kg.add(build_claim("Dana", "lives_in", f"Town {i:02}", start="2020", episode=f"note {i:02}") for i in INDICES)
    kg.add([build_claim("Dana", "lives_in", "Bern", start="2024", episode="move")])
    facts = kg.timeline("Dana")
    *empty_facts, last_tied_fact, _ = facts
    expected_episodes = [fact.object.replace("Town", "note") for fact in facts[:-1]]
    assert [fact.episodes[0] for fact in facts] == [*expected_episodes, "move"]
    assert last_tied_fact.closed_by == ["move"]
    assert {len(fact.closed_by) for fact in empty_facts} == {20}
    assert [fact.episodes for fact in kg.neighbourhood("Dana", as_of="2021")] == [last_tied_fact.episodes]

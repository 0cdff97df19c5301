import pytest

import gatewright as gw
from gatewright.knowledge import Episode, Knowledge
from tests.knowledge.factories import build_claim, build_extractor, build_finding, list_intervals


def test_concurrent_episodes_resolve_spellings_to_one_company(db):
    names = ["Acme", "ACME", "acme", "Acme Inc.", "ACME, INC", "acme inc", "Acme  Inc", "Acme Co., Ltd."]
    texts = [f"Note {index}: Dana works at {name}" for index, name in enumerate(names)]

    def build_reply(request):
        text = request.prompt.removeprefix("Text: ")
        return {"facts": [build_finding(text, object=names[texts.index(text)])]}

    with gw.Engine(db=db, models=build_extractor(extract_facts=build_reply)) as engine:
        kg = Knowledge(engine)
        assert kg.ingest([Episode(text=text, time="2024-05-01") for text in texts], single=True).stored == 8
        (fact,) = kg.facts(object="ACME Corp")
        assert (fact.object, len(fact.episodes), kg.counts()["entities"]) == ("Acme", 8, 2)


def test_names_match_across_case_and_unicode_form_but_not_digits_or_accents(kg):
    equal_pairs = [
        ("Caf\u00e9 Noir", "CAFE\u0301 NOIR"),
        ("Straße AG", "STRASSE"),
        ("O’Neil", "O'Neil"),
        ("ＩＢＭ", "ibm"),
    ]
    distinct_pairs = [
        ("北京大学", "南京大学"),
        ("Postgres 15", "Postgres 16"),
        ("C", "C++"),
        ("Peña", "Pena"),
        ("Zinc", "Z"),
    ]
    for index, pair in enumerate(equal_pairs + distinct_pairs):
        kg.add([build_claim(f"P{index}", object=name, start="2020") for name in pair])
        assert len(kg.facts(f"P{index}")) == (1 if pair in equal_pairs else 2), pair
    assert [(proposal.entity.name, proposal.into.name) for proposal in kg.proposals()] == [("Peña", "Pena")]


def test_entity_identity_depends_on_type_and_external_id(kg):
    kg.add(
        [
            build_claim("Jordan", "lives_in", "Jordan"),
            build_claim("Sam Lee", subject_id="1"),
            build_claim("Sam Lee", subject_id="2"),
        ]
    )
    kg.add([build_claim("Samuel Lee", object="Globex", subject_id="2")])
    assert [fact.subject_id for fact in kg.facts("Sam Lee")] == ["1", "2", "2"]
    assert [fact.object for fact in kg.facts("2")] == ["Acme", "Globex"]
    assert kg.proposals() == []
    with pytest.raises(gw.UsageError, match="Jordan") as error_info:
        kg.entity("Jordan")
    assert error_info.value.code == "ambiguous_entity"
    with pytest.raises(gw.Refused, match="place") as error_info:
        kg.merge(kg.entity("Jordan", "person"), kg.entity("Jordan", "place"))
    assert error_info.value.code == "entity_type_mismatch"


def test_similar_name_is_proposed_for_merge_without_delaying_facts(kg):
    kg.add(
        [
            build_claim("Dana Reyes", start="2020"),
            build_claim("Dana", end="2024"),
            build_claim("Dana Ryees", object="Globex"),
        ]
    )
    assert len(kg.facts()) == 2
    proposed_pairs = [(proposal.entity.name, proposal.into.name) for proposal in kg.proposals()]
    assert proposed_pairs == [("Dana", "Dana Reyes"), ("Dana", "Dana Ryees"), ("Dana Reyes", "Dana Ryees")]
    kg.merge("Dana", "Dana Reyes")
    kg.keep_apart("Dana Ryees", "Dana Reyes")
    assert list_intervals(kg.facts("Dana", history=True)) == [("Acme", "2020", "2024")]
    assert kg.proposals() == []
    kg.unmerge("Dana")
    assert list_intervals(kg.facts("Dana Reyes", history=True)) == [("Acme", "2020", None)]


def test_alias_applies_to_earlier_and_later_claims(kg):
    kg.alias("Big Blue", "IBM", type="organization")
    kg.add(
        [
            build_claim(object="big blue", start="2020"),
            build_claim(object="International Business Machines", end="2022"),
        ]
    )
    kg.alias("International Business Machines Corp.", "Big Blue")
    assert list_intervals(kg.facts(object="Big Blue", history=True)) == [("IBM", "2020", "2022")]
    assert [entity.aliases for entity in kg.search("blue")] == [["Big Blue", "International Business Machines"]]
    with pytest.raises(gw.Refused, match="IBM") as error_info:
        kg.merge("IBM", "Big Blue")
    assert error_info.value.code == "entities_identical"


def test_merge_creates_no_self_loop_or_spurious_value_change(kg):
    kg.add([build_claim("Acme Labs", "part_of", "Acme")])
    kg.add(
        [
            build_claim(relation="lives_in", object="NYC", start="2020"),
            build_claim(relation="lives_in", object="New York", start="2022"),
        ]
    )
    kg.merge("Acme Labs", "Acme")
    kg.merge("NYC", "New York")
    assert list_intervals(kg.facts(history=True)) == [("New York", "2020", None)]


def test_unmerge_leaves_no_orphaned_entity(kg):
    kg.add([build_claim(start="2020")])
    original_state = kg.counts(), kg.search(""), kg.proposals()
    kg.alias("Acme Holdings", "Acme")
    kg.unmerge("Acme Holdings")
    kg.add([build_claim("Dana Lee", start="2021", episode="wrong")])
    kg.merge("Dana Lee", "Dana")
    kg.retract("wrong")
    kg.unmerge("Dana Lee")
    assert (kg.counts(), kg.search(""), kg.proposals()) == original_state
    assert kg.search("Holdings") == []
    assert kg.search("Lee") == []
    kg.alias("Acme Holdings", "Acme")
    assert [entity.name for entity in kg.search("Holdings")] == ["Acme"]


def test_facts_of_entity_with_many_aliases_are_read_within_the_parameter_limit(kg, monkeypatch):
    monkeypatch.setattr("gatewright.knowledge.storage.fetch.MAX_PARAMETERS_PER_QUERY", 40)
    kg.add(
        [
            build_claim(f"Person {index}", object=f"Acme {index % 12}", start="2020", episode=f"e{index}")
            for index in range(60)
        ]
    )
    for index in range(1, 12):
        kg.merge(f"Acme {index}", f"Acme {(index - 1) // 2}")
    facts_by_subject = {fact.subject: (fact.object, fact.episodes) for fact in kg.facts(object="Acme 11")}
    assert facts_by_subject == {f"Person {index}": ("Acme 0", [f"e{index}"]) for index in range(60)}

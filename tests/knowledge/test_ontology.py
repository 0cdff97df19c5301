import pytest

import gatewright as gw
from gatewright.knowledge import Knowledge, Ontology, Relation, default_ontology
from tests.knowledge.factories import build_claim, list_intervals

VALID_TOML = 'types = ["person", "place"]\n[relations.lives_in]\nsubject = "person"\nobject = "place"\n'


@pytest.mark.parametrize(
    ("text", "code", "expected_pattern"),
    [
        (VALID_TOML + "one_at_time = true", "invalid_ontology", "relations.lives_in: .*'one_at_time'.* one_at_a_time"),
        (VALID_TOML.replace("relations", "relation"), "invalid_ontology", "'relation'.* relations"),
        (VALID_TOML.replace('object = "place"', 'object = "plaec"'), "invalid_ontology", "'plaec'.* place"),
        (VALID_TOML.replace('object = "place"', ""), "invalid_ontology", "relations.lives_in.object: .*required"),
        (VALID_TOML + "[relations.LIVES-IN]", "invalid_ontology", "lives_in .*twice"),
        (VALID_TOML + "oops", "ontology_syntax_error", "o.toml"),
    ],
)
def test_invalid_file_raises_error_with_its_cause(tmp_path, text, code, expected_pattern):
    (tmp_path / "o.toml").write_text(text)
    with pytest.raises(gw.UsageError, match=expected_pattern) as error_info:
        Ontology.load(tmp_path / "o.toml")
    assert error_info.value.code == code


def test_toml_and_python_declarations_are_equal(tmp_path):
    path = tmp_path / "o.toml"
    path.write_text(VALID_TOML, "utf-8-sig", newline="\r\n")
    relations = {"Lives in": Relation(subject="Person", object="place")}
    assert Ontology.load(path) == Ontology(types=["person", "place"], relations=relations)
    path.write_text(default_ontology().to_toml(), "utf-8")
    assert Ontology.load(path) == default_ontology()


def test_ontology_change_updates_facts_unless_it_conflicts_with_claims(kg):
    kg.add([build_claim(start="2020"), build_claim(object="Globex", start="2022")])
    declarations = default_ontology().model_dump()
    declarations["relations"]["works_at"]["one_at_a_time"] = True
    Knowledge(kg.engine, Ontology(**declarations))
    assert list_intervals(kg.facts(history=True)) == [("Acme", "2020", "2022"), ("Globex", "2022", None)]
    Knowledge(kg.engine, default_ontology())
    assert len(kg.facts()) == 2
    del declarations["relations"]["works_at"], declarations["examples"]
    with pytest.raises(gw.Refused, match="person works_at organization") as error_info:
        Knowledge(kg.engine, Ontology(**declarations))
    assert error_info.value.code == "ontology_conflict"
    assert kg.ontology == default_ontology()

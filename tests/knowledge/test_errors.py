import pytest

import gatewright as gw
from gatewright.knowledge import Knowledge, Ontology
from tests.knowledge.factories import build_claim


@pytest.mark.parametrize(
    ("action", "error_type", "code", "value"),
    [
        (lambda kg: kg.facts(as_of="soon"), gw.UsageError, "invalid_date", "as_of: 'soon'"),
        (lambda kg: kg.facts(known_at="03/04/2024"), gw.UsageError, "ambiguous_date", "known_at: '03/04/2024'"),
        (lambda kg: kg.facts(as_of="2020", history=True), gw.UsageError, "history_with_as_of", "'2020'"),
        (lambda kg: kg.facts(relation="work_at"), gw.UsageError, "unknown_relation", "'work_at'"),
        (lambda kg: kg.retrieve("Who?", hops=0), gw.UsageError, "invalid_argument", "hops"),
        (lambda kg: kg.add(build_claim()), gw.UsageError, "invalid_argument", "Claim"),
        (lambda kg: kg.fact(2**64 + 1), gw.NotFound, "fact_not_found", str(2**64 + 1)),
        (lambda kg: kg.entity(2**64 + 1), gw.NotFound, "entity_not_found", str(2**64 + 1)),
        (lambda kg: kg.entity("Dna"), gw.NotFound, "entity_not_found", "'Dna'"),
        (lambda kg: kg.episode("hire"), gw.NotFound, "episode_not_found", "'hire'"),
        (lambda kg: kg.restore("hire"), gw.Refused, "episode_not_retracted", "'hire'"),
        (lambda kg: kg.unmerge("Dana"), gw.Refused, "entity_not_merged", "'Dana'"),
        (lambda kg: kg.merge("DR", "Lee"), gw.Refused, "entity_already_merged", "'DR'"),
        (lambda kg: kg.alias("Z", "Zed", type="persn"), gw.UsageError, "unknown_entity_type", "'persn'"),
        (lambda kg: kg.alias("?", "Dana"), gw.UsageError, "invalid_entity_name", "'?'"),
        (lambda kg: Ontology.load("missing.toml"), gw.UsageError, "ontology_unreadable", "missing.toml"),
    ],
)
def test_invalid_call_raises_error_with_code_and_value(action, error_type, code, value):
    with gw.Engine(db=None) as engine:
        kg = Knowledge(engine)
        kg.add([build_claim(episode="hire"), build_claim("Lee")])
        kg.alias("DR", "Dana")
        with pytest.raises(error_type) as error_info:
            action(kg)
    assert error_info.value.code == code
    assert value in error_info.value.message

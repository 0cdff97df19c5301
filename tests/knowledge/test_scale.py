"""Cost is measured in SQLite VM instructions, which do not depend on the load of the machine."""

import sqlite3
from contextlib import contextmanager

import gatewright as gw
from benchmarks.knowledge import AS_OF, HUB, generate_employment_claims, generate_residence_claims
from gatewright.knowledge import Knowledge
from tests.knowledge.factories import build_claim

INSTRUCTIONS_PER_SAMPLE = 20
MAX_COST_RATIO = 1.5


@contextmanager
def open_in_memory(claims):
    with gw.Engine(db=None) as engine:
        kg = Knowledge(engine)
        kg.add(claims)
        yield kg


def measure_cost(kg, action):
    """Return the cost of `action(kg)`, which must have a non-empty result."""
    samples = []
    with kg.engine.database.read_only_connection() as connection:
        connection.set_progress_handler(lambda: samples.append(None), INSTRUCTIONS_PER_SAMPLE)
    assert action(kg)
    return len(samples)


def measure_costs(claims, actions):
    with open_in_memory(claims) as kg:
        return [measure_cost(kg, action) for action in actions]


def assert_constant_cost(actions, small_claims, large_claims):
    small_costs, large_costs = measure_costs(small_claims, actions), measure_costs(large_claims, actions)
    for small_cost, large_cost in zip(small_costs, large_costs, strict=True):
        assert large_cost < MAX_COST_RATIO * small_cost


def test_cost_of_reads_and_adds_is_independent_of_store_size():
    actions = [
        lambda kg: kg.facts("Person 0", as_of=AS_OF),
        lambda kg: kg.facts(object=HUB, as_of=AS_OF),
        lambda kg: kg.retrieve(f"Who works at {HUB}?", as_of=AS_OF),
        lambda kg: kg.retrieve(f"Does Person 0 work at {HUB}?", as_of=AS_OF),
        lambda kg: kg.retrieve("Where does Person 7 work?", as_of=AS_OF),
        lambda kg: kg.facts(object=HUB, as_of=AS_OF, known_at="now"),
        lambda kg: kg.facts(object=HUB, history=True, limit=20),
        lambda kg: kg.add([build_claim(object=HUB)]).stored,
    ]
    assert_constant_cost(actions, generate_employment_claims(1000), generate_employment_claims(10_000))


def test_cost_of_past_lookup_is_independent_of_the_subjects_fact_count():
    def build_jobs(count):
        return [build_claim(object=f"Firm {index}", start=1000 + index, end=1001 + index) for index in range(count)]

    actions = [
        lambda kg: kg.facts("Dana", as_of="1050", known_at="now"),
        lambda kg: kg.facts("Dana", object="Firm 50", as_of="1050", known_at="now"),
        lambda kg: kg.facts("Dana", object="Firm 50", history=True),
        lambda kg: kg.facts("Dana", history=True, limit=5),
    ]
    assert_constant_cost(actions, build_jobs(100), build_jobs(1500))


def test_lookup_does_not_read_aliases_of_other_entities():
    with open_in_memory([build_claim(), build_claim("Omar", object="Globex")]) as kg:
        kg.alias("Globex 0", "Globex")
        small_cost = measure_cost(kg, lambda kg: kg.facts("Dana"))
        for index in range(1, 100):
            kg.alias(f"Globex {index}", "Globex")
        assert measure_cost(kg, lambda kg: kg.facts("Dana")) < MAX_COST_RATIO * small_cost


def test_long_timeline_is_updated_only_around_the_change():
    actions = [
        lambda kg: kg.add([build_claim("Nomad", "lives_in", "Oslo", start="1990-01-05T00:30")]).stored,
        lambda kg: kg.facts("Nomad", as_of="1990-01-06"),
    ]
    assert_constant_cost(actions, generate_residence_claims(300), generate_residence_claims(3000))


def test_restating_a_fact_does_not_read_its_other_claims():
    def build_restatements(count):
        return [build_claim(start=1000 + index) for index in range(count)]

    actions = [lambda kg: kg.add([build_claim(start="2500"), build_claim(start="1000", episode="again")]).stored]
    assert_constant_cost(actions, build_restatements(100), build_restatements(1000))


def test_repeated_lookup_compiles_no_statement():
    compiled_actions = []

    def record_action(*action):
        compiled_actions.append(action)
        return sqlite3.SQLITE_OK

    with open_in_memory(generate_employment_claims(2000)) as kg:
        # SQLite calls the authorizer only while it compiles a statement.
        with kg.engine.database.read_only_connection() as connection:
            connection.set_authorizer(record_action)
        for _ in range(3):
            compiled_actions.clear()
            assert kg.facts("Person 0", as_of=AS_OF)
    assert compiled_actions == []

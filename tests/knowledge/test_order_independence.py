"""Property tests: the facts depend only on the set of claims."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.knowledge.factories import build_claim, dump_without_ids

YEARS = range(2000, 2012)
EPISODE_INDICES = st.integers(0, 7)
# Shrinking a failing example would take minutes.
NO_SHRINKING = settings(phases=[Phase.generate], max_examples=25, suppress_health_check=list(HealthCheck))
# All examples of a test share one store, so each uses new subjects.
subject_names = (f"P{index}" for index in count())


@st.composite
def draw_claim_fields(draw):
    start_year, end_year = sorted(draw(st.tuples(st.sampled_from(YEARS), st.sampled_from(YEARS))))
    date_format = draw(st.sampled_from(["{}", "{}-01"]))
    date_fields = draw(st.sampled_from([["start"], ["start"], ["end"], ["start", "end"], ["time"]]))
    return {
        "relation": draw(st.sampled_from(["lives_in", "lives_in", "works_at"])),
        "object": draw(st.sampled_from(["A", "B", "C"])),
        "episode": draw(EPISODE_INDICES),
        **{field: date_format.format(end_year if field == "end" else start_year) for field in date_fields},
    }


CLAIM_ROWS = st.lists(draw_claim_fields(), min_size=8, max_size=24)


def build_claims(rows, subject, episode_prefix=None):
    return [build_claim(subject, **row | {"episode": f"{episode_prefix or subject}/{row['episode']}"}) for row in rows]


def format_history(kg, subject):
    """Return the subject's facts as text without its name, to compare them with those of another subject."""
    return repr(dump_without_ids(kg.facts(subject, history=True))).replace(subject, "")


def compute_reference_history(kg, rows):
    """Return the history of a new subject that receives all `rows` in one commit."""
    subject = next(subject_names)
    kg.add(build_claims(rows, subject))
    return format_history(kg, subject)


def force_incremental_updates():
    """Update short timelines as long ones are, so that the result can be compared with a full rebuild."""
    return patch("gatewright.knowledge.storage.timelines.MAX_CLAIMS_FOR_FULL_REBUILD", 1)


@NO_SHRINKING
@given(rows=CLAIM_ROWS, random=st.randoms(use_true_random=True), retracted_index=EPISODE_INDICES)
def test_any_order_and_grouping_gives_the_same_facts(kg, rows, random, retracted_index):
    expected_history = compute_reference_history(kg, rows)
    subject = next(subject_names)
    claims = random.sample(build_claims(rows, subject), len(rows))
    with force_incremental_updates():
        while claims:
            batch_size = random.randint(1, 5)
            kg.add(claims[:batch_size])
            del claims[:batch_size]
        assert format_history(kg, subject) == expected_history
        if any(row["episode"] == retracted_index for row in rows):
            kg.retract(f"{subject}/{retracted_index}")
    remaining_rows = [row for row in rows if row["episode"] != retracted_index]
    assert format_history(kg, subject) == compute_reference_history(kg, remaining_rows)

    all_facts = kg.facts(subject, history=True)
    for year in map(str, YEARS):
        expected_facts = [fact for fact in all_facts if fact.start[:4] <= year < (fact.end or "9999")[:4]]
        assert kg.facts(subject, as_of=year) == expected_facts
        assert sum(fact.relation == "lives_in" for fact in expected_facts) <= 1
    for fact in all_facts:
        assert fact.episodes
        assert bool(fact.closed_by) == bool(fact.end)


@settings(NO_SHRINKING, max_examples=10)
@given(rows=CLAIM_ROWS)
def test_merge_equals_a_single_name_and_unmerge_reverts_it(kg, rows):
    subject, alias = next(subject_names), next(subject_names)
    kg.add(build_claims(rows[::2], subject) + build_claims(rows[1::2], alias, episode_prefix=subject))
    facts_before_merge = dump_without_ids(kg.facts(subject, history=True) + kg.facts(alias, history=True))
    with force_incremental_updates():
        kg.merge(alias, subject)
        assert format_history(kg, subject) == compute_reference_history(kg, rows)
        kg.unmerge(alias)
    assert dump_without_ids(kg.facts(subject, history=True) + kg.facts(alias, history=True)) == facts_before_merge


@settings(NO_SHRINKING, max_examples=4)
@given(rows=CLAIM_ROWS)
def test_concurrent_adds_give_the_same_facts(kg, rows):
    subject = next(subject_names)
    with ThreadPoolExecutor(8) as pool:
        reports = list(pool.map(lambda claim: kg.add([claim]), build_claims(rows, subject)))
    assert [error for report in reports for error in report.errors] == []
    assert format_history(kg, subject) == compute_reference_history(kg, rows)

"""Compare as-of answers on terms of office, loaded in random order, with a direct filter of the source file.

python -m benchmarks.quality.knowledge_congress DATA_DIRECTORY
"""

import argparse
import random
from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import gatewright as gw
from benchmarks.quality.text2kg import format_fraction, read_jsonl
from gatewright.knowledge import Claim, Knowledge, Ontology

BATCH_SIZE = 10
ONTOLOGY = Ontology.model_validate(
    {
        "types": ["person", "office"],
        "relations": {"holds": {"subject": "person", "object": "office", "one_at_a_time": True}},
    }
)


def format_office(term: dict[str, Any]) -> str:
    return " ".join(str(term[key]) for key in ("office", "state", "district") if term.get(key) is not None)


def create_claim(term: dict[str, Any], *date_keys: str) -> Claim:
    return Claim(
        subject=term["person"],
        subject_type="person",
        subject_id=term["person_id"],
        relation="holds",
        object=format_office(term),
        object_type="office",
        episode=term["id"],
        **{key: term[key] for key in date_keys},
    )


def measure_accuracy(terms: list[dict[str, Any]], claims: list[Claim]) -> str:
    """Load `claims`, and query each person on the day before, of and after each start and end of their terms."""
    random.Random(0).shuffle(claims)
    terms_by_person = defaultdict(list)
    for term in terms:
        terms_by_person[term["person_id"]].append(term)
    correct_count = query_count = 0
    with gw.Engine(db=None) as engine:
        knowledge = Knowledge(engine, ONTOLOGY)
        for offset in range(0, len(claims), BATCH_SIZE):
            knowledge.add(claims[offset : offset + BATCH_SIZE])
        for person_id, person_terms in terms_by_person.items():
            boundaries = [date.fromisoformat(term[key]) for term in person_terms for key in ("start", "end")]
            for day in {(boundary + timedelta(days)).isoformat() for boundary in boundaries for days in (-1, 0, 1)}:
                active_terms = [term for term in person_terms if term["start"] <= day < term["end"]]
                expected = [(format_office(term), term["start"], term["end"]) for term in active_terms]
                actual = [(fact.object, fact.start, fact.end) for fact in knowledge.facts(person_id, as_of=day)]
                query_count += 1
                correct_count += actual == expected
    return format_fraction(correct_count, query_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    terms = read_jsonl(parser.parse_args().data_directory / "temporal_congress_terms.jsonl")
    interval_claims = [create_claim(term, "start", "end") for term in terms]
    boundary_claims = [create_claim(term, key) for term in terms for key in ("start", "end")]
    print("One claim for each term:", measure_accuracy(terms, interval_claims))
    print("Separate claims for start and end:", measure_accuracy(terms, boundary_claims))


if __name__ == "__main__":
    main()

"""Measure the precision and recall of recorded model triples, before and after the claim gate.

python -m benchmarks.quality.knowledge_gate DATA_DIRECTORY

The recorded triples have no types, quotes or dates. Each gets the types of its relation, and its sentence as the quote.
"""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.quality.text2kg import (
    DEFAULT_ENTITY_TYPE,
    format_fraction,
    format_precision_and_recall,
    get_gold_triples,
    load_ontologies,
    normalize_triple,
    read_jsonl,
)
from gatewright.knowledge import Claim, Ontology, Passage, judge_claim
from gatewright.knowledge.domain.ontology import normalize_term


def judge_triple(row: dict[str, Any], ontology: Ontology, subject: str, relation: str, target: str) -> str:
    """Return the outcome of the claim gate for one triple from the sentence of `row`."""
    definition = ontology.relations.get(normalize_term(relation))
    claim = Claim(
        subject=subject,
        subject_type=definition.subject[0] if definition else DEFAULT_ENTITY_TYPE,
        relation=relation,
        object=target,
        object_type=definition.object[0] if definition else DEFAULT_ENTITY_TYPE,
        quote=row["text"],
    )
    return judge_claim(claim, ontology, Passage(episode=row["id"], time="2024", text=row["text"])).outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    data_directory = parser.parse_args().data_directory
    rows = read_jsonl(data_directory / "triples_text2kg.jsonl")
    ontologies = load_ontologies(data_directory)
    gold_count = sum(len(get_gold_triples(row)) for row in rows)
    for model in rows[0]["recorded"]:
        outcome_counts, correct_counts = Counter[str](), Counter[str]()
        for row in rows:
            triples = {normalize_triple(*parts): parts for parts in (row["recorded"][model] or {}).get("triples", ())}
            for key, parts in triples.items():
                outcome = judge_triple(row, ontologies[row["ontology"]], *parts)
                outcome_counts[outcome] += 1
                correct_counts[outcome] += key in get_gold_triples(row)
        correct_total = correct_counts.total()
        print(f"{model}, {len(rows)} sentences")
        print("  before:", format_precision_and_recall(correct_total, outcome_counts.total(), gold_count))
        for outcome in ("accept", "unsure", "reject"):
            print(
                f"  {outcome}:",
                format_precision_and_recall(correct_counts[outcome], outcome_counts[outcome], gold_count),
            )
        retained_count = correct_total - correct_counts["reject"]
        print("  correct triples accepted or in review:", format_fraction(retained_count, correct_total))


if __name__ == "__main__":
    main()

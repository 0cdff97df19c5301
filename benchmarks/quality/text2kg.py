"""Loading the Text2KGBench sample as ontologies and gold triples, for the knowledge benchmarks."""

import json
import re
from pathlib import Path
from typing import Any

from gatewright.knowledge import Ontology

DEFAULT_ENTITY_TYPE = "value"


def read_jsonl(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def load_ontologies(data_directory: Path) -> dict[str, Ontology]:
    ontologies = {}
    for row in read_jsonl(data_directory / "triples_text2kg_ontologies.jsonl"):
        labels = {concept["qid"]: concept["label"] for concept in row["concepts"]}
        relations: dict[str, dict[str, list[str]]] = {}
        for relation in row["relations"]:
            types_by_role = relations.setdefault(relation["label"], {"subject": [], "object": []})
            for role, key in (("subject", "domain"), ("object", "range")):
                entity_type = labels.get(relation[key], DEFAULT_ENTITY_TYPE)
                if entity_type not in types_by_role[role]:
                    types_by_role[role].append(entity_type)
        entity_types = dict.fromkeys(
            entity_type
            for types_by_role in relations.values()
            for entity_type in (*types_by_role["subject"], *types_by_role["object"])
        )
        ontologies[row["id"]] = Ontology.model_validate({"types": list(entity_types), "relations": relations})
    return ontologies


def normalize_triple(*parts: str) -> tuple[str, ...]:
    """Return `parts` in lower case, without whitespace and underscores, which is how Text2KGBench compares them."""
    return tuple(re.sub(r"[\s_]+", "", part).lower() for part in parts)


def get_gold_triples(row: dict[str, Any]) -> set[tuple[str, ...]]:
    return {normalize_triple(triple["sub"], triple["rel"], triple["obj"]) for triple in row["triples"]}


def format_fraction(count: int, total: int) -> str:
    return f"{count}/{total} ({count / total:.1%})" if total else "0/0"


def format_precision_and_recall(correct_count: int, predicted_count: int, gold_count: int) -> str:
    precision = format_fraction(correct_count, predicted_count)
    return f"precision {precision}, recall {format_fraction(correct_count, gold_count)}"

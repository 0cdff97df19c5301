"""Confusion matrices for routers, gates and the output fields that hold labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import Enum
from typing import Any

from gatewright.evals.rendering.excerpts import format_excerpt
from gatewright.evals.reports import ConfusionMatrix
from gatewright.evals.scoring.samples import Sample
from gatewright.evals.scoring.tokens import extract_words

MAX_DISTINCT_LABELS = 200
_MAX_LABEL_LENGTH = 60
_MAX_LABEL_WORDS = 5

type _ValuePairs = list[tuple[Any, Any]]
"""Pairs of an expected value and an actual value."""


def build_confusion_matrices(samples: Sequence[Sample]) -> list[ConfusionMatrix]:
    """Return a matrix for each node with expected outcomes, and for each expected field that is categorical."""
    pairs_by_name: dict[str, _ValuePairs] = defaultdict(list)
    node_names = set()
    for sample in samples:
        for node_name, expected_outcome in sample.case.expected_outcomes.items():
            node_names.add(node_name)
            pairs_by_name[node_name].append((expected_outcome, sample.get_outcome(node_name)))
        for field_name, expected_value in sample.case.expected_fields.items():
            pairs_by_name[field_name].append((expected_value, sample.get_field(field_name)))
    return [
        _build_matrix(name, pairs)
        for name, pairs in pairs_by_name.items()
        if name in node_names or _is_categorical(pairs)
    ]


def _build_matrix(name: str, pairs: _ValuePairs) -> ConfusionMatrix:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for expected, actual in pairs:
        counts[_format_label(expected)][_format_label(actual)] += 1
    return ConfusionMatrix(of=name, counts={label: dict(counts[label]) for label in sorted(counts)})


def _is_categorical(pairs: _ValuePairs) -> bool:
    values = [value for pair in pairs for value in pair if value is not None]
    if all(isinstance(value, bool | Enum) for value in values):
        return True
    if not all(map(_is_short_text, values)):
        return False
    # Labels repeat across rows, and free text rarely does.
    distinct_count = len(set(values))
    return distinct_count <= MAX_DISTINCT_LABELS and distinct_count < len(pairs)


def _is_short_text(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= _MAX_LABEL_LENGTH and len(extract_words(value)) <= _MAX_LABEL_WORDS


def _format_label(value: Any) -> str:
    return "(none)" if value is None else format_excerpt(value)

"""Parsing of the labels that say whether a gate should accept a row."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from gatewright._text import quote_value
from gatewright.errors import UsageError
from gatewright.evals.datasets.dataset import Dataset

_MAX_LISTED_LABELS = 10
_TRUE_LABELS = "true t yes y 1 1.0 accept accepted approve approved pass passed ok good correct valid ✓ ✔ ✅ 👍"
_FALSE_LABELS = "false f no n 0 0.0 reject rejected deny denied fail failed bad incorrect wrong invalid ✗ ✘ ❌ 👎"
# Spreadsheets save TRUE and FALSE in their user's language.
_LOCALIZED_TRUE_LABELS = "wahr vrai verdadero verdadeiro vero waar ja oui sí si sì sim"
_LOCALIZED_FALSE_LABELS = "falsch faux falso onwaar nein nee non não"
_LABEL_VALUES = {
    **dict.fromkeys(f"{_TRUE_LABELS} {_LOCALIZED_TRUE_LABELS}".split(), True),
    **dict.fromkeys(f"{_FALSE_LABELS} {_LOCALIZED_FALSE_LABELS}".split(), False),
}


def find_label_column(dataset: Dataset, name: str) -> str:
    # An export of reviews adds this prefix to its label column if the reviewed value has a field of the same name.
    prefixed_name = f"gatewright_{name}"
    if prefixed_name in dataset.columns:
        return prefixed_name
    return dataset.find_column(name, parameter="label", code="label_column_not_found")


def validate_accept_labels(accept_labels: Collection[str], cells: Iterable[Any], dataset_name: str) -> None:
    """Raise `UsageError` unless each of `accept_labels` occurs in `cells`."""
    label_counts = Counter(map(_normalize_cell, cells))
    for label in accept_labels:
        if _normalize_cell(label) not in label_counts:
            common_labels = ", ".join(quote_value(text) for text, _ in label_counts.most_common(_MAX_LISTED_LABELS))
            raise UsageError(
                f"No row of {dataset_name} has the label {label!r}. The labels are {common_labels}.",
                code="accept_label_not_found",
            )


def parse_label(cell: Any, accept_labels: Collection[str] = ()) -> bool:
    """Return whether the label in `cell` means that the gate should accept.

    Raises:
        ValueError: The label is blank or unrecognized. Such a label never counts as false.
    """
    label = _normalize_cell(cell)
    if not label:
        raise ValueError("the label is blank. Write true or false.")
    if accept_labels:
        return label in map(_normalize_cell, accept_labels)
    if label not in _LABEL_VALUES:
        raise ValueError(
            f"the label {quote_value(cell)} is neither true nor false. Write true or false, "
            "or list the labels that mean accept in accept_labels= (--accept-label on the command line)."
        )
    return _LABEL_VALUES[label]


def _normalize_cell(cell: Any) -> str:
    text = unicodedata.normalize("NFKC", "" if cell is None else str(cell))
    text = text.replace("\N{VARIATION SELECTOR-16}", "")
    return " ".join(text.casefold().split()).rstrip(".!")

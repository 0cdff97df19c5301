"""Measure the accuracy of the `route` workflow on CLINC150 (Larson et al. 2019, CC BY 3.0), by domain.

The file is JSON Lines with `text` and `domain`. Repeating the command resumes it.
"""

import argparse
import random
from collections import Counter
from pathlib import Path

from pydantic import BaseModel

import gatewright as gw
from gatewright.evals.statistics.rates import compute_rate
from gatewright.workflows.route import Domain, Request, route

DOMAIN_ALIASES = {"kitchen_and_dining": "dining", "auto_and_commute": "car", "meta": "settings", "oos": "other"}


class LabeledRequest(BaseModel):
    text: str
    domain: str


def format_accuracy(pairs: list[tuple[Domain, Domain | None]]) -> str:
    """Return the fraction of `pairs` in which the prediction equals the label, with its confidence interval."""
    if not pairs:
        return "no rows"
    accuracy = compute_rate([label == prediction] for label, prediction in pairs)
    interval = f"{accuracy.low:.1%} to {accuracy.high:.1%}"
    return f"{accuracy.count} of {accuracy.of} ({accuracy.rate:.1%}), 95% interval {interval}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default="local")
    parser.add_argument("--db", default=".gatewright/route-clinc.db")
    arguments = parser.parse_args()

    rows = [LabeledRequest.model_validate_json(line) for line in arguments.file.read_bytes().splitlines()]
    sample = random.Random(arguments.seed).sample(rows, arguments.rows)
    with gw.Engine(arguments.db, models=arguments.model) as engine:
        runs = engine.run_many(route, [Request(text=row.text) for row in sample], concurrency=1, again=True)
    labels = [Domain(DOMAIN_ALIASES.get(row.domain, row.domain)) for row in sample]
    pairs = [(label, run.output and run.output.domain) for label, run in zip(labels, runs, strict=True)]
    majority_label = Counter(labels).most_common(1)[0][0]

    print("Runs:", dict(Counter(run.status for run in runs)))
    print("Accuracy:", format_accuracy(pairs))
    print(f"Always {majority_label.value}:", format_accuracy([(label, majority_label) for label in labels]))
    print("In scope:", format_accuracy([(label, prediction) for label, prediction in pairs if label != Domain.other]))
    for domain in Domain:
        domain_pairs = [(label, prediction) for label, prediction in pairs if label == domain]
        print(f"  {domain.value}:", format_accuracy(domain_pairs))


if __name__ == "__main__":
    main()

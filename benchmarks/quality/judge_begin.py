"""Compare `gw.judge` with word overlap on BEGIN, and test the error bound of thresholds on random halves of it.

    python benchmarks/quality/judge_begin.py judge FILE --db judge.db     # resumes
    python benchmarks/quality/judge_begin.py halves FILE

FILE is JSON Lines with `source`, `response` and `supported`.
"""

import argparse
import json
import random
import re
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel

import gatewright as gw
from gatewright import evals

MIN_OVERLAP = 0.8
"""This threshold was not tuned on the data."""
SPLIT_COUNT = 1000
MAX_ERROR_RATE = 0.05


class Reply(BaseModel):
    source: str
    response: str


# The examples were written for this script, and the prompt was fixed before it was run on any row.
support_judge = gw.judge(
    Reply,
    "Everything that the response says is stated in the source, with no added fact, opinion or personal remark.",
    name="supported",
    examples=[
        (
            Reply(source="The Danube flows through ten countries.", response="it flows through ten countries."),
            "The source says so.",
            True,
        ),
        (
            Reply(source="Chess is a board game for two players.", response="i love chess! my dad taught me."),
            "It adds a personal remark.",
            False,
        ),
        (
            Reply(source="Basil is a herb of the mint family.", response="basil is a herb first grown in peru."),
            "The source does not mention Peru.",
            False,
        ),
        (
            Reply(
                source="A cello has four strings and is played with a bow.", response="yes, a cello has four strings."
            ),
            "The source says so.",
            True,
        ),
    ],
)


@gw.gate(name="overlap")
def check_overlap(reply: Reply) -> gw.Accept | gw.Reject:
    """Score `reply` by the fraction of the words of its response that are in its source."""
    response_words, source_words = (re.findall(r"\w+", text.lower()) for text in (reply.response, reply.source))
    score = fmean(word in source_words for word in response_words) if response_words else 0
    return gw.Accept(score=score) if score >= MIN_OVERLAP else gw.Reject("Too many new words.", score=score)


def compare_gates(rows: list[dict[str, Any]], store_path: str, sample_size: int) -> None:
    sample = random.Random(0).sample(rows, sample_size)
    with gw.Engine(store_path) as engine:
        for gate in (check_overlap, support_judge):
            report = evals.calibrate(engine, gate, sample, label="supported", concurrency=1, keep=True)
            balanced_accuracy = 1 - (report.false_pass.rate + report.false_reject.rate) / 2
            print(json.dumps(report.to_json() | {"worst": None, "balanced_accuracy": balanced_accuracy}))


def compute_rates(thresholds: Any, labeled_scores: list[tuple[float, bool]]) -> dict[str, float]:
    return {
        "false_pass": fmean(thresholds.outcome(score) == "accept" for score, label in labeled_scores if not label),
        "false_reject": fmean(thresholds.outcome(score) == "reject" for score, label in labeled_scores if label),
        "review": fmean(thresholds.outcome(score) == "unsure" for score, _ in labeled_scores),
    }


def cross_validate_thresholds(rows: list[dict[str, Any]]) -> None:
    with gw.Engine(None) as engine:
        report = evals.calibrate(engine, check_overlap, rows, label="supported")
    labeled_scores = [(result.score, result.label) for result in report.results]
    half_size = len(labeled_scores) // 2
    holdout_rates, population_rates = [], []
    for seed in range(SPLIT_COUNT):
        rng = random.Random(seed)
        permutation = rng.sample(labeled_scores, len(labeled_scores))
        thresholds = evals.choose_thresholds(permutation[:half_size], MAX_ERROR_RATE)
        holdout_rates.append(compute_rates(thresholds, permutation[half_size:]))
        # If the file is taken as the population, the true error rates of any thresholds are known.
        thresholds = evals.choose_thresholds(rng.choices(labeled_scores, k=half_size), MAX_ERROR_RATE)
        population_rates.append(compute_rates(thresholds, labeled_scores))
    for name, trials in (("other half", holdout_rates), ("true rate", population_rates)):
        means = {key: round(fmean(rates[key] for rates in trials), 4) for key in trials[0]}
        coverage = {
            key: fmean(rates[key] <= MAX_ERROR_RATE for rates in trials) for key in ("false_pass", "false_reject")
        }
        print(json.dumps({"on": name, "mean": means, "within_limit": coverage}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["judge", "halves"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--db", default="judge_begin.db")
    parser.add_argument("--rows", type=int, default=100)
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in arguments.file.read_text("utf-8").splitlines()]
    if arguments.experiment == "judge":
        compare_gates(rows, arguments.db, arguments.rows)
    else:
        cross_validate_thresholds(rows)


if __name__ == "__main__":
    main()

"""Run a real model through the ingestion and question graphs. Repeating the command resumes it.

python -m benchmarks.quality.knowledge_model DATA_DIRECTORY STORE_DIRECTORY [--single] [--model MODEL] [--seconds N]
"""

import argparse
import random
import sys
import time
from collections import Counter
from pathlib import Path

import gatewright as gw
from benchmarks.quality.text2kg import (
    format_precision_and_recall,
    get_gold_triples,
    load_ontologies,
    normalize_triple,
    read_jsonl,
)
from gatewright.knowledge import Episode, Knowledge

STORY_EPISODES = [
    Episode(id="atlas", time="2024-05-02", text="Project Atlas now uses Postgres 16."),
    Episode(id="leaving", time="2024-04-02", text="Dana left Acme in March 2024."),
    Episode(id="joining", time="2022-02-01", text="Dana joined Acme in January 2022."),
]
STORY_QUESTIONS = [
    ("What does Project Atlas use?", None),
    ("Where does Dana work?", "2023"),
    ("Where does Dana work?", None),
    ("Who leads Project Atlas?", None),
]
TOPIC_COUNT = 3
SENTENCES_PER_TOPIC = 10


def run_story(knowledge: Knowledge, single: bool) -> None:
    """Ingest `STORY_EPISODES`, and print the facts and the answers to `STORY_QUESTIONS`."""
    report = knowledge.ingest(STORY_EPISODES, single=single, concurrency=1)
    print(f"Story: {sum(run.calls for run in report.runs)} calls", *report.errors)
    for fact in knowledge.facts(history=True):
        print(f"  fact: {fact} {fact.episodes}")
    for item in (*knowledge.engine.reviews(), *knowledge.engine.dead_letters()):
        print(f"  {type(item).__name__}: {item.value} {item.reason}")
    for question, as_of in STORY_QUESTIONS:
        run = knowledge.ask(question, as_of=as_of)
        answer = run.output and run.output.text
        print(f"  {question} as of {as_of or 'now'}: {answer} [{run.status}, {run.calls} calls]")


def score_sentence(knowledge: Knowledge, row: dict, single: bool) -> Counter[str]:
    """Ingest the sentence of `row`, and count its triples and its correct triples at each stage."""
    engine = knowledge.engine
    (run,) = knowledge.ingest([Episode(id=row["id"], text=row["text"], time="2024-01-01")], single=single).runs
    if run.status == "paused":
        sys.exit(run.reason)
    claims = next((step.data["claims"] for step in engine.steps(run) if step.node in ("reduce", "to_claims")), [])
    review_claims = [review.value for review in engine.reviews(run=run)]
    unaccepted_claims = review_claims + [dead_letter.value for dead_letter in engine.dead_letters(run=run)]
    claims_by_stage = {
        "extracted": claims,
        "accepted": [claim for claim in claims if claim not in unaccepted_claims],
        "in review": review_claims,
    }
    gold_triples = get_gold_triples(row)
    counts = Counter(gold=len(gold_triples), calls=run.calls, failed=run.status == "failed", sentences=1)
    for stage, stage_claims in claims_by_stage.items():
        triples = {normalize_triple(claim["subject"], claim["relation"], claim["object"]) for claim in stage_claims}
        counts.update({stage: len(triples), f"correct {stage}": len(triples & gold_triples)})
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("store_directory", type=Path)
    parser.add_argument("--single", action="store_true")
    parser.add_argument("--model", default="local")
    parser.add_argument("--only", choices=["story", "sentences"])
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no sentence after this many seconds")
    arguments = parser.parse_args()
    deadline = time.monotonic() + arguments.seconds
    mode = "single" if arguments.single else "three"

    if arguments.only != "sentences":
        with gw.Engine(db=arguments.store_directory / f"story-{mode}.db", models=arguments.model) as engine:
            run_story(Knowledge(engine), arguments.single)
    if arguments.only == "story":
        return
    rows = [row for row in read_jsonl(arguments.data_directory / "triples_text2kg.jsonl") if not row["gold_issue"]]
    ontologies = load_ontologies(arguments.data_directory)
    rng = random.Random(0)
    totals = Counter[str]()
    for topic in rng.sample(sorted(ontologies), TOPIC_COUNT):
        with gw.Engine(db=arguments.store_directory / f"{topic}-{mode}.db", models=arguments.model) as engine:
            for row in rng.sample([row for row in rows if row["ontology"] == topic], SENTENCES_PER_TOPIC):
                if time.monotonic() > deadline:
                    sys.exit(f"Timed out after {totals['sentences']} sentences. Repeat the command to resume.")
                totals.update(score_sentence(Knowledge(engine, ontologies[topic]), row, arguments.single))
    print(f"{totals['sentences']} sentences, {totals['calls']} calls, {totals['failed']} failed runs")
    for stage in ("extracted", "accepted", "in review"):
        print(f"{stage}:", format_precision_and_recall(totals[f"correct {stage}"], totals[stage], totals["gold"]))


if __name__ == "__main__":
    main()

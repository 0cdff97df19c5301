"""Measure the retriever and its weak-retrieval threshold on corpora of several sizes, without a model.

    python benchmarks/quality/retrieval.py qa_squad2_corpus.jsonl qa_squad2_questions.jsonl

The script uses the first half of the questions. The threshold was tuned on the second half.
"""

import argparse
import json
import random
import sysconfig
import time
from collections import Counter
from pathlib import Path

from gatewright.patterns.retrieval import DEFAULT_MIN_STRENGTH, Document, Retriever

QUESTION_KINDS = ("answerable", "unanswerable_near", "out_of_corpus")


def read_jsonl(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def load_distractors(megabytes: int) -> list[Document]:
    """Return source files of the standard library, which are unrelated text that every machine has."""
    documents = []
    total_length = 0
    for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        if total_length < megabytes * 10**6 and "site-packages" not in path.parts:
            documents.append(Document(doc_id=str(path), text=path.read_text("utf-8", errors="replace")))
            total_length += len(documents[-1].text)
    return documents


def measure_corpora(corpora: list[list[Document]], questions: list[dict]) -> str:
    """Return one table row. A question is searched in the corpus of its passage, or in a random one if it has none."""
    index_start = time.process_time()
    retrievers = [Retriever(corpus) for corpus in corpora]
    search_start = time.process_time()
    rng = random.Random(0)
    question_counts, refusal_counts = Counter(), Counter()
    hit_count = 0
    for row in questions:
        kind = row["kind"]
        candidates = [
            retriever for retriever in retrievers if kind == "out_of_corpus" or row["source_doc_id"] in retriever
        ]
        if candidates:
            result = rng.choice(candidates).search(row["question"])
            question_counts[kind] += 1
            refusal_counts[kind] += result.strength < DEFAULT_MIN_STRENGTH
            hit_count += any(passage.doc_id in row["expected_doc_ids"] for passage in result.passages)
    cells = [
        f"{len(corpora[0]):,} ({sum(len(document.text) for document in corpora[0]) / 1e6:.1f} MB)",
        f"{hit_count} of {question_counts['answerable']}",
        *(f"{refusal_counts[kind]} of {question_counts[kind]}" for kind in QUESTION_KINDS),
        f"{(search_start - index_start) / len(corpora):.2f} s",
        f"{(time.process_time() - search_start) / question_counts.total() * 1000:.1f} ms",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("questions", type=Path)
    arguments = parser.parse_args()
    documents = [Document(**row) for row in read_jsonl(arguments.corpus)]
    random.Random(0).shuffle(documents)
    questions = read_jsonl(arguments.questions)
    questions = questions[: len(questions) // 2]
    refusal_headers = " | ".join(f"Refused, {kind}" for kind in QUESTION_KINDS)
    print(f"| Documents | Hits in top 3 | {refusal_headers} | Indexing time | Search time |")
    for size in (1, 5, 50, len(documents)):
        offsets = range(0, len(documents) - size + 1, size)
        print(measure_corpora([documents[offset : offset + size] for offset in offsets], questions))
    for megabytes in (1, 10):
        print(measure_corpora([documents + load_distractors(megabytes)], questions))


if __name__ == "__main__":
    main()

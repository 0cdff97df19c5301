"""Print a seeded sample of SQuAD 2.0 questions, as a golden file for `gatewright ladder`.

    python benchmarks/quality/ladder_sample.py qa_squad2_questions.jsonl 24 > golden.jsonl

The sample comes from the first half of the file. The prompts and `weak_below` were tuned on the second half.
"""

import argparse
import json
import random
from itertools import cycle, islice
from pathlib import Path

QUESTION_KIND_CYCLE = ("answerable", "unanswerable_near", "answerable", "out_of_corpus")
OUTPUT_FIELDS = ("question", "answers", "expected_doc_ids", "expect_refusal", "kind")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("size", type=int)
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in arguments.file.read_text("utf-8").splitlines()]
    rows = rows[: len(rows) // 2]
    random.Random(0).shuffle(rows)
    rows_by_kind = {kind: iter([row for row in rows if row["kind"] == kind]) for kind in QUESTION_KIND_CYCLE}
    for kind in islice(cycle(QUESTION_KIND_CYCLE), arguments.size):
        row = next(rows_by_kind[kind])
        print(json.dumps({field: row[field] for field in OUTPUT_FIELDS}))


if __name__ == "__main__":
    main()

import sqlite3
from contextlib import closing
from pathlib import Path

import gatewright as gw
from gatewright.knowledge import Episode, Knowledge
from tests.knowledge.factories import build_extractor


def test_store_of_format_1_opens_and_its_runs_finish(tmp_path):
    store_path = tmp_path / "released.db"
    with closing(sqlite3.connect(store_path)) as connection:
        connection.executescript((Path(__file__).parent / "stores" / "format1.sql").read_text("utf-8"))
    statement = {"subject": "Dana", "relation": "works_at", "object": "Acme"}
    model = build_extractor(reason=[{"answer": "Acme employs Dana.", "citations": [1], "statements": [statement]}])
    with gw.Engine(store_path, models=model) as engine:
        kg = Knowledge(engine)
        assert engine.counts().runs == {"done": 2, "waiting": 2, "running": 4}
        engine.resume()
        answers = {run.output["text"] for run in engine.runs(graph="kg_ask")}
        assert answers == {"Dana works at Acme.", "Acme employs Dana."}

        # The dump has an uncommitted claim about Ada with an inferred year, which must go to review.
        reviews = {review.value["subject"]: review for review in engine.reviews()}
        assert (reviews.keys(), reviews["Ada"].value["start"]) == ({"Lee", "Bo", "Ada"}, "2023-06-03")
        for subject, start in {"Lee": "2023-04", "Bo": "2019", "Ada": "2024-06-03"}.items():
            engine.accept(reviews[subject], edit={"start": start})
        engine.resume()
        assert engine.counts().runs == {"done": 8}
        starts = {fact.subject: fact.start for fact in kg.facts()}
        assert starts == {"Ada": "2024-06-03", "Bo": "2019", "Dana": "2022-01", "Kim": "2020", "Lee": "2023-04"}
        assert [dead_letter.value["relation"] for dead_letter in engine.dead_letters()] == ["admires"]

        episode = Episode(id="done", text="Dana joined Acme in January 2022.", time="2024-05-02T18:30-07:00")
        report = kg.ingest([episode])
        assert (report.known, report.errors, len(model.requests)) == (1, [], 1)

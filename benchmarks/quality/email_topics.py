"""Measure how often the `email` workflow ends with the expected status. Repeating the command resumes it.

The expected statuses of the ten unseen topics are model-labelled, and were fixed before any of them was run.
"""

import argparse

import gatewright as gw
from gatewright.workflows.email import Topic, email

EXPECTED_STATUSES = {
    "demo": {
        "Request for project deadline extension due to technical challenges": "done",
        "The meaning of life and happiness": "stopped",
    },
    "unseen": {
        "Invite the design team to a kickoff meeting next Tuesday": "done",
        "Ask the supplier for a quote on 200 laptops": "done",
        "We have chosen Postgres for the billing service": "done",
        "Everyone must reset their password before the audit": "done",
        "Cancel my hotel booking for the Berlin conference": "done",
        "Why cats purr": "stopped",
        "The history of jazz": "stopped",
        "Whether free will exists": "stopped",
        "Stuff and things": "stopped",
        "Innovation and synergy in modern business": "stopped",
    },
}
EXPECTED_CALL_COUNTS = {"done": 4, "stopped": 6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", choices=list(EXPECTED_STATUSES))
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--model", default="local")
    parser.add_argument("--db", default=".gatewright/email-topics.db")
    arguments = parser.parse_args()

    expected_statuses = EXPECTED_STATUSES[arguments.topics]
    topics = list(expected_statuses) * arguments.repeats
    with gw.Engine(arguments.db, models=arguments.model) as engine:
        runs = engine.run_many(email, [Topic(topic=topic) for topic in topics], concurrency=1)
    for topic, status in expected_statuses.items():
        topic_runs = [run for run_topic, run in zip(topics, runs, strict=True) if run_topic == topic]
        correct_runs = [run for run in topic_runs if run.status == status]
        call_count = EXPECTED_CALL_COUNTS[status]
        exact_count = sum(run.calls == call_count for run in correct_runs)
        print(f"{len(correct_runs)} of {len(topic_runs)} {status}, {exact_count} in {call_count} calls: {topic}")


if __name__ == "__main__":
    main()

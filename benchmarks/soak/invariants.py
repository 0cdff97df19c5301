"""The conditions that must hold after the soak test."""

import csv
from collections import Counter

from benchmarks.soak.provider import COST_PER_REPLY
from benchmarks.soak.runner import CONCURRENCY, SoakRunner


def check_invariants(runner: SoakRunner) -> dict[str, bool]:
    """Return whether each invariant holds, by its description."""
    return {
        **_check_rows(runner),
        **_check_requests(runner),
        "The store passes SQLite's integrity check": runner.fetch_rows("PRAGMA integrity_check") == [("ok",)],
    }


def _check_rows(runner: SoakRunner) -> dict[str, bool]:
    expected_results = [(index, f"answer summarize {index}") for index in range(runner.row_count)]
    with open(runner.directory / "results.csv", newline="", encoding="utf-8-sig") as file:
        results = [(int(row["index"]), row["echo"]) for row in csv.DictReader(file) if row["status"] == "done"]
    saved_results = runner.fetch_rows("SELECT ticket_index, echo FROM answers ORDER BY ticket_index")
    deliveries = {tuple(line.split()) for line in (runner.directory / "sent.log").read_text().splitlines()}
    delivered_indexes = {index for index, _ in deliveries}
    delivery_keys = {key for _, key in deliveries}
    status_counts = runner.status_counts_before_redrive
    return {
        "Before any redrive, each row was done or had a dead letter": (
            status_counts.get("done", 0) + runner.dead_letter_count == runner.row_count == sum(status_counts.values())
        ),
        "The outage occurred and failed no row": (
            runner.provider.failure_counts["outage"] > 0 and runner.outage_failure_count == 0
        ),
        "Each row has the expected result, in input order": results == expected_results,
        "Each row was written exactly once": saved_results == expected_results,
        "Each row was sent with one unique key": (
            len(deliveries) == len(delivered_indexes) == len(delivery_keys) == runner.row_count
        ),
    }


def _check_requests(runner: SoakRunner) -> dict[str, bool]:
    duplicates = runner.provider.find_duplicate_requests()
    lost_reply_counts = Counter(first_process for first_process, _ in duplicates)
    interrupted_calls = runner.interrupted_calls
    unfinished_call_ids = runner.fetch_unfinished_call_ids()
    received_count = len(runner.server.requests)
    [(recorded_count,)] = runner.fetch_rows("SELECT count(*) FROM gw_calls")
    return {
        "The cost exceeded the cap by at most 10% and one request, and did not grow when the input file changed": (
            len(set(runner.costs_under_cap)) == 1
            and 0 < runner.costs_under_cap[0] <= 1.1 * runner.cost_cap + COST_PER_REPLY
        ),
        "A valid reply was requested again only if it was in flight at a kill": (
            all(next_process > first_process for first_process, next_process in duplicates)
            and all(count <= len(interrupted_calls.get(process, ())) for process, count in lost_reply_counts.items())
        ),
        "No kill interrupted more requests than the concurrency": (
            all(len(call_ids) <= CONCURRENCY for call_ids in interrupted_calls.values())
        ),
        "Every request is recorded, with its reply unless a kill interrupted it": (
            unfinished_call_ids == set().union(*interrupted_calls.values())
            and recorded_count - len(unfinished_call_ids) <= received_count <= recorded_count
        ),
        "Running the finished batch again sends no request": received_count == runner.request_count_before_last_command,
    }

"""A large fan-out is partitioned into chunks, which workers execute into the journal of one run."""

import psycopg

from tests.distributed import flows
from tests.distributed.flows import Job, build_jobs, create_marker, list_visiting_pids
from tests.helpers import wait_until

BLOCK_FIRST_BRANCH_BEFORE_COMMIT = """
CREATE TABLE commit_barrier ();
CREATE FUNCTION wait_for_barrier() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM FROM commit_barrier; RETURN NULL; END';
CREATE TRIGGER block_first_branch AFTER INSERT ON gw_entries
    FOR EACH ROW WHEN (strpos(NEW.place, '[0]') > 0) EXECUTE FUNCTION wait_for_barrier();
"""
BLOCKED_SESSIONS_QUERY = "SELECT pid FROM pg_stat_activity WHERE {} = ANY(pg_blocking_pids(pid))"
BRANCH_STEPS_QUERY = "SELECT place FROM gw_journal WHERE strpos(place, '[') > 0 ORDER BY id"


def test_run_is_queued_with_a_reason_code_when_its_fan_out_is_partitioned(cluster):
    results = []
    worker_engine = cluster.start_worker_thread(flows.two_at_a_time)
    worker_engine.subscribe(lambda event: results.append(event.data["result"]), "run_ended")
    run = cluster.engine.run(flows.two_at_a_time, Job(number=0, size=128))
    assert (results[0].status, results[0].reason_code) == ("queued", "fan_out_partitioned")
    assert (run.status, run.reason_code) == ("done", None)


def test_partitioned_fan_out_is_redriven_after_a_review_and_a_failure(cluster):
    cluster.start_worker_thread(flows.one_item_reviewed)
    engine, failure_marker = cluster.engine, create_marker("fail-square100")
    run = engine.run(flows.one_item_reviewed, Job(number=0, size=300))
    assert (run.status, run.reason_code) == ("waiting", "review_pending")
    assert cluster.execute_sql("SELECT COUNT(*) FROM gw_chunks") == [(5,)]
    (review,) = engine.reviews()
    engine.accept(review)
    assert cluster.wait_for_status(run, "failed").reason_code == "bug"
    failure_marker.unlink()
    assert [run.output for run in engine.redrive()] == [sum(number**2 for number in range(300))]
    assert len(list_visiting_pids("square100")) == 2


def test_journal_ids_of_concurrent_chunks_increase_in_commit_order(cluster):
    # The event stream continues after the highest id that it has read, so it would miss a lower id committed later.
    for _ in range(2):  # With one slot each, the two chunks are on different workers.
        cluster.start_worker_thread(flows.two_at_a_time, concurrency=1)
    first_hold, second_hold = create_marker("hold-item0"), create_marker("hold-item64")
    batch = cluster.engine.submit_many(flows.two_at_a_time, build_jobs(1, size=128))
    wait_until(lambda: list_visiting_pids("item0") and list_visiting_pids("item64"), description="both chunks to start")

    with psycopg.connect(cluster.db) as barrier_connection:
        barrier_connection.execute(BLOCK_FIRST_BRANCH_BEFORE_COMMIT)
        barrier_connection.commit()
        barrier_connection.execute("LOCK TABLE commit_barrier")
        first_hold.unlink()
        [(first_chunk_pid,)] = wait_until(
            lambda: cluster.execute_sql(BLOCKED_SESSIONS_QUERY.format(barrier_connection.info.backend_pid)),
            description="the first chunk to insert a step",
        )
        second_hold.unlink()
        wait_until(
            lambda: (
                cluster.execute_sql(BLOCKED_SESSIONS_QUERY.format(first_chunk_pid))
                or cluster.execute_sql(BRANCH_STEPS_QUERY)
            ),
            description="the second chunk to block or to commit a step",
        )
        assert cluster.execute_sql(BRANCH_STEPS_QUERY) == []

    assert [run.status for run in batch] == ["done"]
    step_paths = [step_path for (step_path,) in cluster.execute_sql(BRANCH_STEPS_QUERY)]
    assert len(step_paths) == 128
    assert "[0]" in step_paths[0]

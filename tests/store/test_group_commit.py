"""Concurrent runs share commits, and the failure or the lock of one run affects no other."""

import asyncio
import json
from contextlib import asynccontextmanager, closing

import psycopg

import gatewright as gw
from gatewright.step_path import StepPath
from gatewright.store.batch_writes import CreateRun, ReleaseRun
from gatewright.store.errors import LeaseLostError
from gatewright.store.factory import open_database
from gatewright.store.group_commit import GroupCommitter
from gatewright.store.tables import runs
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.leases import Lease
from gatewright.store.tables.runs import NewRun
from gatewright.thread_pool import DaemonThreadPool
from tests.store.factories import Number, Word, build_number_chain, execute_sql


@asynccontextmanager
async def open_committer(db):
    with closing(open_database(db)) as database, closing(DaemonThreadPool()) as threads:
        yield GroupCommitter(database, threads)


def enqueue_creation(committer, run_id):
    new_run = NewRun("graph", str(run_id), "version", "digest", json.dumps(run_id), created=0.1)
    return committer.enqueue(CreateRun(new_run, committer.database.owner))


async def create_runs(committer, run_ids):
    return await asyncio.gather(*(enqueue_creation(committer, run_id) for run_id in run_ids))


def build_entry(visit, note=None):
    return JournalEntry("step", StepPath(f"node#{visit}"), "node", "None", None, note, 0.1, 0.2, None)


def build_lease(committer, run):
    return Lease(committer.database, run.key, run.epoch)


def count_transactions(db, table):
    return execute_sql(db, f"SELECT COUNT(DISTINCT xmin::text) FROM {table}")[0][0]


def test_concurrent_runs_share_one_transaction_for_each_write(postgres_db):
    async def execute_runs():
        async with open_committer(postgres_db) as committer:
            rows = await create_runs(committer, range(100))
            await asyncio.gather(*(committer.append(build_lease(committer, run), build_entry(1)) for run in rows))
            releases = [ReleaseRun(run._replace(status="done"), build_entry(2)) for run in rows]
            await asyncio.gather(*(committer.write(release, release.run.key) for release in releases))

    asyncio.run(execute_runs())
    assert count_transactions(postgres_db, "gw_inputs") == 1
    assert count_transactions(postgres_db, "gw_entries") == 2
    assert execute_sql(postgres_db, "SELECT status, COUNT(*) FROM gw_runs GROUP BY 1") == [("done", 100)]


def test_created_and_released_rows_equal_the_stored_rows(db):
    async def check_rows():
        async with open_committer(db) as committer:
            first_run, duplicate, second_run = await create_runs(committer, ["a", "a", "b"])
            assert duplicate is None
            assert await create_runs(committer, ["b"]) == [None]
            assert await committer.read(lambda connection: runs.select(connection, "id = 'a'")) == [first_run]
            await committer.write(lambda connection: runs.wake_run(connection, second_run.key))
            for run, expected_wake_at in ((first_run, 9.5), (second_run, 0)):
                result = run._replace(
                    status="waiting",
                    wake_at=9.5,
                    updated=2.5,
                    node="node",
                    reason="reason",
                    reason_code="code",
                    summary="[]",
                    output='"é"',
                )
                released_run = await committer.write(ReleaseRun(result, build_entry(1)), run.key)
                assert released_run.wake_at == expected_wake_at
                with committer.database.read_only_connection() as connection:
                    assert runs.get_run(connection, run.key) == released_run
                assert await committer.write(ReleaseRun(result, build_entry(2)), run.key) is None

    asyncio.run(check_rows())
    assert execute_sql(db, "SELECT place FROM gw_journal") == [("node#1",), ("node#1",)]


def test_lost_lease_and_invalid_entry_fail_only_their_own_appends(postgres_db):
    async def append_entries():
        async with open_committer(postgres_db) as committer:
            leases = [build_lease(committer, run) for run in await create_runs(committer, "abc")]
            execute_sql(postgres_db, "UPDATE gw_runs SET epoch = 7 WHERE id = 'a'")
            entries = [build_entry(1), build_entry(2, note="\0"), build_entry(3)]
            return await asyncio.gather(*map(committer.append, leases, entries, strict=True), return_exceptions=True)

    lease_error, data_error, result = asyncio.run(append_entries())
    assert isinstance(lease_error, LeaseLostError)
    assert isinstance(data_error, psycopg.DataError)
    assert result is None
    assert execute_sql(postgres_db, "SELECT place FROM gw_journal") == [("node#3",)]


def test_entries_of_one_run_are_committed_in_order(db):
    async def append_entries():
        async with open_committer(db) as committer:
            [run] = await create_runs(committer, "a")
            lease = build_lease(committer, run)
            await asyncio.gather(*(committer.append(lease, build_entry(visit)) for visit in range(50)))

    asyncio.run(append_entries())
    assert execute_sql(db, "SELECT place FROM gw_journal ORDER BY id") == [(f"node#{visit}",) for visit in range(50)]


def test_blocking_appends_of_concurrent_threads_are_each_committed_once(db):
    async def append_entries():
        async with open_committer(db) as committer:
            leases = [build_lease(committer, run) for run in await create_runs(committer, range(20))]
            leases.append(Lease(committer.database, leases[0].run_key, epoch=7))
            appends = [asyncio.to_thread(committer.append_blocking, lease, build_entry(1)) for lease in leases]
            return await asyncio.gather(*appends, return_exceptions=True)

    *results, stale_result = asyncio.run(append_entries())
    assert results == [None] * 20
    assert isinstance(stale_result, LeaseLostError)
    assert execute_sql(db, "SELECT COUNT(*), COUNT(DISTINCT run) FROM gw_journal") == [(20, 20)]


def test_uncommitted_run_with_the_same_id_blocks_no_other_creation(postgres_db):
    async def create_runs_during_conflict():
        async with open_committer(postgres_db) as committer:
            with committer.database.row_transaction() as connection:
                runs.create_run(connection, NewRun("graph", "b", "version", "digest", "1", created=0), None)
                first, blocked, last = (enqueue_creation(committer, run_id) for run_id in "abc")
                other_runs = await asyncio.wait_for(asyncio.gather(first, last), 60)
                assert [run.id for run in other_runs] == ["a", "c"]
                assert not blocked.done()
            assert await blocked is None

    asyncio.run(create_runs_during_conflict())


def test_locked_run_does_not_block_the_steps_of_other_runs(postgres_db):
    special_characters, barrier, ended_run_ids = 'é"\\u0000\0\n{}', asyncio.Barrier(8), []

    @gw.node
    async def format_number(number: Number) -> Word:
        if await barrier.wait() == 0:
            lock_holder.execute("SELECT 1 FROM gw_runs WHERE id = '0' FOR UPDATE")
        await barrier.wait()
        return Word(f"{number}{special_characters}")

    @gw.node
    async def discard(word: Word) -> None:
        pass

    def unlock_after_other_runs(event):
        ended_run_ids.append(event.run)
        if len(ended_run_ids) == 7:
            lock_holder.rollback()

    with psycopg.connect(postgres_db) as lock_holder, gw.Engine(postgres_db) as engine:
        engine.subscribe(unlock_after_other_runs, "run_ended")
        engine.run_many(build_number_chain(format_number, discard), range(8))
    steps = execute_sql(
        postgres_db, "SELECT data, xmin::text FROM gw_entries WHERE node = 'format_number' ORDER BY run"
    )
    assert [json.loads(data) for data, _ in steps] == [f"{number}{special_characters}" for number in range(8)]
    assert ended_run_ids[-1] == "0"
    assert len({transaction_id for _, transaction_id in steps}) <= 3

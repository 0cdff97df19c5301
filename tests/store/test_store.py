"""Opening a store: its format version, its file permissions, and the files that are refused."""

import sqlite3
import stat
from contextlib import closing

import psycopg
import pytest

import gatewright as gw
from gatewright.store import schema
from gatewright.store.factory import open_database
from tests.engine.crashing import run_to_completion
from tests.store.factories import execute_sql


def test_store_with_newer_format_is_refused(db):
    execute_sql(db, "UPDATE gw_meta SET value = '99' WHERE name = 'format'")
    with pytest.raises(gw.StoreError, match="99") as error:
        gw.Engine(db)
    assert error.value.code == "store_too_new"


def test_failed_migration_changes_nothing(db):
    create_table = "CREATE TABLE extra (n INTEGER)"
    with closing(open_database(db)) as database:
        with pytest.raises((sqlite3.Error, psycopg.Error), match="missing_table"):
            schema.migrate(database, "extra", [create_table, "INSERT INTO missing_table VALUES (1)"])
        schema.migrate(database, "extra", [create_table])
        schema.migrate(database, "extra", [create_table, "INSERT INTO extra VALUES (1)"])
    assert execute_sql(db, "SELECT n FROM extra") == [(1,)]


def test_file_that_is_not_a_store_is_not_changed(tmp_path):
    path, content = tmp_path / "tickets.csv", "id,text\n" * 100
    path.write_text(content)
    with pytest.raises(gw.StoreError, match="tickets.csv") as error:
        gw.Engine(path)
    assert error.value.code == "not_a_store"
    assert path.read_text() == content
    assert list(tmp_path.iterdir()) == [path]


def test_default_store_is_private_and_ignored_by_git(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with gw.Engine() as engine:
        assert engine.runs() == []
        modes = {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob(".gatewright/store.db*")}
    assert modes == {0o600}
    assert (tmp_path / ".gatewright/.gitignore").read_text() == "*\n"


def test_engine_without_store_creates_no_file(tmp_path, monkeypatch):
    working_directory = tmp_path / "work"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    assert run_to_completion(None, tmp_path / "log").status == "done"
    assert list(working_directory.iterdir()) == []

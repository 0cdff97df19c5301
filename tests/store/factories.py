"""Contracts, graphs and direct SQL access for the store's tests."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NewType

import psycopg

import gatewright as gw
from gatewright.store import schema
from gatewright.store.factory import get_store_path, open_database

Number = NewType("Number", int)
Word = NewType("Word", str)
DUMP_DIRECTORY = Path(__file__).parents[1] / "engine" / "stores"


def build_number_chain(*nodes, output=None):
    """Return a chain of `nodes` whose input is a `Number`, which is also the run's id."""
    graph = gw.Graph("chain", input=Number, output=output, id=str)
    graph.chain(gw.START, *nodes, gw.END)
    return graph


def execute_sql(db, statement):
    """Commit `statement` on a separate connection to the store, and return its rows, if any."""
    with closing(open_database(db)) as database, database.transaction() as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def restore_dump(db, file_name):
    """Create the store `db`, on SQLite or on PostgreSQL, from a SQLite dump. The store is not migrated."""
    path = get_store_path(db)
    with closing(sqlite3.connect(path or ":memory:")) as connection:
        connection.executescript((DUMP_DIRECTORY / file_name).read_text())
        if path is None:
            copy_to_postgres(connection, db)


def copy_to_postgres(source, url):
    [(version,)] = source.execute("SELECT value FROM gw_meta WHERE name = 'format'")
    tables = source.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
    with psycopg.connect(url) as target:
        for migration in schema.MIGRATIONS[: int(version)]:
            target.execute(schema.build_script(migration, "postgresql"))
        for table, definition in tables.fetchall():
            if not table.startswith("gw_"):
                target.execute(definition)
            for row in source.execute(f"SELECT * FROM {table}"):
                target.execute(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(row))})", row)
        for table in ("gw_runs", "gw_entries", "gw_calls", "gw_reviews", "gw_dead_letters"):
            column = "key" if table == "gw_runs" else "id"
            target.execute(f"SELECT setval(pg_get_serial_sequence('{table}', '{column}'), MAX({column})) FROM {table}")

"""Refreshes the query planner's statistics, if a user has run ANALYZE on a store that has since grown.

Without statistics, SQLite plans for large tables, which suits the store. With the statistics of a nearly empty store,
it scans tables in nested loops, and some queries take quadratic time.
"""

import sqlite3
from contextlib import suppress

_MIN_REPRESENTATIVE_ROW_COUNT = 10_000
"""Statistics that were gathered from this many rows stay adequate as the table grows."""
_MAX_GROWTH_FACTOR = 2


def refresh_stale_statistics(connection: sqlite3.Connection) -> None:
    """Analyze again each of the store's tables that has outgrown its statistics."""
    # The error means that the store was never analyzed, or cannot be written at the moment.
    with suppress(sqlite3.OperationalError):
        # The first number in `stat` is the row count.
        query = "SELECT tbl, MAX(CAST(stat AS INTEGER)) FROM sqlite_stat1 WHERE tbl GLOB 'gw_*' GROUP BY tbl"
        for table, analyzed_row_count in connection.execute(query).fetchall():
            if analyzed_row_count < _MIN_REPRESENTATIVE_ROW_COUNT and table.isidentifier():
                offset = analyzed_row_count * _MAX_GROWTH_FACTOR
                if connection.execute(f"SELECT 1 FROM {table} LIMIT 1 OFFSET ?", (offset,)).fetchall():
                    connection.execute(f"ANALYZE {table}")

"""Queries on episodes and their retractions."""

from collections.abc import Sequence
from typing import NamedTuple

from gatewright._text import escape_for_database
from gatewright.knowledge.domain.timestamps import INFINITY
from gatewright.knowledge.storage.fetch import (
    ReadConnection,
    WriteConnection,
    fetch_column,
    fetch_rows,
    fetch_rows_for_values,
)

CLAIM_IS_ACTIVE_SQL = (
    "NOT EXISTS (SELECT 1 FROM gw_kg_retractions AS r "
    f"WHERE r.episode = gw_kg_claims.episode AND r.known_to = {INFINITY})"
)
"""A condition on `gw_kg_claims` that is true if the claim's episode is not retracted."""


class EpisodeRow(NamedTuple):
    id: str
    time: str
    digest: str
    graph_name: str
    """The ingestion graph that first received the episode."""
    text: str


def insert_or_get_episode(connection: WriteConnection, episode: EpisodeRow) -> EpisodeRow:
    """Insert `episode` unless its id exists, and return the stored row."""
    connection.execute("INSERT INTO gw_kg_episodes VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", episode)
    stored_episode = find_episode(connection, episode.id)
    assert stored_episode is not None
    return stored_episode


def find_episode(connection: ReadConnection, episode_id: str) -> EpisodeRow | None:
    sql = "SELECT id, time, digest, graph, text FROM gw_kg_episodes WHERE id = ?"
    rows = fetch_rows(connection, sql, escape_for_database(episode_id))
    return EpisodeRow._make(rows[0]) if rows else None


def load_episode_times(connection: ReadConnection, episode_ids: Sequence[str]) -> dict[str, str]:
    return dict(fetch_rows_for_values(connection, "SELECT id, time FROM gw_kg_episodes WHERE id IN ({})", episode_ids))


def load_retracted_episode_ids(connection: ReadConnection) -> set[str]:
    return set(fetch_column(connection, f"SELECT episode FROM gw_kg_retractions WHERE known_to = {INFINITY}"))


def is_episode_retracted(connection: ReadConnection, episode_id: str) -> bool:
    sql = f"SELECT 1 FROM gw_kg_retractions WHERE episode = ? AND known_to = {INFINITY}"
    return bool(fetch_rows(connection, sql, episode_id))


def has_retraction_history(connection: ReadConnection, episode_ids: Sequence[str]) -> bool:
    """Return whether any of the episodes was ever retracted."""
    return any(fetch_rows_for_values(connection, "SELECT 1 FROM gw_kg_retractions WHERE episode IN ({})", episode_ids))


def open_retraction(connection: WriteConnection, episode_id: str, write_time: int) -> None:
    connection.execute("INSERT INTO gw_kg_retractions VALUES (?, ?, ?)", (episode_id, write_time, INFINITY))


def close_retraction(connection: WriteConnection, episode_id: str, write_time: int) -> None:
    sql = "UPDATE gw_kg_retractions SET known_to = ? WHERE episode = ? AND known_to = ?"
    connection.execute(sql, (write_time, episode_id, INFINITY))

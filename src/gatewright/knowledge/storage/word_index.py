"""The inverted index from tokens to entities, in `gw_kg_words`.

A token is a word of a name, or has a prefix: the key of a whole name, all the words of a name, or a word of a quote.
"""

from collections.abc import Iterable, Sequence

from gatewright.knowledge.domain.names import split_words
from gatewright.knowledge.storage.fetch import (
    ReadConnection,
    WriteConnection,
    fetch_column,
    fetch_rows,
    fetch_rows_for_values,
)
from gatewright.store.database import LIMIT_CLAUSE

MAX_PHRASE_WORDS = 12
_NAME_PREFIX = "="
_PHRASE_PREFIX = "+"
_QUOTE_PREFIX = "~"
_MAX_CODE_POINT = "\U0010ffff"


def build_name_tokens(name_key: str) -> list[str]:
    words = split_words(name_key)
    return [_NAME_PREFIX + name_key, _PHRASE_PREFIX + " ".join(words[:MAX_PHRASE_WORDS]), *words]


def build_quote_tokens(quote: str | None) -> list[str]:
    return [_QUOTE_PREFIX + word for word in split_words(quote)] if quote else []


def insert_tokens(connection: WriteConnection, entries: Iterable[tuple[str, int]]) -> None:
    """Index each pair of a token and an entity id."""
    connection.executemany("INSERT INTO gw_kg_words VALUES (?, ?) ON CONFLICT DO NOTHING", sorted(entries))


def delete_tokens(connection: WriteConnection, entries: Iterable[tuple[str, int]]) -> None:
    connection.executemany("DELETE FROM gw_kg_words WHERE word = ? AND entity = ?", list(entries))


def find_ids_by_name(connection: ReadConnection, name_key: str) -> list[int]:
    """Return the ids of the entities that have a name with the key `name_key`."""
    return fetch_column(connection, "SELECT entity FROM gw_kg_words WHERE word = ?", _NAME_PREFIX + name_key)


def find_ids_by_phrases(connection: ReadConnection, phrases: Sequence[str]) -> list[tuple[str, int]]:
    """Return each of `phrases` that consists of all the words of a name, with the id of that name's entity."""
    tokens = [_PHRASE_PREFIX + phrase for phrase in phrases]
    rows = fetch_rows_for_values(connection, "SELECT word, entity FROM gw_kg_words WHERE word IN ({})", tokens)
    return [(token.removeprefix(_PHRASE_PREFIX), entity_id) for token, entity_id in rows]


def find_ids_by_token(connection: ReadConnection, token: str, limit: int, *, is_prefix: bool = False) -> list[int]:
    """Return up to `limit` ids of entities that have `token`, or with `is_prefix` a token that starts with it."""
    sql = f"SELECT entity FROM gw_kg_words WHERE word BETWEEN ? AND ? ORDER BY word, entity {LIMIT_CLAUSE}"
    return fetch_column(connection, sql, token, token + _MAX_CODE_POINT if is_prefix else token, limit)


def find_ids_by_quote_words(connection: ReadConnection, words: Sequence[str], limit: int) -> list[int]:
    """Return up to `limit` ids of subjects whose claims' quotes together contain all of `words`."""
    tokens = [_QUOTE_PREFIX + word for word in words]
    candidate_ids = min((find_ids_by_token(connection, token, limit) for token in tokens), key=len)
    sql = "SELECT 1 FROM gw_kg_words WHERE word = ? AND entity = ?"
    return [
        entity_id
        for entity_id in candidate_ids
        if all(fetch_rows(connection, sql, token, entity_id) for token in tokens)
    ]

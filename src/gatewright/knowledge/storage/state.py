"""The single row of `gw_kg_state`, which holds the ontology and the clock, and serves as the write lock."""

from functools import lru_cache

from gatewright.errors import UsageError
from gatewright.knowledge.domain.ontology import Ontology, default_ontology
from gatewright.knowledge.domain.timestamps import get_current_ticks
from gatewright.knowledge.storage.fetch import ReadConnection, WriteConnection, fetch_value
from gatewright.knowledge.storage.schema import EXTENSION_NAME
from gatewright.store.schema import has_component


def acquire_write_lock(connection: WriteConnection) -> int:
    """Block other writers of knowledge until the transaction ends.

    Return the time of the write in ticks, which is later than that of every previous write.
    """
    now = get_current_ticks()
    sql = "UPDATE gw_kg_state SET clock = CASE WHEN clock < ? THEN ? ELSE clock END + 1 RETURNING clock"
    return int(fetch_value(connection, sql, now, now)) - 1


def get_store_time(connection: ReadConnection) -> int:
    """Return the current time in ticks, but never a time before the last write, whose host's clock may be ahead."""
    return max(get_current_ticks(), int(fetch_value(connection, "SELECT clock FROM gw_kg_state")))


def load_ontology(connection: ReadConnection) -> Ontology:
    """Return the store's ontology. Raise `UsageError` if the store has no knowledge tables."""
    if not has_component(connection, EXTENSION_NAME):
        # This message becomes the reason of a failed run, which users of both Python and the command line read.
        raise UsageError(
            "The store has no knowledge tables.",
            code="knowledge_tables_missing",
            hint="Call Knowledge(engine) first, or use the `gatewright kg` commands.",
        )
    return _parse_ontology(fetch_value(connection, "SELECT ontology FROM gw_kg_state"))


def save_ontology(connection: WriteConnection, ontology: Ontology) -> None:
    connection.execute("UPDATE gw_kg_state SET ontology = ?", (ontology.model_dump_json(),))


@lru_cache(maxsize=16)
def _parse_ontology(ontology_json: str | None) -> Ontology:
    return Ontology.model_validate_json(ontology_json) if ontology_json else default_ontology()

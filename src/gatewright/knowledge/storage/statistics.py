"""Count the contents of the knowledge graph."""

from gatewright.knowledge.domain.timestamps import INFINITY
from gatewright.knowledge.storage.episodes import CLAIM_IS_ACTIVE_SQL
from gatewright.knowledge.storage.fetch import ReadConnection, fetch_value

_COUNT_QUERIES = {
    "entities": "SELECT COUNT(*) FROM gw_kg_entities WHERE is_retracted = 0",
    "facts": f"SELECT COUNT(*) FROM gw_kg_facts WHERE known_to = {INFINITY}",
    "claims": f"SELECT COUNT(*) FROM gw_kg_claims WHERE {CLAIM_IS_ACTIVE_SQL}",
    "episodes": "SELECT COUNT(*) FROM gw_kg_episodes",
}


def count_rows(connection: ReadConnection) -> dict[str, int]:
    """Return the numbers of active entities, current facts, active claims and stored episodes."""
    return {name: fetch_value(connection, sql) for name, sql in _COUNT_QUERIES.items()}

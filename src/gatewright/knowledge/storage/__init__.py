"""All SQL on the `gw_kg_` tables: the claims, and the entities and facts that are derived from them."""

"""Read the knowledge graph: lookups, search, retrieval, question answering and export."""

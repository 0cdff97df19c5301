"""The data types and pure rules of the knowledge graph. Nothing here uses a store or a model."""

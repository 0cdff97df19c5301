"""Full-text search over a corpus of documents, with BM25 ranking from SQLite's FTS5."""

from gatewright.patterns.retrieval.corpus import Document
from gatewright.patterns.retrieval.retriever import DEFAULT_MIN_STRENGTH, Passage, Retrieved, Retriever

__all__ = ["DEFAULT_MIN_STRENGTH", "Document", "Passage", "Retrieved", "Retriever"]

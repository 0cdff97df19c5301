"""The search index, and the measure of how well a search result covers its query."""

import hashlib
import math
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterable
from itertools import filterfalse
from typing import Self

from pydantic import BaseModel

from gatewright._text import quote_value
from gatewright.errors import UsageError
from gatewright.files import ReadOptions
from gatewright.patterns.retrieval.chunking import split_into_chunks
from gatewright.patterns.retrieval.corpus import Document, read_corpus
from gatewright.patterns.retrieval.tokenization import extract_query_terms, is_bigram, normalize_text
from gatewright.store.database import LIMIT_CLAUSE

DEFAULT_MIN_STRENGTH = 0.4
"""A search whose `Retrieved.strength` is below this value counts as weak."""
DEFAULT_PASSAGE_COUNT = 3
DEFAULT_CHUNK_SIZE = 400
MIN_CHUNK_SIZE = 50
_STRENGTH_CANDIDATE_COUNT = 10
# In a small corpus every term has a high document frequency, so IDF is computed as if it had this many more chunks.
_SMOOTHING_CHUNK_COUNT = 100
_SCHEMA = """
    CREATE TABLE chunks (id INTEGER PRIMARY KEY, doc_id TEXT, title TEXT, text TEXT);
    CREATE VIRTUAL TABLE terms USING fts5(
        text, content='', tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
    );
"""
_DEFAULT_READ_OPTIONS = ReadOptions()


# One chunk of a document.
class Passage(BaseModel):
    doc_id: str
    text: str
    title: str = ""
    """The title of the document, followed by the Markdown headings above the passage."""
    score: float = 0.0
    """The BM25 score. It orders the passages of one search, and its scale depends on the corpus."""


# The result of one search.
class Retrieved(BaseModel):
    query: str
    passages: list[Passage]
    """The matching passages, highest score first."""
    strength: float = 0.0
    """The fraction of the query's terms, weighted by IDF, that the best chunk contains. It is from 0 to 1."""


class Retriever:
    """A thread-safe BM25 index of documents.

    Args:
        documents: The documents to index.
        chunk_size: The maximum length of a passage, in characters.

    Attributes:
        fingerprint: A hash of `documents` and `chunk_size`.

    Raises:
        UsageError: `chunk_size` is below 50, two documents have the same id, or no document has text.
    """

    def __init__(self, documents: Iterable[Document], *, chunk_size: int = DEFAULT_CHUNK_SIZE) -> None:
        if chunk_size < MIN_CHUNK_SIZE:
            raise UsageError(f"chunk_size must be at least {MIN_CHUNK_SIZE} characters, got {chunk_size!r}.")
        # SQLite keeps an unnamed database in memory while it is small, and in a temporary file after that.
        self._connection = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        self._connection.executescript(_SCHEMA)
        self._lock = threading.Lock()
        self._chunk_ranges: dict[str, tuple[int, int]] = {}
        """The first and the last chunk id of each document."""
        self._chunk_count = 0
        digest = hashlib.sha256(str(chunk_size).encode())
        with self._connection:
            for document in documents:
                self._add_document(document, chunk_size)
                digest.update(document.model_dump_json().encode())
        if not self._chunk_count:
            raise UsageError(
                "The corpus has no text.",
                code="empty_corpus",
                hint="Pass a directory of text or Markdown files, or a JSON Lines file.",
            )
        self.fingerprint = digest.hexdigest()[:16]

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        chunk_size: int = DEFAULT_CHUNK_SIZE,
        options: ReadOptions = _DEFAULT_READ_OPTIONS,
    ) -> Self:
        """Index the corpus at `path`.

        Args:
            path: A directory of text or Markdown files, or a file of rows with `doc_id`, `text` and optional `title`.
            chunk_size: The maximum length of a passage, in characters.
            options: How to read the files, such as their encoding or a mapping of column names.

        Returns:
            The retriever.

        Raises:
            UsageError: A document is unreadable, an id is missing or repeated, or no document has text.
        """
        return cls(read_corpus(path, options), chunk_size=chunk_size)

    def __len__(self) -> int:
        """Return the number of documents."""
        return len(self._chunk_ranges)

    def __contains__(self, doc_id: object) -> bool:
        """Return whether a document has the id `doc_id`."""
        return doc_id in self._chunk_ranges

    def search(self, query: str, k: int = DEFAULT_PASSAGE_COUNT, *, doc_id: str | None = None) -> Retrieved:
        """Find the passages that best match `query`.

        Args:
            query: Plain text. No character or word in it is an operator.
            k: The maximum number of passages.
            doc_id: The id of the only document to search. By default the whole corpus is searched.

        Returns:
            The passages, and the strength of the match.

        Raises:
            UsageError: `k` is below 1.
        """
        validate_passage_count(k)
        terms = extract_query_terms(query)
        chunk_range = (1, self._chunk_count) if doc_id is None else self._chunk_ranges.get(doc_id)
        if not terms or not chunk_range:
            return Retrieved(query=query, passages=[])
        with self._lock:
            rows = self._connection.execute(
                "SELECT id, doc_id, title, text, score FROM chunks JOIN ("
                "  SELECT rowid AS id, -bm25(terms) AS score FROM terms WHERE terms MATCH ? AND rowid BETWEEN ? AND ?"
                f"  ORDER BY score DESC, id {LIMIT_CLAUSE}"
                ") USING (id) ORDER BY score DESC, id",
                (" OR ".join(f'"{term}"' for term in terms), *chunk_range, max(k, _STRENGTH_CANDIDATE_COUNT)),
            ).fetchall()
            strength = self._compute_strength(terms, [row[0] for row in rows[:_STRENGTH_CANDIDATE_COUNT]])
        passages = [Passage(doc_id=id, title=title, text=text, score=score) for _, id, title, text, score in rows[:k]]
        return Retrieved(query=query, passages=passages, strength=strength)

    def passages(self, doc_id: str) -> list[Passage]:
        """List every passage of one document.

        Args:
            doc_id: The id of the document.

        Returns:
            The passages in document order, or an empty list if `doc_id` is unknown.
        """
        with self._lock:
            rows = self._connection.execute(
                "SELECT title, text FROM chunks WHERE id BETWEEN ? AND ? ORDER BY id",
                self._chunk_ranges.get(doc_id, (0, 0)),
            )
            return [Passage(doc_id=doc_id, title=title, text=text) for title, text in rows]

    def _add_document(self, document: Document, chunk_size: int) -> None:
        if document.doc_id in self._chunk_ranges:
            raise UsageError(
                f"Two documents have the doc_id {quote_value(document.doc_id)}.",
                code="duplicate_document_id",
                hint="Give each document a unique doc_id.",
            )
        first_chunk_id = self._chunk_count + 1
        for heading_path, text in split_into_chunks(document.text, chunk_size):
            self._chunk_count += 1
            chunk_id = self._chunk_count
            title = " > ".join(filter(None, (document.title, heading_path)))
            indexed_text = normalize_text(f"{title}\n{text}")
            self._connection.execute("INSERT INTO terms (rowid, text) VALUES (?, ?)", (chunk_id, indexed_text))
            self._connection.execute("INSERT INTO chunks VALUES (?, ?, ?, ?)", (chunk_id, document.doc_id, title, text))
        self._chunk_ranges[document.doc_id] = first_chunk_id, self._chunk_count

    def _compute_strength(self, terms: list[str], chunk_ids: list[int]) -> float:
        """Return the highest IDF-weighted fraction of `terms` that one of the chunks in `chunk_ids` contains."""
        weights_by_chunk = dict.fromkeys(chunk_ids, 0.0)
        total_weight = 0.0
        smoothed_chunk_count = self._chunk_count + _SMOOTHING_CHUNK_COUNT
        placeholders = ", ".join("?" * len(chunk_ids))
        for term in filterfalse(is_bigram, terms):
            match_count, matching_ids = self._connection.execute(
                f"SELECT count(*), group_concat(rowid) FILTER (WHERE rowid IN ({placeholders})) FROM terms(?)",
                (*chunk_ids, f'"{term}"'),
            ).fetchone()
            idf = math.log(smoothed_chunk_count / (match_count + 1))
            total_weight += idf
            for chunk_id in matching_ids.split(",") if matching_ids else ():
                weights_by_chunk[int(chunk_id)] += idf
        matched_weight = max(weights_by_chunk.values(), default=0.0)
        # Chance matches are rare in a small corpus, so the weight of a missing term is reduced there, by up to half.
        missing_term_factor = smoothed_chunk_count / (smoothed_chunk_count + _SMOOTHING_CHUNK_COUNT)
        return matched_weight / (matched_weight + missing_term_factor * (total_weight - matched_weight))


def validate_passage_count(k: int) -> None:
    if k < 1:
        raise UsageError(f"k, the number of passages per search, must be at least 1, got {k!r}.")

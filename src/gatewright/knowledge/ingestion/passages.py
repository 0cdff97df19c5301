"""Split a long episode into overlapping passages."""

import re

from gatewright.knowledge.domain.claims import Passage

MAX_PASSAGE_LENGTH = 4000
_MAX_OVERLAP_LENGTH = 400
_SENTENCE_BOUNDARY_PATTERN = re.compile(r"(?<=[.!?])\s+|[。！？]|\n+")
_WORD_BOUNDARY_PATTERN = re.compile(r"\s+")


def split_episode(episode_id: str, time: str, text: str) -> list[Passage]:
    """Return passages that cover all of `text`.

    Each passage repeats the last sentences of the previous one, so that a pronoun keeps its antecedent.
    """
    chunks = []
    start = 0
    while len(text) - start > MAX_PASSAGE_LENGTH:
        end = _find_boundaries(text, start + MAX_PASSAGE_LENGTH // 2, start + MAX_PASSAGE_LENGTH)[-1]
        chunks.append(text[start:end])
        start = _find_boundaries(text, end - _MAX_OVERLAP_LENGTH, end)[0]
    chunks.append(text[start:])
    return [Passage(episode=episode_id, part=part, time=time, text=chunk) for part, chunk in enumerate(chunks, 1)]


def _find_boundaries(text: str, start: int, end: int) -> list[int]:
    """Return the sentence boundaries in `text[start:end]`, or else the word boundaries, or else `start` and `end`."""
    for pattern in (_SENTENCE_BOUNDARY_PATTERN, _WORD_BOUNDARY_PATTERN):
        if indices := [match.end() for match in pattern.finditer(text, start, end)]:
            return indices
    return [start, end]

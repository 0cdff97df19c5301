"""Splitting a document into chunks that fit in a prompt."""

import re
from collections.abc import Iterator

MAX_HEADING_LENGTH = 200
_HEADING_OR_FENCE_PATTERN = re.compile(r"^ {0,3}(?:(#{1,6})[ \t]+(.*)|(```|~~~).*)$", re.MULTILINE)
# In order of preference: the end of a paragraph, a sentence, a line and a word.
_BOUNDARY_PATTERNS = [
    re.compile(pattern) for pattern in (r"\n[ \t]*\n", r"[.!?][\"'”)\]]*\s|[。\uff01\uff1f]", r"\n", r"\s")
]


def split_into_chunks(text: str, max_length: int) -> Iterator[tuple[str, str]]:
    """Yield pairs of a heading path, such as `Plans > Gold`, and a chunk of `text`. Only whitespace is dropped."""
    for heading_path, section in _split_into_sections(text.replace("\r\n", "\n")):
        for chunk in _split_section(section.strip(), max_length):
            yield heading_path, chunk


def _split_into_sections(text: str) -> Iterator[tuple[str, str]]:
    """Split `text` at each Markdown heading outside a code fence, and yield heading paths with their sections."""
    headings_by_level: dict[int, str] = {}
    section_start = body_start = 0
    open_fence = None
    for match in _HEADING_OR_FENCE_PATTERN.finditer(text):
        heading_marker, heading, fence = match.groups()
        if open_fence:
            if fence == open_fence:
                open_fence = None
        elif fence:
            open_fence = fence
        else:
            # A heading with an empty body joins the next section, so that no chunk consists of a heading alone.
            if text[body_start : match.start()].strip():
                yield " > ".join(headings_by_level.values()), text[section_start : match.start()]
                section_start = match.start()
            heading_level = len(heading_marker)
            headings_by_level = {level: title for level, title in headings_by_level.items() if level < heading_level}
            headings_by_level[heading_level] = heading[:MAX_HEADING_LENGTH].strip()
            body_start = match.end()
    yield " > ".join(headings_by_level.values()), text[section_start:]


def _split_section(text: str, max_length: int) -> Iterator[str]:
    start = 0
    while start < len(text):
        if len(text) - start <= max_length:
            end = len(text)
        else:
            end = _find_last_boundary(text, start + max_length // 3, start + max_length)
        if chunk := text[start:end].strip():
            yield chunk
        start = end


def _find_last_boundary(text: str, start: int, end: int) -> int:
    """Return the offset of the last boundary of the most preferred kind in `text[start:end]`, or `end` if none."""
    for pattern in _BOUNDARY_PATTERNS:
        if offsets := [match.end() for match in pattern.finditer(text, start, end)]:
            return offsets[-1]
    return end

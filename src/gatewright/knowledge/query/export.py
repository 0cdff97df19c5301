"""Stream facts to a file as JSON Lines or GraphML."""

import re
from collections.abc import Iterable, Iterator
from html import escape
from typing import TextIO

from gatewright.knowledge.domain.facts import Fact
from gatewright.knowledge.storage.view import KnowledgeView

_PAGE_SIZE = 1000
_INVALID_XML_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_GRAPHML_KEYS = {"node": ("name", "type", "external_id"), "edge": ("relation", "start", "end", "episodes")}


def iterate_facts(view: KnowledgeView) -> Iterator[Fact]:
    """Yield every fact in `view`, loading one page at a time."""
    last_id = 0
    while rows := view.list_facts(_PAGE_SIZE, after_id=last_id):
        yield from view.load_facts(rows)
        last_id = rows[-1].id


def write_jsonl(facts: Iterable[Fact], file: TextIO) -> int:
    """Write one line for each fact, and return the number of facts."""
    fact_count = 0
    for fact in facts:
        file.write(fact.model_dump_json() + "\n")
        fact_count += 1
    return fact_count


def write_graphml(facts: Iterable[Fact], file: TextIO) -> int:
    """Write a node for each entity and an edge for each fact, and return the number of facts."""
    file.write('<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
    for element, keys in _GRAPHML_KEYS.items():
        file.writelines(f'<key id="{key}" for="{element}" attr.name="{key}" attr.type="string"/>\n' for key in keys)
    file.write('<graph edgedefault="directed">\n')
    written_ids: set[int] = set()
    fact_count = 0
    for fact in facts:
        for entity_id, *values in (
            (fact.subject_entity, fact.subject, fact.subject_type, fact.subject_id),
            (fact.object_entity, fact.object, fact.object_type, fact.object_id),
        ):
            if entity_id not in written_ids:
                written_ids.add(entity_id)
                file.write(f'<node id="n{entity_id}">{_format_data("node", *values)}</node>\n')
        data = _format_data("edge", fact.relation, fact.start, fact.end, "\n".join(fact.episodes))
        file.write(
            f'<edge id="f{fact.id}" source="n{fact.subject_entity}" target="n{fact.object_entity}">{data}</edge>\n'
        )
        fact_count += 1
    file.write("</graph>\n</graphml>\n")
    return fact_count


def _format_data(element: str, *values: str | None) -> str:
    """Return a `<data>` element for each non-empty value. `values` are in the order of `_GRAPHML_KEYS[element]`."""
    return "".join(
        f'<data key="{key}">{escape(_INVALID_XML_PATTERN.sub("�", value), quote=False)}</data>'
        for key, value in zip(_GRAPHML_KEYS[element], values, strict=True)
        if value
    )

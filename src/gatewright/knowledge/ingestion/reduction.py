"""The nodes that convert the output of the extraction nodes to claims."""

from collections.abc import Iterable

import gatewright as gw
from gatewright.knowledge.domain.claims import Claim, Claims, Passage
from gatewright.knowledge.domain.names import compute_name_key, contains_phrase, fold_text
from gatewright.knowledge.domain.ontology import normalize_term
from gatewright.knowledge.domain.timestamps import InvalidDateError, parse_timestamp
from gatewright.knowledge.ingestion.claim_dates import find_omitted_date, resolve_date
from gatewright.knowledge.ingestion.cue_words import has_only_ending_cues
from gatewright.knowledge.ingestion.extraction import Dating, Datings, Finding, Findings, Link, Links, Names
from gatewright.knowledge.storage.state import load_ontology


@gw.node
def reduce(links: Links, names: Names, datings: Datings, passage: Passage, context: gw.Context) -> Claims:
    """Join each extracted relation with the types of its entities and with its dates."""
    relations = load_ontology(context.store).relations
    types_by_key: dict[str, list[str]] = {}
    for entity in names.entities:
        types_by_key.setdefault(_compute_match_key(entity.name), []).append(normalize_term(entity.type))

    findings = []
    for link in links.relations:
        relation = relations.get(normalize_term(link.relation))
        subject_type = _infer_type(link.subject, types_by_key, relation.subject if relation else ())
        object_type = _infer_type(link.object, types_by_key, relation.object if relation else ())
        for start, end in _match_dates(link, links.relations, datings.dates):
            findings.append(
                Finding(**link.model_dump(), subject_type=subject_type, object_type=object_type, start=start, end=end)
            )
    return _build_claims(findings, passage)


@gw.node
def to_claims(findings: Findings, passage: Passage) -> Claims:
    """Convert the output of a single extraction call to claims."""
    return _build_claims(findings.facts, passage)


def _compute_match_key(name: str) -> str:
    """Return a key that ignores company suffixes, because the type of `name` is not yet known."""
    return compute_name_key(name, is_company=True)


def _is_partial_match(key: str, other_key: str) -> bool:
    return contains_phrase(other_key, key) or contains_phrase(key, other_key)


def _infer_type(name: str, types_by_key: dict[str, list[str]], allowed_types: tuple[str, ...]) -> str:
    """Return the extracted type of `name`, preferring `allowed_types`. With none, return the first allowed type."""
    key = _compute_match_key(name)
    extracted_types = types_by_key.get(key) or [
        entity_type
        for other_key, entity_types in types_by_key.items()
        if _is_partial_match(key, other_key)
        for entity_type in entity_types
    ]
    valid_types = [entity_type for entity_type in extracted_types if entity_type in allowed_types]
    return (valid_types or extracted_types or allowed_types or ["unknown"])[0]


def _has_same_entities(item: Dating | Link, link: Link) -> bool:
    """Return whether `item` names the subject and the object of `link`, in either order."""
    link_keys = (_compute_match_key(link.subject), _compute_match_key(link.object))
    item_keys = (_compute_match_key(item.subject), _compute_match_key(item.object))
    return any(all(map(_is_partial_match, link_keys, keys, strict=True)) for keys in (item_keys, item_keys[::-1]))


def _match_dates(link: Link, links: list[Link], datings: list[Dating]) -> list[tuple[str | None, str | None]]:
    """Return the start and end dates of `link`, or one pair of None if it has no date.

    "Joined" and "left" relate the same two names, so a date belongs to the links whose quote contains it.
    """
    similar_links = [other_link for other_link in links if _has_same_entities(other_link, link)]

    def select_date(date_text: str | None, *, is_end: bool) -> str | None:
        if not date_text:
            return date_text
        date_phrase = fold_text(date_text)
        candidates = [candidate for candidate in similar_links if date_phrase in fold_text(candidate.quote)]
        candidates = candidates or similar_links
        candidates = [candidate for candidate in candidates if candidate.ended == is_end] or candidates
        return date_text if link in candidates else None

    date_pairs = [
        (select_date(dating.start, is_end=False), select_date(dating.end, is_end=True))
        for dating in datings
        if _has_same_entities(dating, link)
    ]
    return [pair for pair in date_pairs if any(pair)] or [(None, None)]


def _build_claims(findings: Iterable[Finding], passage: Passage) -> Claims:
    claims = (_build_claim(finding, passage) for finding in findings)
    distinct_claims = {claim.model_dump_json(): claim for claim in claims}
    return Claims(claims=list(distinct_claims.values()))


def _build_claim(finding: Finding, passage: Passage) -> Claim:
    names = (finding.subject, finding.object)
    start = resolve_date(finding.start, finding.quote, passage, names)
    end = resolve_date(finding.end, finding.quote, passage, names)
    doubt = None
    if not (start or end) and (omitted_date := find_omitted_date(finding.quote, passage, *names)):
        doubt = f"The quote has the date {omitted_date!r}, and the claim has none. Give its start or end in an edit."

    if not finding.ended:
        # "Works there until 2030" also states that the fact holds at the time of writing.
        if end and not start and _is_after(end, passage.time):
            start = passage.time
    elif start and start == end:
        start = None
    elif start and not end:
        if has_only_ending_cues(finding.quote):
            start, end = None, start
        else:
            doubt = f"The fact is marked as ended, but its only date, {start}, is its start."
    elif not end:
        end = passage.time

    fields = finding.model_dump(exclude={"ended", "start", "end"})
    return Claim(**fields, start=start, end=end, episode=passage.episode, time=passage.time, doubt=doubt)


def _is_after(date_text: str, time: str) -> bool:
    try:
        return parse_timestamp(date_text).ticks > parse_timestamp(time).ticks
    except InvalidDateError:
        return False

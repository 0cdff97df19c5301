"""Builders of claims and scripted models, and projections of facts for assertions."""

from gatewright.knowledge import Claim
from gatewright.testing import ScriptedModel

TYPES_BY_RELATION = {
    "works_at": ("person", "organization"),
    "lives_in": ("person", "place"),
    "uses": ("project", "technology"),
    "leads": ("person", "organization"),
    "part_of": ("organization", "organization"),
}


def build_claim(subject="Dana", relation="works_at", object="Acme", **overrides):
    subject_type, object_type = TYPES_BY_RELATION.get(relation, TYPES_BY_RELATION["works_at"])
    fields = {"subject_type": subject_type, "object_type": object_type} | overrides
    return Claim(subject=subject, relation=relation, object=object, **fields)


def build_finding(quote, subject="Dana", relation="works_at", object="Acme", **overrides):
    """Return one item of a model's reply to `extract_facts`."""
    fields = build_claim(subject, relation, object).model_dump(exclude_none=True)
    return fields | {"quote": quote, "ended": False, "start": None, "end": None, "confidence": 0.9} | overrides


def build_extractor(*findings, **scripts_by_node):
    """Return a model that answers each extraction node with the `findings` whose subject is in the prompt."""

    def build_script(list_field, list_items):
        def reply(request):
            relevant_findings = [finding for finding in findings if finding["subject"] in request.prompt]
            return {list_field: [item for finding in relevant_findings for item in list_items(finding)]}

        return reply

    def list_entities(finding):
        return [{"name": finding[side], "type": finding[f"{side}_type"]} for side in ("subject", "object")]

    default_scripts = {
        "extract_facts": build_script("facts", lambda finding: [finding]),
        "extract_relations": build_script("relations", lambda finding: [finding]),
        "extract_entities": build_script("entities", list_entities),
        "extract_dates": build_script("dates", lambda finding: [finding] if finding["start"] or finding["end"] else []),
    }
    return ScriptedModel(by_node=default_scripts | scripts_by_node)


def list_intervals(facts):
    return [(fact.object, fact.start, fact.end) for fact in facts]


def dump_without_ids(facts):
    """Return `facts` as dicts without the store's ids, which depend on the order of insertion."""
    return [fact.model_dump(exclude={"id", "subject_entity", "object_entity"}) for fact in facts]

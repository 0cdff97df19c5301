"""Cases that scale the knowledge graph: many claims, many episodes, and one long episode."""

import random
import re
from typing import Any

import gatewright as gw
from benchmarks.harness import Workspace
from benchmarks.scale.calls import (
    NamedCalls,
    RepeatableCall,
    build_commands,
    build_get_request,
    build_get_requests,
    get_store_path,
    mark_repeatable,
    open_console,
)
from gatewright.files import write_table
from gatewright.knowledge import Episode, Knowledge
from gatewright.testing import ScriptedModel
from tests.models.loopback import LoopbackServer

_EMPLOYMENT_FIELDS = {"subject_type": "person", "relation": "works_at", "object_type": "organization", "start": "2020"}
_RESIDENCE_FIELDS = {"subject_type": "person", "relation": "lives_in", "object_type": "place", "start": "2020"}
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def _generate_person_names(count: int) -> list[str]:
    """Return distinct names that, like real ones, share first names and often have a small edit distance."""
    rng = random.Random(0)
    names = dict.fromkeys(["Ada Byron", "Ada Biron", "Ada Byrom"])
    while len(names) < count:
        first_name, last_name = ("".join(rng.choices(_SYLLABLES, k=syllable_count)) for syllable_count in (2, 3))
        names[f"{first_name} {last_name}".title()] = None
    return list(names)


def _build_extraction_reply(request: Any) -> dict[str, Any]:
    """Return a reply that fits the schema of every extraction node."""
    matches = list(re.finditer(r"(\w+ \w+) joined Acme in 2020\.", request.prompt))
    shared_fields = _EMPLOYMENT_FIELDS | {"object": "Acme", "ended": False, "end": None, "confidence": 0.9}
    facts = [shared_fields | {"quote": match[0], "subject": match[1]} for match in matches]
    entities = [{"name": "Acme", "type": "organization"}, *({"name": match[1], "type": "person"} for match in matches)]
    return {"entities": entities, "relations": facts, "dates": facts, "facts": facts}


def generate_claim_calls(workspace: Workspace) -> NamedCalls:
    rows = (
        {"subject": name, "object": f"Firm {index // 10}" if index % 10 else "Acme", "episode": f"e{index // 10}"}
        | _EMPLOYMENT_FIELDS
        for index, name in enumerate(_generate_person_names(workspace.size))
    )
    write_table(workspace.directory / "claims.csv", rows)
    yield from build_commands(workspace, "kg add claims.csv")
    read_commands = ["facts", "facts --json", "export", "export -o facts.graphml", "search ada", "merges", "ontology"]
    yield from mark_repeatable(build_commands(workspace, *(f"kg {command}" for command in read_commands)))
    with LoopbackServer({"answer": "At Acme.", "citations": [1]}) as server:
        ask_command = f"kg ask 'Where does Ada Byron work?' --model {server.model}"
        yield from build_commands(workspace, ask_command, env=server.env)
    yield from build_commands(
        workspace,
        "kg retract e1",
        "kg restore e1",
        "kg merge 'Ada Biron' 'Ada Byron'",
        "kg alias Ajax Acme",
        "kg aliases",
        "kg unmerge Ajax",
        "kg keep-apart 'Firm 1' 'Firm 2'",
    )
    with gw.Engine(get_store_path(workspace)) as engine:
        knowledge = Knowledge(engine)
        queries = {"counts": knowledge.counts, "facts": knowledge.facts, "proposals": knowledge.proposals}
        yield from mark_repeatable(queries.items())
        yield "merge, of the largest entity", lambda: not knowledge.merge("Acme", "Firm 1")
        entity_id = knowledge.entity("Acme").id
        fact_id = knowledge.facts(limit=1)[0].id
    with open_console(workspace) as client:
        yield "GET /knowledge/entities/LARGEST", build_get_request(client, f"/knowledge/entities/{entity_id}")
        yield "GET /knowledge/facts/ID", build_get_request(client, f"/knowledge/facts/{fact_id}")
        for view in ("neighbourhood", "timeline"):
            request = build_get_request(client, f"/api/knowledge/entities/{entity_id}/{view}")
            yield f"GET /api/knowledge/entities/LARGEST/{view}", request
        yield from build_get_requests(client, "/knowledge?q=ba", "/api/knowledge/entities?q=ba")
    yield from _generate_alias_calls(workspace)
    yield from _generate_conflict_calls(workspace)


def _generate_alias_calls(workspace: Workspace) -> NamedCalls:
    """Yield calls on one entity that has `size // 5` aliases, each of which occurs in one claim."""
    people = _generate_person_names(workspace.size // 5)
    rows = [{"subject": person, "object": f"Acme {index}"} | _EMPLOYMENT_FIELDS for index, person in enumerate(people)]
    with gw.Engine(workspace.directory / "aliases.db") as engine:
        knowledge = Knowledge(engine)
        calls = {
            "alias, all of one entity": lambda: [
                knowledge.alias(row["object"], "Acme", type="organization") for row in rows
            ],
            "add, with many aliases": lambda: knowledge.add(rows).stored == len(rows),
            "facts, with many aliases": RepeatableCall(lambda: len(knowledge.facts(object="Acme")) == len(rows)),
        }
        yield from calls.items()


def _generate_conflict_calls(workspace: Workspace) -> NamedCalls:
    """Yield calls on conflicting values from one episode.

    With one episode for each value, every value would cite every episode, and the output would be quadratic.
    """
    size = workspace.size
    rows = [
        _RESIDENCE_FIELDS | {"subject": "Ada", "object": f"Town {index}", "episode": "census"} for index in range(size)
    ]
    with gw.Engine(workspace.directory / "conflicts.db") as engine:
        knowledge = Knowledge(engine)
        yield "add, conflicting values", lambda: knowledge.add(rows).stored == size
        yield "facts, history of conflicts", RepeatableCall(lambda: len(knowledge.facts("Ada", history=True)) == size)


def generate_episode_calls(workspace: Workspace) -> NamedCalls:
    names = _generate_person_names(workspace.size)
    rows = [{"text": f"{name} joined Acme in 2020.", "time": "2024-01-01"} for name in names]
    with gw.Engine(workspace.directory / "episodes.db", models=ScriptedModel(_build_extraction_reply)) as engine:
        yield "ingest", lambda: Knowledge(engine).ingest(rows).stored == workspace.size
        yield "ingest, all known", lambda: Knowledge(engine).ingest(rows).known == workspace.size
    write_table(workspace.directory / "episodes.csv", rows)
    with LoopbackServer(_build_extraction_reply) as server:
        yield from build_commands(workspace, f"kg ingest episodes.csv --single --model {server.model}", env=server.env)


def generate_long_episode_calls(workspace: Workspace) -> NamedCalls:
    text = " ".join(f"{name} joined Acme in 2020." for name in _generate_person_names(workspace.size))
    episode = Episode(text=text, time="2024-01-01")
    with gw.Engine(get_store_path(workspace), models=ScriptedModel(_build_extraction_reply)) as engine:
        yield "ingest", lambda: Knowledge(engine).ingest([episode]).stored == workspace.size
    with open_console(workspace) as client:
        yield from build_get_requests(client, "/knowledge/facts/1")

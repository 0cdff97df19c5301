"""A temporal knowledge graph whose claims must pass a gate.

Each subpackage imports only those before it: `domain`, `storage`, and then `ingestion` and `query`.
"""

from gatewright.knowledge.domain.claims import Claim, Episode, Passage
from gatewright.knowledge.domain.facts import Entity, Fact, Source
from gatewright.knowledge.domain.ontology import EntityType, Ontology, Relation, default_ontology
from gatewright.knowledge.ingestion.file_readers import read_claims, read_episodes
from gatewright.knowledge.ingestion.graphs import add as add_graph
from gatewright.knowledge.ingestion.graphs import ingest as ingest_graph
from gatewright.knowledge.ingestion.report import Report
from gatewright.knowledge.ingestion.verdicts import judge_claim
from gatewright.knowledge.knowledge import Knowledge
from gatewright.knowledge.query.asking import Answer, Question
from gatewright.knowledge.query.asking import ask as ask_graph
from gatewright.knowledge.query.proposals import Proposal

__all__ = [
    "Answer",
    "Claim",
    "Entity",
    "EntityType",
    "Episode",
    "Fact",
    "Knowledge",
    "Ontology",
    "Passage",
    "Proposal",
    "Question",
    "Relation",
    "Report",
    "Source",
    "add_graph",
    "ask_graph",
    "default_ontology",
    "ingest_graph",
    "judge_claim",
    "read_claims",
    "read_episodes",
]

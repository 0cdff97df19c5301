"""The prompts that the rungs share, so that a comparison of rungs measures their structure and not their wording."""

from collections.abc import Iterable

from gatewright.patterns.retrieval import Passage, Retrieved
from gatewright.patterns.rungs.contracts import Draft

MAX_TOKENS = 300
INSTRUCTIONS = "Answer the question in a few words, from the passages only. Cite the id of the passage that says so."
DRAFT_SYSTEM_PROMPT = f"{INSTRUCTIONS} If no passage says, the answer is null."


def format_passages(passages: Iterable[Passage]) -> str:
    return "\n".join(f'"{passage.doc_id}": {_format_title(passage)}{passage.text}' for passage in passages)


def _format_title(passage: Passage) -> str:
    """Return the title in parentheses, or an empty string if the id already contains it."""
    title, doc_id = ("".join(filter(str.isalnum, text)) for text in (passage.title, passage.doc_id))
    return "" if title in doc_id else f"({passage.title}) "


def format_question(search_result: Retrieved) -> str:
    return f"{format_passages(search_result.passages)}\nQuestion: {search_result.query}"


def _format_example(question: str, texts_by_id: dict[str, str]) -> str:
    passages = [Passage(doc_id=doc_id, text=text) for doc_id, text in texts_by_id.items()]
    return format_question(Retrieved(query=question, passages=passages))


BRIDGE_PROMPT = _format_example(
    "Who designed the Tarn bridge?",
    {"roads#4": "The road to Tarn was paved in 1930.", "bridges#2": "Ada Moss designed the Tarn bridge in 1911."},
)
FERRY_PROMPT = _format_example(
    "What do the ferries run on?",
    {"ferry-7": "Since 2019 the ferries have run on batteries.", "ferry-1": "Ferries leave every hour."},
)
UNANSWERABLE_PROMPT = _format_example(
    "When did the Orla mill close?", {"mills.md": "The Orla mill opened in 1850 and spun wool."}
)
EMPTY_DRAFT = Draft(answer=None, citations=[])
DRAFT_EXAMPLES = [
    (BRIDGE_PROMPT, Draft(answer="Ada Moss", citations=["bridges#2"])),
    (UNANSWERABLE_PROMPT, EMPTY_DRAFT),
    (FERRY_PROMPT, Draft(answer="batteries", citations=["ferry-7"])),
]

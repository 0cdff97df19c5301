"""Rung 4: a lead agent assigns tasks to concurrent agents, and answers from their reports.

Those agents cannot delegate, so the depth is one. The budget limits the number of tasks.
"""

from typing import Literal

from pydantic import BaseModel, Field

import gatewright as gw
from gatewright.patterns.retrieval.retriever import (
    DEFAULT_MIN_STRENGTH,
    DEFAULT_PASSAGE_COUNT,
    Passage,
    Retrieved,
    Retriever,
)
from gatewright.patterns.rungs.builder import Rung, add_gated_retrieval, create_rung
from gatewright.patterns.rungs.chain import write_draft
from gatewright.patterns.rungs.citations import finalize_draft
from gatewright.patterns.rungs.contracts import Answer, Draft, Question
from gatewright.patterns.rungs.prompts import (
    DRAFT_EXAMPLES,
    DRAFT_SYSTEM_PROMPT,
    EMPTY_DRAFT,
    MAX_TOKENS,
    format_question,
)
from gatewright.patterns.tool_loop.exits import create_stop
from gatewright.patterns.tool_loop.tools import report_failure

Role = Literal["researcher", "sceptic"]
_LEAD_CALL_COUNT = 2
"""The lead makes one call for the plan and one for the answer."""


class Assignment(BaseModel):
    role: Role
    question: str


class Report(BaseModel):
    assignment: Assignment
    finding: Draft
    sources: list[Passage]
    """The retrieved passages that `finding` cites."""


_PLAN_SYSTEM_PROMPT = (
    "You lead a team that answers a question from a library. Give out as few tasks as will do. "
    "A researcher looks up one question. A sceptic checks that the library really says what a question assumes."
)
_PLAN_EXAMPLES = {
    "Which is older, the Orla mill or the Tarn bridge?": [
        Assignment(role="researcher", question="When was the Orla mill built?"),
        Assignment(role="researcher", question="When was the Tarn bridge built?"),
    ],
    "Why did Ada Moss leave Tarn?": [
        Assignment(role="researcher", question="Why did Ada Moss leave Tarn?"),
        Assignment(role="sceptic", question="Did Ada Moss leave Tarn?"),
    ],
    "What do the ferries run on?": [Assignment(role="researcher", question="What do the ferries run on?")],
}
_SCEPTIC_SYSTEM_PROMPT = (
    f"{DRAFT_SYSTEM_PROMPT} Doubt the question: if a passage contradicts what it assumes, answer with that."
)
_SCEPTIC_EXAMPLES = [
    (
        '"moss": Ada Moss lived in Tarn all her life.\nQuestion: Did Ada Moss leave Tarn?',
        Draft(answer="No, she stayed all her life", citations=["moss"]),
    ),
    *DRAFT_EXAMPLES[1:],
]
_MERGE_SYSTEM_PROMPT = (
    "Answer the question in a few words, from your team's reports only, and cite the ids that they cite. "
    "If they do not answer it, the answer is null."
)
_MERGE_EXAMPLES = [
    (
        'researcher, asked "When did the Orla mill close?": nothing found\nQuestion: When did the Orla mill close?',
        EMPTY_DRAFT,
    ),
    (
        'researcher, asked "Who designed the Tarn bridge?": Ada Moss ("bridges#2")\n'
        'sceptic, asked "Is there a Tarn bridge?": Yes ("roads#4")\nQuestion: Who designed the Tarn bridge?',
        Draft(answer="Ada Moss", citations=["bridges#2"]),
    ),
]


@gw.router(name="role_of")
def get_role(assignment: Assignment) -> Role:
    return assignment.role


researcher = write_draft.named("researcher")


@gw.llm(Draft, system=_SCEPTIC_SYSTEM_PROMPT, examples=_SCEPTIC_EXAMPLES, temperature=0, max_tokens=MAX_TOKENS)
def sceptic(search_result: Retrieved) -> str:
    return format_question(search_result)


@gw.node(name="report")
def create_report(assignment: Assignment, finding: Draft, search_result: Retrieved) -> Report:
    sources = [passage for passage in search_result.passages if passage.doc_id in finding.citations]
    return Report(assignment=assignment, finding=finding, sources=sources)


@gw.node(name="hear_reports")
def require_reports(reports: list[Report], missed_branches: list[gw.Missed]) -> gw.Stop | None:
    """Stop with `tool_error` if every agent failed, because that is no evidence for a refusal."""
    return None if reports else create_stop("tool_error", f"no role reported. {missed_branches[0].reason}")


@gw.llm(Draft, system=_MERGE_SYSTEM_PROMPT, examples=_MERGE_EXAMPLES, temperature=0, max_tokens=MAX_TOKENS)
def merge(question: Question, reports: list[Report], missed_branches: list[gw.Missed]) -> str:
    lines = [_format_report(report) for report in reports]
    if missed_branches:
        lines.append(f"{len(missed_branches)} of the team failed to report.")
    return "\n".join([*lines, f"Question: {question.question}"])


@gw.node
def check_citations(draft: Draft, reports: list[Report]) -> Answer | gw.Stop:
    return finalize_draft(draft, [source for report in reports for source in report.sources])


def multi_agent_rung(
    retriever: Retriever, *, k: int = DEFAULT_PASSAGE_COUNT, weak_below: float = DEFAULT_MIN_STRENGTH, budget: int = 5
) -> Rung:
    """Build the rung in which a lead agent delegates to researchers and sceptics.

    Args:
        retriever: The index of the corpus.
        k: The number of passages per search.
        weak_below: The retrieval strength below which the rung refuses without a model call.
        budget: The maximum number of model calls: two for the lead, and one for each task.

    Returns:
        The graph, named `multi_agent`.

    Raises:
        UsageError: `k` is below 1, `budget` is below 3, or `weak_below` is not from 0 to 1.
    """
    max_tasks = budget - _LEAD_CALL_COUNT
    if max_tasks < 1:
        raise gw.UsageError(f"budget must be at least 3 model calls (plan, one task and answer), got {budget!r}.")

    class Plan(BaseModel):
        tasks: list[Assignment] = Field(min_length=1, max_length=max_tasks)

    examples = [(question, Plan(tasks=tasks)) for question, tasks in _PLAN_EXAMPLES.items() if len(tasks) <= max_tasks]

    @gw.llm(Plan, system=_PLAN_SYSTEM_PROMPT, examples=examples, temperature=0, max_tokens=MAX_TOKENS)
    def lead(question: Question) -> str:
        return question.question

    def get_tasks(plan: Plan) -> list[Assignment]:
        return plan.tasks

    team = gw.each(_build_member_graph(retriever, k), over=get_tasks, limit=max_tasks, name="team")
    rung = create_rung("multi_agent", retriever, k, weak_below, budget)
    add_gated_retrieval(rung, retriever, k=k, weak_below=weak_below, then=lead)
    rung.chain(lead, team, require_reports)
    rung.branch(require_reports, {None: merge, gw.Stop: gw.DEAD_LETTER})
    rung.chain(merge, check_citations, gw.END)
    return rung


def _build_member_graph(retriever: Retriever, k: int) -> gw.Graph[Assignment, Report]:
    """Return the graph that executes one assignment."""

    @gw.node
    def look_up(assignment: Assignment) -> Retrieved:
        return retriever.search(assignment.question, k)

    member = gw.Graph("member", input=Assignment, output=Report)
    member.chain(gw.START, look_up, get_role)
    member.branch(get_role, researcher=researcher, sceptic=sceptic)
    for agent in (researcher, sceptic):
        member.chain(agent, create_report)
        member.on_failure(agent, report_failure)
    member.chain(create_report, gw.END)
    member.chain(report_failure, gw.END)
    return member


def _format_report(report: Report) -> str:
    doc_ids = ", ".join(f'"{doc_id}"' for doc_id in dict.fromkeys(source.doc_id for source in report.sources))
    finding = f"{report.finding.answer} ({doc_ids})" if report.finding.answer and doc_ids else "nothing found"
    return f'{report.assignment.role}, asked "{report.assignment.question}": {finding}'

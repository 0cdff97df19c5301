"""The `refund` workflow: a model reads the ticket and writes the reply, and code makes the ruling."""

import re
from collections.abc import Mapping
from datetime import date

from pydantic import BaseModel

import gatewright as gw
from gatewright.patterns import Gated, Step, gated_chain
from gatewright.workflows.purchases import (
    Extract,
    ExtractionProblem,
    Purchase,
    Ticket,
    find_purchase,
    format_date,
    normalize_text,
)

__all__ = ["Purchase", "Reply", "Ruling", "Ticket", "refund", "refund_window", "refund_workflow"]


# The result of a refund policy.
class Ruling(BaseModel):
    approved: bool
    reason: str
    """One sentence, which the reply to the customer must contain verbatim."""


class Draft(BaseModel):
    text: str


class Letter(BaseModel):
    subject: str
    body: str


# The output of the workflow.
class Reply(BaseModel):
    approved: bool
    plan: str
    bought: date
    subject: str
    body: str


def refund_window(days: int = 30, *, by_plan: Mapping[str, int] | None = None) -> gw.Node[[Purchase], Ruling]:
    """Create a policy that approves a refund within a number of days of the purchase.

    Args:
        days: The maximum age of the purchase in days, inclusive.
        by_plan: Other maximum ages, by plan name. A name matches whole words of the plan and ignores case. If several
            names match, the longest applies.

    Returns:
        A node to pass to `refund_workflow`.
    """
    windows = tuple((plan.casefold(), window) for plan, window in (by_plan or {}).items())

    @gw.node
    def apply_policy(purchase: Purchase) -> Ruling:
        padded_plan = f" {purchase.plan.casefold()} "
        matches = [(len(plan), window) for plan, window in windows if f" {plan} " in padded_plan]
        window = max(matches)[1] if matches else days
        is_approved = purchase.age <= window
        relation = "within" if is_approved else "outside"
        reason = f"You bought it on {format_date(purchase.bought)}, which is {relation} our {window}-day refund window."
        return Ruling(approved=is_approved, reason=reason)

    return apply_policy


@gw.node
def date_ticket(ticket: Ticket) -> Ticket:
    """Record `received` in the journal, so that a run that resumes on a later day makes the same ruling."""
    return Ticket(text=ticket.text, received=ticket.received or date.today())


@gw.llm(
    Extract,
    model="fast",
    temperature=0,
    system="Copy the plan and the purchase date from the ticket, word for word. Give null for what it does not say.",
    examples=[
        (
            "Ticket: Got the Silver plan on 9 June 2021 and never used it. Please refund me.",
            Extract(plan="Silver", purchase_date="9 June 2021", request="refund"),
        ),
        ("Ticket: Useless app. Reimburse me.", Extract(plan=None, purchase_date=None, request="refund")),
        (
            "Ticket: How do I add a seat to the Studio plan we took on 2020-02-17?",
            Extract(plan="Studio", purchase_date="2020-02-17", request="other"),
        ),
        (
            "Ticket: Cancel my Family subscription and return the payment.",
            Extract(plan="Family", purchase_date=None, request="refund"),
        ),
    ],
)
def extract_request(ticket: Ticket, rejection: gw.Rejected[Extract] | None) -> str:
    return f"Ticket: {ticket.text}" + (f"\n{rejection.reason}" if rejection else "")


@gw.gate
def check_request(extract: Extract, ticket: Ticket) -> gw.Accept | gw.Reject | gw.Unsure:
    """Reject `extract` if a retry could correct it. Return `Unsure` if `ticket` lacks the information."""
    result = find_purchase(extract, ticket)
    if isinstance(result, Purchase):
        return gw.Accept(f"The ticket names the {result.plan} plan and {format_date(result.bought)}.")
    return gw.Reject(result.model_feedback) if result.model_feedback else gw.Unsure(result.customer_message)


@gw.node
def ask_customer(extract: Extract, ticket: Ticket) -> gw.Stop:
    problem = find_purchase(extract, ticket)
    assert isinstance(problem, ExtractionProblem)
    return gw.Stop(problem.customer_message)


@gw.node
def read_purchase(extract: gw.Accepted[Extract], ticket: Ticket) -> Purchase:
    purchase = find_purchase(extract.value, ticket)
    assert isinstance(purchase, Purchase)
    return purchase


def _format_decision(purchase: Purchase, ruling: Ruling) -> str:
    return f"We {'will' if ruling.approved else 'cannot'} refund your {purchase.plan} plan."


def _format_ruling(purchase: Purchase, ruling: Ruling) -> str:
    return f"{_format_decision(purchase, ruling)} {ruling.reason}"


_APPROVAL_EXAMPLE = (
    "We will refund your Silver plan. You bought it on 9 June 2021, which is within our 21-day refund window."
)
_DENIAL_EXAMPLE = (
    "We cannot refund your Studio plan. You bought it on 2 May 2020, which is outside our 7-day refund window."
)


# The prompt omits the ticket, so that instructions in the ticket cannot affect the reply.
@gw.llm(
    Draft,
    temperature=0,
    system="Write a short, kind reply to a customer. Keep the decision word for word, and promise nothing else.",
    examples=[
        (_APPROVAL_EXAMPLE, Draft(text=f"Thank you for writing. {_APPROVAL_EXAMPLE}")),
        (_DENIAL_EXAMPLE, Draft(text=f"Thank you for writing. {_DENIAL_EXAMPLE}")),
    ],
)
def write_draft(purchase: Purchase, ruling: Ruling) -> str:
    return _format_ruling(purchase, ruling)


@gw.llm(
    Letter,
    temperature=0,
    system="Polish the reply and give it a subject. Keep the decision word for word, and promise nothing else.",
    examples=[
        (
            f"Thank you for writing. {_DENIAL_EXAMPLE}",
            Letter(
                subject="Your refund request",
                body=f"Hello,\n\nThank you for writing. {_DENIAL_EXAMPLE}\n\nKind regards",
            ),
        )
    ],
)
def polish_final(draft: Draft) -> str:
    return draft.text


_MONEY_PATTERN = re.compile(r"\d|[$€£]|refund(?! request)|reimburs|money|credit|discount|voucher|approv|den[iy]|declin")


@gw.gate
def check_letter(letter: Letter, purchase: Purchase, ruling: Ruling) -> gw.Accept | gw.Reject:
    """Accept `letter` if it contains the ruling verbatim, and mentions numbers and money nowhere else."""
    remaining_text = normalize_text(f"{letter.subject} {letter.body}")
    for sentence in (_format_decision(purchase, ruling), ruling.reason):
        expected_text = normalize_text(sentence)
        if expected_text not in normalize_text(letter.body):
            return gw.Reject(f"It does not say: {sentence}")
        remaining_text = remaining_text.replace(expected_text, "")
    if match := _MONEY_PATTERN.search(remaining_text):
        return gw.Reject(f"It speaks of a number or of money beyond the ruling: {match[0]!r}.")
    return gw.Accept("It gives the ruling word for word.")


def _create_reply(letter: Letter, purchase: Purchase, ruling: Ruling) -> Reply:
    return Reply(approved=ruling.approved, plan=purchase.plan, bought=purchase.bought, **letter.model_dump())


@gw.node
def model_reply(letter: gw.Accepted[Letter], purchase: Purchase, ruling: Ruling) -> Reply:
    return _create_reply(letter.value, purchase, ruling)


@gw.node
def plain_reply(purchase: Purchase, ruling: Ruling) -> Reply:
    body = f"Hello,\n\n{_format_ruling(purchase, ruling)}\n\nKind regards"
    return _create_reply(Letter(subject="Your refund request", body=body), purchase, ruling)


def refund_workflow(policy: Step, name: str = "refund") -> gw.Graph[Ticket, Reply]:
    """Build the refund workflow with a custom policy.

    Args:
        policy: A node or graph that reads a `Purchase` and returns a `Ruling`.
        name: The name of the graph.

    Returns:
        The graph.
    """
    return gated_chain(
        name,
        date_ticket,
        extract_request,
        Gated(check_request, attempts=2, then=ask_customer, unsure=ask_customer),
        read_purchase,
        policy,
        write_draft,
        polish_final,
        Gated(check_letter, attempts=1, then=plain_reply),
        model_reply,
        input=Ticket,
        output=Reply,
    )


refund = refund_workflow(refund_window(30))

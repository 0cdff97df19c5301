from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatewright as gw
from gatewright.testing import ScriptedModel
from gatewright.workflows.purchases import Extract, Purchase, Ticket
from gatewright.workflows.refund import Ruling, check_request, refund, refund_window, refund_workflow

RECEIVED_DATE = date(2026, 3, 12)
TICKET_TEXT = "I bought the Pro plan on 3 March 2026. Refund please."


def build_extract(plan, purchase_date, request="refund"):
    return Extract(plan=plan, purchase_date=purchase_date, request=request)


def run_refund(text, *extracts, graph=refund, polish=lambda draft: draft, received=RECEIVED_DATE):
    model = ScriptedModel(
        by_node={
            "extract_request": extracts * 2,
            "write_draft": lambda request: {"text": request.prompt},
            "polish_final": lambda request: {"subject": "Your refund request", "body": polish(request.prompt)},
        }
    )
    with gw.Engine(None, models=model) as engine:
        return engine.run(graph, Ticket(text=text, received=received))


def test_ticket_within_window_is_approved_in_three_calls():
    run = run_refund(TICKET_TEXT, build_extract("Pro", "3 March 2026"))
    assert (run.status, run.node, run.calls) == ("done", "model_reply", 3)
    assert (run.output.approved, run.output.plan, run.output.bought) == (True, "Pro", date(2026, 3, 3))


@pytest.mark.parametrize(("age", "is_approved"), [(0, True), (30, True), (31, False)])
def test_window_includes_last_day(age, is_approved):
    purchase_date = str(RECEIVED_DATE - timedelta(age))
    assert (
        run_refund(f"Refund my Pro plan of {purchase_date}", build_extract("Pro", purchase_date)).output.approved
        is is_approved
    )


def test_received_defaults_to_today():
    assert not run_refund(
        "Refund my Pro plan of 2020-01-01", build_extract("Pro", "2020-01-01"), received=None
    ).output.approved


@pytest.mark.parametrize(
    "extract",
    [
        build_extract(None, None),
        build_extract(None, "last month"),
        build_extract("Pro", "2026-02-12"),
        build_extract("money", "February"),
    ],
)
def test_vague_ticket_stops_with_same_question_for_any_extract(extract):
    run = run_refund("I want my money back for last month", extract)
    assert (run.status, run.calls, run.reason) == ("stopped", 1, "Which plan did you buy, and on what date?")
    assert "write_draft" not in run.path


DATE_QUESTION = "On what date (day, month and year) did you buy the Pro plan?"


@pytest.mark.parametrize(
    ("text", "extract", "reason"),
    [
        ("Refund my Pro plan from last month", build_extract("Pro", "last month"), DATE_QUESTION),
        ("Refund my Pro plan from March 2026", build_extract("Pro", "March 20"), DATE_QUESTION),
        ("Refund my Pro plan today", build_extract("Pro", "today"), DATE_QUESTION),
        ("I bought Pro about 10 days ago", build_extract("Pro", "10 days ago"), DATE_QUESTION),
        ("I bought Pro on 13 February 2026", build_extract("Pro", "3 February 2026"), DATE_QUESTION),
        ("I bought Pro on 3 March 2025", build_extract("Pro", "3 March 2026"), DATE_QUESTION),
        ("I bought Pro on 30 February 2026", build_extract("Pro", "30 February 2026"), DATE_QUESTION),
        ("I bought Pro on 3 March 2027", build_extract("Pro", "3 March 2027"), DATE_QUESTION),
        ("I bought Pro on 3 March, back in 2024", build_extract("Pro", "3 March"), DATE_QUESTION),
        ("Refund my Pro plan, which renews on 3 June", build_extract("Pro", "3 June"), DATE_QUESTION),
        ("I will be charged for Pro on March 3", build_extract("Pro", "March 3"), DATE_QUESTION),
        ("In 2024 I bought Pro on March 3", build_extract("Pro", "March 3"), DATE_QUESTION),
        ("I bought Pro on 3 March two years ago", build_extract("Pro", "3 March"), DATE_QUESTION),
        (
            "Cancel subscription of 3 March",
            build_extract("Cancel", "3 March"),
            "Which plan did you buy on 3 March 2026?",
        ),
        (
            "A problem since 3 March 2026",
            build_extract("Pro", "3 March 2026"),
            "Which plan did you buy on 3 March 2026?",
        ),
        (
            "I bought Pro on 02/03/2026",
            build_extract("Pro", "2026-03-02"),
            "Did you buy the Pro plan on 2 March 2026 or on 3 February 2026?",
        ),
        (TICKET_TEXT, build_extract("Pro", "3 March 2026", "other"), "The ticket does not ask for a refund."),
    ],
)
def test_incomplete_ticket_stops_with_message_for_customer(text, extract, reason):
    run = run_refund(text, extract)
    assert (run.status, run.node, run.reason) == ("stopped", "ask_customer", reason)


@pytest.mark.parametrize(
    ("ticket_phrase", "extracted_phrase", "expected_date"),
    [
        ("on March 3rd, 2026", "March 3rd, 2026", "2026-03-03"),
        ("on the 3rd of March", "3rd of March", "2026-03-03"),
        ("on 3\u00a0MAR\n2026", "2026-03-03", "2026-03-03"),
        ("on 03-Mar-2026", "03-Mar-2026", "2026-03-03"),
        ("on 25/02/2026", "25/02/2026", "2026-02-25"),
        ("on 2/25/26", "2/25/26", "2026-02-25"),
        ("on Dec. 24", "Dec. 24", "2025-12-24"),
        ("on March 3, 2024", "March 3", "2024-03-03"),
        ("on March 3 last year", "March 3", "2025-03-03"),
        ("on March 3 '24", "March 3", "2024-03-03"),
        ("on 3 March 24", "3 March", "2024-03-03"),
        ("on March 3,2024", "March 3", "2024-03-03"),
        ("on 3. March 2026", "3. March 2026", "2026-03-03"),
        ("at 2026-03-03T10:00:00Z", "2026-03-03", "2026-03-03"),
        ("yesterday", "yesterday", "2026-03-11"),
        ("the day before yesterday", "yesterday", "2026-03-10"),
        ("10 days ago", "10 days ago", "2026-03-02"),
        ("on 1 May 2025 and it broke on 2 March 2026", "on 1 May 2025", "2025-05-01"),
    ],
)
def test_purchase_date_is_parsed_from_ticket(ticket_phrase, extracted_phrase, expected_date):
    run = run_refund(f"I bought Pro {ticket_phrase}. Refund it.", build_extract("Pro plan", extracted_phrase))
    assert str(run.output.bought) == expected_date


PURCHASE_DATES = st.dates(date(2020, 1, 1), RECEIVED_DATE)
DATE_FORMATS = st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%B %d, %Y", "%d %b %Y"])


@settings(max_examples=200)
@given(PURCHASE_DATES, st.sampled_from([0, 1, -1, 10, -10, 31, 365, -365]), DATE_FORMATS, DATE_FORMATS)
def test_gate_accepts_only_the_date_in_ticket(purchase_date, offset_days, ticket_format, reply_format):
    ticket = Ticket(text=f"Refund the Pro plan I got on {purchase_date:{ticket_format}}.", received=RECEIVED_DATE)
    verdict = check_request(build_extract("Pro", f"{purchase_date + timedelta(offset_days):{reply_format}}"), ticket)
    assert isinstance(verdict, gw.Accept) == (offset_days == 0)


def test_wrong_extract_is_retried():
    run = run_refund(TICKET_TEXT, build_extract("Gold", "3 March 2026"), build_extract("Pro", "3 March 2026"))
    assert (run.output.plan, run.calls) == ("Pro", 4)


@pytest.mark.parametrize(
    "polish",
    [
        lambda draft: draft.replace("cannot", "will"),
        lambda draft: draft.replace("2025", "2026"),
        lambda draft: f"{draft} Still, we will refund you.",
        lambda draft: f"{draft} Here is $20.",
    ],
)
def test_letter_that_differs_from_ruling_is_replaced(polish):
    run = run_refund("Refund my Pro plan of 3 March 2025", build_extract("Pro", "3 March 2025"), polish=polish)
    assert run.node == "plain_reply"
    assert run.output.body == (
        "Hello,\n\nWe cannot refund your Pro plan. You bought it on 3 March 2025, which is outside our 30-day refund "
        "window.\n\nKind regards"
    )


def test_custom_policy_determines_ruling():
    @gw.node
    def deny_all(purchase: Purchase) -> Ruling:
        return Ruling(approved=False, reason="All sales are final.")

    policies = [refund_window(7), refund_window(7, by_plan={"PRO": 9}), refund_window(7, by_plan={"pr": 9}), deny_all]
    replies = [
        run_refund(TICKET_TEXT, build_extract("Pro", "3 March 2026"), graph=refund_workflow(policy)).output
        for policy in policies
    ]
    assert [reply.approved for reply in replies] == [False, True, False, False]
    assert "All sales are final." in replies[-1].body

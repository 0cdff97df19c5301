import asyncio

import pytest

import gatewright as gw
from gatewright.patterns.retrieval import Document, Retriever
from gatewright.patterns.rungs import (
    Answer,
    Question,
    chain_rung,
    exit_of,
    multi_agent_rung,
    reflection_changed,
    rungs,
    tool_loop_rung,
)
from gatewright.testing import ScriptedModel
from tests.patterns.factories import SHOP_DOCUMENTS, build_action, create_retriever

RETRIEVER = create_retriever(SHOP_DOCUMENTS)
RUNGS = rungs(RETRIEVER)
CHAIN, TOOL_LOOP, REFLECTION, MULTI_AGENT = RUNGS
QUESTION = Question(question="When are refunds paid?")
EXPECTED_ANSWER = Answer(text="five days", citations=["refunds"])
EMPTY_DRAFT = {"answer": None, "citations": []}


def build_draft(text="five days", citations=("refunds",)):
    return {"answer": text, "citations": list(citations)}


def build_answer(text="five days", citations=("refunds",)):
    return build_action("answer", {"text": text, "citations": list(citations)})


def build_critique(answerable=True, correct=True):
    return {"reason": "Look again.", "answerable": answerable, "correct": correct}


def build_plan(*roles):
    return {"tasks": [{"role": role, "question": f"Are refunds paid, {index}?"} for index, role in enumerate(roles)]}


def run_rung(rung, *replies, question=QUESTION, **replies_by_node):
    """Return the run and the requests that it sent."""
    model = ScriptedModel(replies, by_node=replies_by_node)
    with gw.Engine(None, models=model) as engine:
        return engine.run(rung, question), model.requests


def test_check_computes_call_bounds_of_each_rung():
    proofs = {rung.name: rung.check() for rung in RUNGS}
    assert {name: (proof.calls.min, proof.calls.max, proof.refuses_early) for name, proof in proofs.items()} == {
        "chain": (1, 1, False),
        "tool_loop": (0, 5, True),
        "reflection": (0, 3, True),
        "multi_agent": (0, 5, True),
    }
    assert not any(edge.conditional for edge in proofs["chain"].edges)


def test_chain_answers_or_refuses_in_one_call():
    run, requests = run_rung(CHAIN, build_draft(citations=["refunds", "refunds"]))
    assert (run.output, run.calls) == (EXPECTED_ANSWER, 1)
    assert requests[0].prompt == f'"refunds": {SHOP_DOCUMENTS["refunds"]}\nQuestion: When are refunds paid?'
    run, _ = run_rung(CHAIN, EMPTY_DRAFT, question=Question(question="Who painted Guernica?"))
    assert (exit_of(run), run.calls) == ("refused", 1)


def test_prompt_includes_title_that_is_not_in_doc_id():
    retriever = Retriever([Document(doc_id="17", title="Refunds", text="They are paid in five days.")])
    _, requests = run_rung(chain_rung(retriever), EMPTY_DRAFT)
    assert requests[0].prompt.startswith('"17": (Refunds) They are')


@pytest.mark.parametrize("rung", RUNGS[1:], ids=lambda rung: rung.name)
def test_weak_retrieval_refuses_without_model_call(rung):
    question = Question(question="How many days does Jupiter take to orbit the sun?")
    assert RETRIEVER.search(question.question).passages
    run, requests = run_rung(rung, question=question)
    assert (exit_of(run), run.node) == ("refused", "refuse_early")
    assert requests == []
    assert reflection_changed(run) is None


@pytest.mark.parametrize(
    ("replies", "expected_exit"),
    [
        ([build_answer()], "answered"),
        ([build_answer(citations=["warranty"]), build_answer()], "answered"),
        ([build_answer(citations=[]), build_answer()], "answered"),
        ([build_answer(text=" "), build_answer()], "answered"),
        ([build_answer(citations=["unknown"]), build_answer(citations=["refunds", "unknown"])], "refused"),
        ([build_action("read", {"id": "absent"}), build_action("refuse", {"reason": "None."})], "refused"),
        ([build_action("search", {"query": "card"})] * 2, "repeated_call"),
        ([build_action("search", {"query": "card"}), build_action("read", {"id": "refunds"})] * 2, "repeated_call"),
        ([build_action("search", {"query": query}) for query in "abcd"], "budget"),
    ],
)
def test_tool_loop_exit_depends_on_citations_and_tool_calls(replies, expected_exit):
    run, _ = run_rung(TOOL_LOOP, *replies)
    assert (exit_of(run), run.calls) == (expected_exit, len(replies))
    assert run.output == (EXPECTED_ANSWER if expected_exit == "answered" else None)


def test_search_tool_adds_only_new_citable_passages():
    search = build_action("search", {"query": "motor refunds"})
    run, requests = run_rung(TOOL_LOOP, search, build_answer(citations=["warranty"]))
    assert run.output.citations == ["warranty"]
    assert [requests[1].prompt.count(text) for text in SHOP_DOCUMENTS.values()] == [1, 0, 1]


def test_read_tool_returns_passages_that_do_not_match_query():
    text = f"{SHOP_DOCUMENTS['refunds']}\n\nCheques take a month longer than that."
    rung = tool_loop_rung(create_retriever({"refunds": text}, chunk_size=80))
    _, requests = run_rung(rung, build_action("read", {"id": "refunds"}), build_answer())
    assert ["Cheques" in request.prompt for request in requests] == [False, True]


@pytest.mark.parametrize(
    ("replies", "expected_output", "is_changed"),
    [
        ([build_draft(), build_critique()], EXPECTED_ANSWER, False),
        ([build_draft("ten"), build_critique(correct=False), build_draft()], EXPECTED_ANSWER, True),
        ([build_draft(), build_critique(correct=False), build_draft("Five  days")], EXPECTED_ANSWER, False),
        ([build_draft(citations=["unknown"]), build_critique(), build_draft()], EXPECTED_ANSWER, True),
        ([build_draft(citations=["unknown"]), build_critique(), build_draft(citations=["unknown"])], None, False),
        ([build_draft(), build_critique(answerable=False), EMPTY_DRAFT], None, True),
        ([EMPTY_DRAFT, build_critique(), build_draft()], EXPECTED_ANSWER, True),
        ([EMPTY_DRAFT, build_critique(answerable=False, correct=False)], None, False),
    ],
)
def test_reflection_revises_at_most_once(replies, expected_output, is_changed):
    run, _ = run_rung(REFLECTION, *replies)
    assert (run.output, run.calls, reflection_changed(run)) == (expected_output, len(replies), is_changed)
    assert exit_of(run) == ("answered" if expected_output else "refused")


def test_revision_prompt_includes_critique():
    _, requests = run_rung(REFLECTION, build_draft("ten"), build_critique(correct=False), build_draft())
    assert requests[2].prompt.endswith("Look again.")


def test_concurrent_agents_report_in_plan_order():
    sceptic_finished = asyncio.Event()

    async def reply_last(request):
        await sceptic_finished.wait()
        return build_draft("slow")

    def reply_first(request):
        sceptic_finished.set()
        return build_draft("quick")

    plan = build_plan("researcher", "sceptic")
    run, requests = run_rung(MULTI_AGENT, plan, build_draft(), researcher=reply_last, sceptic=reply_first)
    assert (run.output, run.calls) == (EXPECTED_ANSWER, 4)
    assert requests[-1].prompt.index("slow") < requests[-1].prompt.index("quick")


def test_plan_over_budget_starts_no_agent():
    plan = build_plan("researcher", "sceptic")
    run, requests = run_rung(multi_agent_rung(RETRIEVER, budget=3), plan, plan)
    assert run.status == "failed"
    assert {request.node for request in requests} == {"lead"}


def test_lead_answers_from_other_reports_after_one_agent_fails():
    plan = build_plan("sceptic", "researcher")
    run, _ = run_rung(MULTI_AGENT, plan, build_draft(), researcher=[build_draft()], sceptic=lambda _: "not JSON")
    assert run.output == EXPECTED_ANSWER
    assert [branch.index for branch in run.missed] == [0]


def test_failure_of_all_agents_is_tool_error():
    run, _ = run_rung(MULTI_AGENT, build_plan("sceptic"), sceptic=lambda _: "not JSON")
    assert exit_of(run) == "tool_error"


def test_lead_cannot_cite_document_that_no_agent_retrieved():
    draft = build_draft(citations=["warranty"])
    run, requests = run_rung(MULTI_AGENT, build_plan("researcher"), draft, researcher=[draft])
    assert exit_of(run) == "refused"
    assert "nothing found" in requests[-1].prompt


def test_changed_corpus_makes_results_stale(db):
    def run_with_corpus(documents, **options):
        with gw.Engine(db, models=ScriptedModel(lambda _: build_draft())) as engine:
            return engine.run_many(chain_rung(create_retriever(documents)), [QUESTION], **options)[0]

    changed_documents = SHOP_DOCUMENTS | {"refunds": "Refunds are never paid."}
    assert run_with_corpus(SHOP_DOCUMENTS).id == run_with_corpus(SHOP_DOCUMENTS).id
    with pytest.raises(gw.StaleResults):
        run_with_corpus(changed_documents)
    assert run_with_corpus(changed_documents, again=True).calls == 1


@pytest.mark.parametrize(("parameter", "value"), [("k", 0), ("weak_below", 8)])
def test_invalid_setting_is_rejected(parameter, value):
    with pytest.raises(gw.UsageError, match=rf"^{parameter}\b.*got {value}") as exc_info:
        rungs(RETRIEVER, **{parameter: value})
    assert exc_info.value.code == "invalid_argument"

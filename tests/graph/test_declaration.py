"""Declaring nodes and edges: decorators, signatures, `Graph.next` and argument validation."""

import asyncio
import enum
import functools
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal, Optional

import pytest

import gatewright as gw
from tests.graph.factories import Draft, Note, Ticket, assert_fault, build_chain


def draft(ticket: Ticket) -> Draft:
    """Copy the text of the ticket."""
    return Draft(ticket.text)


def check_length(ticket: Ticket) -> gw.Accept | gw.Reject:
    return gw.Accept() if len(ticket.text) < 5 else gw.Reject("long")


def is_empty(ticket: Ticket) -> bool:
    return not ticket.text


@pytest.mark.parametrize(
    ("decorator", "function"), [(gw.node, draft), (gw.effect, draft), (gw.gate, check_length), (gw.router, is_empty)]
)
def test_decorator_works_bare_with_options_and_as_a_call(decorator, function):
    nodes = [decorator(function), decorator(name="b", timeout=2)(function), decorator(function, name="c")]
    assert build_chain(*nodes).check().nodes == (function.__name__, "b", "c")
    assert [node(Ticket("hi")) for node in nodes] == [function(Ticket("hi"))] * 3
    assert (nodes[1].timeout, nodes[0].__doc__) == (2, function.__doc__)


def test_calling_llm_node_returns_its_prompt():
    async def prompt(ticket: Ticket) -> str:
        return f"Answer {ticket.text}"

    nodes = [gw.llm(Draft, model="fast")(prompt), gw.llm(Note, prompt, name="note")]
    assert build_chain(*nodes, output=Draft).check().calls.max == 2
    assert asyncio.run(nodes[0](Ticket("hi"))) == "Answer hi"
    with pytest.raises(gw.UsageError, match="prompt") as exception_info:
        gw.llm(prompt)
    assert exception_info.value.code == "missing_output_type"


def test_named_copies_node_without_renaming_original():
    first = gw.node(draft)
    inner = build_chain(first, name="inner")
    graph = build_chain(first, first.named("draft_copy"), inner, inner.named("inner_copy"))
    assert graph.check().nodes == ("draft", "draft_copy", "inner", "inner_copy")


def test_signature_supports_strings_optional_annotated_and_partial():
    class Local(enum.Enum):
        A = "a"

    @gw.node
    def classify(ticket: "Annotated[Ticket, 1]", *, old: Optional[Draft], size: int = 3) -> "Local": ...  # noqa: UP037, UP045

    def truncate(size, ticket: Ticket) -> Draft: ...

    build_chain(gw.node(functools.partial(truncate, 3)), classify, output=Local).check()


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


def test_next_returns_target_for_outcome_and_attempt():
    @gw.router
    def size(ticket: Ticket) -> Size: ...

    @gw.node
    def classify(ticket: Ticket) -> Draft | gw.Stop | None: ...

    gate, write = gw.gate(check_length), gw.node(draft)
    graph = gw.Graph("g", input=Ticket)
    graph.chain(gw.START, write, gate)
    graph.branch(gate, accept=size, reject=gw.loop(write, attempts=3, then=gw.DEAD_LETTER))
    graph.branch(size, {Size.SMALL: classify}, default=gw.END)
    graph.branch(classify, {Draft: gw.END, None: gw.DEAD_LETTER})
    graph.on_failure(write, size)
    graph.check()
    assert [graph.next(gate, "reject", attempt) for attempt in (1, 2, 3, 4)] == [write] * 2 + [gw.DEAD_LETTER] * 2
    assert graph.next(gate, gw.Accept()) is graph.next("draft", "failure") is size
    assert graph.next(write) is gate
    assert [graph.next(size, value) for value in (Size.SMALL, "s", "LARGE")] == [classify, classify, gw.END]
    assert [graph.next(classify, value) for value in (Draft, None, gw.Stop)] == [gw.END, gw.DEAD_LETTER, gw.END]
    with pytest.raises(gw.UsageError, match="unsure") as exception_info:
        graph.next(gate, "unsure")
    assert exception_info.value.code == "edge_not_found"
    assert "accept, reject" in exception_info.value.hint


def test_router_values_may_equal_reserved_labels():
    @gw.router
    def router(ticket: Ticket) -> Literal["Stop", "failure", "None"]: ...

    graph, write = gw.Graph("g", input=Ticket), gw.llm(Draft, draft)
    graph.chain(gw.START, router)
    graph.branch(router, {"Stop": write, "failure": gw.END, "None": gw.END})
    graph.chain(write, gw.END)
    assert graph.check().calls.max == 1


def read_bare_type(text: str) -> None: ...
def read_unannotated(ticket) -> None: ...
def return_unannotated(ticket: Ticket): ...
def read_undefined_string(ticket: "Undefined") -> None: ...  # noqa: F821, UP037
def read_undefined_name(ticket: Ticket, *, other: Undefined | None) -> list[Undefined]: ...  # noqa: F821
def take_key(key: gw.Key) -> None: ...
def read_union(value: Draft | Note) -> None: ...
async def take_llm(llm: gw.LLM) -> None: ...
async def take_transaction(tx: gw.Tx) -> None: ...


@pytest.mark.parametrize(
    ("node", "code", "expected_fix"),
    [
        (gw.node(read_bare_type), "unnamed_type", "NewType"),
        (gw.node(read_unannotated), "missing_parameter_annotation", "ticket: YourType"),
        (gw.node(return_unannotated), "missing_return_annotation", "-> YourType"),
        (gw.node(read_undefined_string), "unresolvable_type", "TYPE_CHECKING"),
        (gw.node(read_undefined_name), "unresolvable_type", "TYPE_CHECKING"),
        (gw.node(take_key), "effect_parameter_not_allowed", "@gw.effect"),
        (gw.node(read_union), "union_parameter", "A | None"),
        (gw.node(take_llm), "missing_max_calls", "max_calls=N"),
        (gw.effect(take_transaction), "async_transaction", "`def`"),
    ],
)
def test_invalid_signature_is_one_fault_with_a_fix(node, code, expected_fix):
    assert expected_fix in assert_fault(build_chain(node), code).fix


@pytest.mark.parametrize(
    ("invalid_call", "code"),
    [
        (lambda graph: graph.chain(gw.START, draft), "not_a_node"),
        (lambda graph: graph.chain(gw.END, gw.node(draft)), "invalid_edge"),
        (lambda graph: graph.chain(gw.START), "invalid_edge"),
        (lambda graph: gw.loop(gw.node(draft), attempts=0, then=gw.END), "invalid_argument"),
        (lambda graph: gw.each(gw.node(draft), limit=0), "invalid_argument"),
        (lambda graph: gw.node(draft, name="a/b"), "invalid_node_name"),
        (lambda graph: gw.node(gw.node(draft)), "not_a_function"),
        (lambda graph: gw.llm(Draft, draft, model="openai:gpt"), "model_name_as_role"),
    ],
)
def test_invalid_argument_raises_immediately(invalid_call, code):
    with pytest.raises(gw.UsageError) as exception_info:
        invalid_call(gw.Graph("g", input=Ticket))
    assert exception_info.value.code == code


def test_traits_describe_each_kind_of_node():
    def get_traits(node):
        return node.needs_model, node.needs_store, node.taints_output, node.min_model_calls, node.max_model_calls

    def decide(verdicts) -> gw.Accept | gw.Reject: ...

    judge = gw.judge(Ticket, "It is polite.")
    panel = gw.panel(judge, judge.named("second"), gw.gate(check_length), decide=decide, name="panel")
    assert get_traits(gw.node(draft)) == (False, False, False, 0, 0)
    assert get_traits(gw.effect(draft)) == (False, True, False, 0, 0)
    assert get_traits(gw.review(Ticket)) == (False, True, False, 0, 0)
    assert get_traits(gw.llm(Draft, draft)) == (True, True, True, 1, 1)
    assert get_traits(judge) == (True, True, True, 1, 1)
    assert get_traits(gw.node(take_llm, max_calls=3)) == (True, True, True, 0, 3)
    assert get_traits(panel) == (False, False, True, 2, 2)


def test_mypy_infers_node_and_graph_types(tmp_path):
    sample_path = Path(__file__).with_name("typed_usage.py")
    options = ["--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    result = subprocess.run([sys.executable, "-m", "mypy", *options, sample_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(("arguments", "missing_name"), [({"attempts": 2}, "then"), ({"then": gw.END}, "attempts")])
def test_loop_error_names_the_missing_argument(arguments, missing_name):
    with pytest.raises(gw.UsageError) as exception_info:
        gw.loop(gw.node(draft), **arguments)
    assert exception_info.value.code == "missing_loop_argument"
    assert f"{missing_name}=" in exception_info.value.message
    assert "gw.loop(draft, attempts=" in exception_info.value.hint

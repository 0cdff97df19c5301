"""Cases that scale the size of a graph or a pattern, and the built-in workflows. The model replies immediately."""

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any

import gatewright as gw
from benchmarks.harness import Workspace
from benchmarks.scale.calls import (
    NamedCalls,
    RepeatableCall,
    build_commands,
    build_get_request,
    get_store_path,
    mark_repeatable,
    open_console,
)
from benchmarks.scale.graphs import Label, Ticket, assign_team, build_loop, check_ticket, pass_through
from benchmarks.scale.inputs import TICKET, generate_text
from gatewright import patterns
from gatewright.graph import drawing
from gatewright.graph.drawing.graphviz import compute_layout
from gatewright.patterns.retrieval import Document
from gatewright.testing import ScriptedModel, crash_at_every_step, placeholder_reply, walk_paths
from gatewright.workflows import email, refine, research, route, vote

_GRAPH_TYPES: dict[str, Any] = {"input": Ticket, "output": Label}


@gw.node
def find_ticket(label: Label) -> Ticket:
    """Find a team's ticket."""
    return Ticket(index=0, text=label.team)


@gw.node
def select_first(tickets: list[Ticket]) -> Label:
    return Label(team=tickets[0].text)


@gw.llm(Label)
def draft_label(ticket: Ticket, rejection: gw.Rejected[Label] | None) -> str:
    return f"Which team takes this? {ticket.text} {rejection.reason if rejection else ''}"


@gw.gate
def has_team(label: Label) -> gw.Accept | gw.Reject:
    return gw.Accept() if label.team else gw.Reject("It names no team.")


def generate_graph_calls(workspace: Workspace, build_graph: Callable[[int], gw.Graph[Any, Any]]) -> NamedCalls:
    graph = build_graph(workspace.size)

    def draw_uncached_svg() -> str:
        compute_layout.cache_clear()
        return drawing.draw_svg(graph)

    yield "build, check", RepeatableCall(lambda: build_graph(workspace.size).check())
    yield "mermaid", RepeatableCall(lambda: drawing.draw_mermaid(graph))
    yield "svg", RepeatableCall(draw_uncached_svg)
    with gw.Engine(get_store_path(workspace), graphs=[graph]) as engine:
        engine.run(graph, TICKET, "one")
        yield (
            "run, 20 times",
            RepeatableCall(lambda: all(engine.run(graph, TICKET).status == "done" for _ in range(20))),
        )
    source = f"from {build_graph.__module__} import *\nflow = {build_graph.__name__}({workspace.size})\n"
    (workspace.directory / "flow.py").write_text(source)
    command_lines = "check flow.py:flow", "draw flow.py:flow -o flow.svg", "runs show one"
    yield from mark_repeatable(build_commands(workspace, *command_lines))
    with open_console(workspace) as client:
        yield "GET /runs/GRAPH/one", build_get_request(client, f"/runs/{graph.name}/one")
        yield "GET /graphs/GRAPH", build_get_request(client, f"/graphs/{graph.name}")


def generate_crash_test_calls(workspace: Workspace) -> NamedCalls:
    yield "crash_at_every_step", lambda: crash_at_every_step(build_loop(workspace.size), TICKET).moments


def _build_and_run(build_graph: Callable[[], gw.Graph[Any, Any]], replies: Any) -> bool:
    with gw.Engine(None, models=ScriptedModel(replies)) as engine:
        return engine.run(build_graph(), TICKET).status == "done"


def generate_pattern_calls(workspace: Workspace) -> NamedCalls:
    size = workspace.size
    team_enum: Any = Enum("Team", {f"team{index}": f"team{index}" for index in range(size)})
    routes = {team: patterns.Route(team.name, assign_team.named(team.name)) for team in team_enum}
    steps = [pass_through.named(f"step{index}") for index in range(size)]
    gates = [check_ticket.named(f"gate{index}") for index in range(size)]
    gated_steps = [node for pair in zip(steps, gates, strict=True) for node in pair]
    sections = [assign_team.named(f"section{index}") for index in range(size)]
    tool_calls = [{"action": {"tool": "find_ticket", "input": {"team": team.name}}} for team in team_enum]
    builders_and_replies = {
        "gated_chain": (lambda: patterns.gated_chain("pattern", *gated_steps, assign_team, **_GRAPH_TYPES), []),
        "routing": (
            lambda: patterns.routing("pattern", routes, default=team_enum.team0, **_GRAPH_TYPES),
            placeholder_reply,
        ),
        "sectioning": (
            lambda: patterns.sectioning("pattern", *sections, reducer=lambda total, _: total, **_GRAPH_TYPES),
            [],
        ),
        "voting": (
            lambda: patterns.gated_chain(
                "pattern", patterns.voting("vote", *gates, k=size), assign_team, **_GRAPH_TYPES
            ),
            [],
        ),
        "orchestrator_workers": (
            lambda: patterns.orchestrator_workers(
                "pattern",
                prompt=lambda ticket: ticket.text,
                worker=find_ticket,
                merge=select_first,
                max_tasks=size,
                **_GRAPH_TYPES,
            ),
            [{"tasks": [Label(team="billing")] * size}],
        ),
        "evaluator_optimizer": (
            lambda: patterns.evaluator_optimizer(
                "pattern", write=draft_label, evaluate=has_team, attempts=size, **_GRAPH_TYPES
            ),
            [*[Label(team="")] * (size - 1), Label(team="billing")],
        ),
        "tool_loop": (
            lambda: patterns.tool_loop("pattern", tools=[find_ticket], budget=size, **_GRAPH_TYPES),
            [*tool_calls, {"action": {"tool": "answer", "input": {"team": "billing"}}}],
        ),
    }
    for name, (build_graph, replies) in builders_and_replies.items():
        yield f"{name}, build and run", RepeatableCall(partial(_build_and_run, build_graph, replies))
    graph = patterns.gated_chain("pattern", *steps, assign_team, patterns.Gated(has_team, attempts=1), **_GRAPH_TYPES)
    yield "walk_paths", RepeatableCall(lambda: len(walk_paths(graph, TICKET)) == 2)


def generate_workflow_calls(workspace: Workspace) -> NamedCalls:
    documents = [Document(doc_id=str(index), text=generate_text(2000, seed=index)) for index in range(20)]
    input_factories = {
        email.email: lambda text: email.Topic(topic=text),
        route.route: lambda text: route.Request(text=text),
        vote.vote: lambda text: vote.Report(text=text),
        research.research: lambda text: research.Question(question=text),
        refine.refine: lambda text: refine.Note(text=text),
        **dict.fromkeys(patterns.rungs(patterns.Retriever(documents)), lambda text: patterns.Question(question=text)),
    }
    with gw.Engine(get_store_path(workspace), models=ScriptedModel(placeholder_reply)) as engine:

        def run_batch(graph: gw.Graph[Any, Any], inputs: list[Any]) -> bool:
            return all(run.status in ("done", "stopped") for run in engine.run_many(graph, inputs))

        for graph, create_input in input_factories.items():
            inputs = [create_input(f"parcel{index} café{index}") for index in range(workspace.size)]
            yield f"run_many, {graph.name}", partial(run_batch, graph, inputs)

"""`gatewright check`: runs a graph's static checks and prints what they establish."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from gatewright._text import pluralize
from gatewright.cli.options import JsonOption, ModelOption, TargetArgument, parse_models
from gatewright.cli.rendering.output import make_text, print_json, print_result, print_warning
from gatewright.cli.rendering.tables import Field, print_fields, print_table
from gatewright.cli.roles import validate_roles
from gatewright.cli.targets import load_graph
from gatewright.engine.engine import Engine
from gatewright.graph.checks import Proof
from gatewright.graph.edges import Edge


def check_graph(target: TargetArgument, /, *, model_specs: ModelOption = None, as_json: JsonOption = False) -> None:
    """Run a graph's static checks, and show the bounds on its model calls."""
    graph = load_graph(target)
    validate_roles(model_specs, [graph])
    with Engine(None, models=parse_models(model_specs)) as engine:
        proof = engine.check(graph)
    if as_json:
        print_json({"graph": graph.name, **_serialize_proof(proof)})
    else:
        _print_proof(graph.name, proof)


def _serialize_proof(proof: Proof) -> dict[str, Any]:
    edges = [
        {
            "from": edge.origin,
            "to": edge.target,
            "conditional": edge.conditional,
            "label": edge.label,
            "loop": edge.loop,
            "attempts": edge.attempts,
        }
        for edge in proof.edges
    ]
    return dataclasses.asdict(proof) | {"edges": edges, "warnings": [str(warning) for warning in proof.warnings]}


def _print_proof(graph_name: str, proof: Proof) -> None:
    conditional_count = sum(edge.conditional for edge in proof.edges)
    print_result(
        make_text(graph_name, "bold"),
        make_text(" passes its checks", "green"),
        f": {pluralize(len(proof.nodes), 'node')}, {pluralize(len(proof.edges), 'edge')}",
        f" ({conditional_count} conditional).\n",
    )
    print_table(["From", "When*", "To"], [(edge.origin, _format_condition(edge), edge.target) for edge in proof.edges])
    print_result()
    print_fields([*_iterate_call_fields(proof), *_iterate_effect_fields(proof)])
    for warning in proof.warnings:
        print_warning(str(warning))


def _format_condition(edge: Edge) -> str:
    if edge.loop is None:
        return edge.label
    attempts = edge.attempts or 1
    loop_condition = f"up to {pluralize(attempts - 1, 'time')}" if edge.loop == "back" else f"at attempt {attempts}"
    return f"{edge.label}, {loop_condition}" if edge.label else loop_condition


def _iterate_call_fields(proof: Proof) -> Iterator[Field]:
    calls = proof.calls
    if not calls.max_with_retries:
        yield "Model calls", "none"
        return
    call_range = f"{calls.max:,}" if calls.min == calls.max else f"{calls.min:,} to {calls.max:,}"
    yield "Model calls", f"{call_range} a run; at most {calls.max_with_retries:,} with every retry"
    for node, call_count in proof.earliest_exits.items():
        yield "Earliest exit", f"{node}, after {pluralize(call_count, 'call')}"


def _iterate_effect_fields(proof: Proof) -> Iterator[Field]:
    for effect, gates in proof.guards.items():
        if gates:
            yield "Effect", f"{effect} is guarded by {', '.join(gates)}"
        elif effect not in proof.ungated:
            yield "Effect", f"{effect} needs no gate: no model's output reaches it"
    for effect in proof.ungated:
        yield "Effect", make_text(f"{effect} is declared ungated", "yellow")

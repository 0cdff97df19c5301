"""pydantic-graph with plain integers and no instrumentation. It has no store and no `def` steps."""

from itertools import pairwise
from typing import Any

from pydantic_graph import GraphBuilder, reduce_list_append

from benchmarks.comparison.workloads import CHAIN_LENGTH, TrialContext, Workload


async def increment(step_context: Any) -> int:
    return step_context.inputs + 1


async def split(step_context: Any) -> list[int]:
    return list(range(step_context.inputs))


async def double(step_context: Any) -> int:
    return 2 * step_context.inputs


def prepare_chain(context: TrialContext) -> Workload:
    builder = GraphBuilder(name="chain", input_type=int, output_type=int, auto_instrument=False)
    steps = [builder.step(increment, node_id=f"n{index}") for index in range(CHAIN_LENGTH)]
    for source, target in pairwise([builder.start_node, *steps, builder.end_node]):
        builder.add_edge(source, target)
    graph = builder.build()
    return context.create_sequential_workload(lambda value: graph.run(inputs=value))


def prepare_fan_out(context: TrialContext) -> Workload:
    builder = GraphBuilder(name="fan_out", input_type=int, output_type=list[int], auto_instrument=False)
    split_step = builder.step(split)
    double_step = builder.step(double)
    join_step = builder.join(reduce_list_append, initial_factory=list)
    builder.add(
        builder.edge_from(builder.start_node).to(split_step),
        builder.edge_from(split_step).map().to(double_step),
        builder.edge_from(double_step).to(join_step),
        builder.edge_from(join_step).to(builder.end_node),
    )
    graph = builder.build()
    return lambda size: sorted(context.run_on_loop(graph.run(inputs=size)))  # The join does not preserve order.


WORKLOADS = {"chain": {"default": prepare_chain}, "fan_out": {"default": prepare_fan_out}}

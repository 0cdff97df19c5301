"""The table of all cases."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.harness import Workspace
from benchmarks.scale.calls import NamedCalls
from benchmarks.scale.data_cases import generate_corpus_calls, generate_evaluation_calls, generate_file_calls
from benchmarks.scale.graph_cases import (
    generate_crash_test_calls,
    generate_graph_calls,
    generate_pattern_calls,
    generate_workflow_calls,
)
from benchmarks.scale.graphs import build_gated_chain, build_nested_graph, build_shared_handler_graph
from benchmarks.scale.knowledge_cases import generate_claim_calls, generate_episode_calls, generate_long_episode_calls
from benchmarks.scale.run_cases import (
    generate_cli_calls,
    generate_dead_branch_calls,
    generate_fan_out_calls,
    generate_long_document_calls,
    generate_long_run_calls,
    generate_shared_value_calls,
    generate_store_calls,
)


class Case(NamedTuple):
    size_template: str
    """A description of the size, with a replacement field for its value."""
    size: int
    quick_size: int
    generate_calls: Callable[[Workspace], NamedCalls]


CASES = {
    "store": Case("{:,} small runs", 2000, 100, generate_store_calls),
    "commands": Case("{:,} small runs", 2000, 100, generate_cli_calls),
    "document": Case("a document of {:,} characters", 500_000, 10_000, generate_long_document_calls),
    "long-run": Case("a run of {:,} steps", 2000, 50, generate_long_run_calls),
    "fan-out": Case("a fan-out of {:,}", 1000, 20, generate_fan_out_calls),
    "dead-branches": Case("{:,} dead branches", 1000, 20, generate_dead_branch_calls),
    "shared": Case("{:,} parts of a text", 500, 20, generate_shared_value_calls),
    "evaluation": Case("{:,} cases", 500, 20, generate_evaluation_calls),
    "facts": Case("{:,} claims", 1000, 30, generate_claim_calls),
    "episodes": Case("{:,} episodes", 50, 5, generate_episode_calls),
    "long-episode": Case("an episode of {:,} sentences", 200, 5, generate_long_episode_calls),
    "files": Case("{:,} rows", 10_000, 200, generate_file_calls),
    "corpus": Case("{:,} documents", 1000, 100, generate_corpus_calls),
    "nesting": Case("graphs {} deep", 5, 2, partial(generate_graph_calls, build_graph=build_nested_graph)),
    "stages": Case("{} gated stages", 20, 3, partial(generate_graph_calls, build_graph=build_gated_chain)),
    "handler": Case(
        "{} stages with one handler", 20, 3, partial(generate_graph_calls, build_graph=build_shared_handler_graph)
    ),
    "patterns": Case("{} parts", 10, 2, generate_pattern_calls),
    "workflows": Case("{} rows", 30, 2, generate_workflow_calls),
    "crashes": Case("a run of {} steps", 5, 1, generate_crash_test_calls),
}

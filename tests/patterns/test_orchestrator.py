import asyncio
from typing import NewType

import pytest

import gatewright as gw
from gatewright.models.protocol import ModelError
from gatewright.patterns import orchestrator_workers
from gatewright.testing import ScriptedModel
from tests.patterns.factories import GRAPH_TYPES, Draft, Result, run_graph

Task = NewType("Task", str)


@gw.llm(Draft)
def run_task(task: Task) -> str:
    return task


@gw.node
def join_drafts(drafts: list[Draft]) -> Result:
    return Result("".join(drafts))


def build_graph(**options):
    return orchestrator_workers(
        "team", prompt=lambda query: query, worker=run_task, merge=join_drafts, max_tasks=3, **GRAPH_TYPES, **options
    )


def test_results_merge_in_plan_order():
    last_task_started = asyncio.Event()

    async def reply_to_last_task_first(request):
        if request.prompt == "c":
            last_task_started.set()
        await last_task_started.wait()
        return request.prompt

    graph = build_graph()
    run = run_graph(graph, plan=[{"tasks": ["a", "b", "c"]}], run_task=reply_to_last_task_first)
    assert (run.output, run.calls, graph.check().calls.max) == ("abc", 4, 4)


def test_plan_over_max_tasks_is_corrected_instead_of_truncated():
    oversized_plan = {"tasks": list("abcd")}
    assert run_graph(build_graph(), plan=[oversized_plan, {"tasks": ["x"]}], run_task=["X"]).output == "X"
    run = run_graph(build_graph(), plan=[oversized_plan, oversized_plan])
    assert (run.status, run.calls) == ("failed", 2)


def test_empty_plan_stops_run():
    run = run_graph(build_graph(), plan=[{"tasks": []}])
    assert (run.status, run.node, run.calls) == ("stopped", "assign", 1)
    assert "empty" in run.reason


def test_redrive_runs_only_the_failed_worker(tmp_path):
    failing_tasks = {"b"}

    def reply_to_task(request):
        return ModelError("refused", "No.") if request.prompt in failing_tasks else request.prompt

    model = ScriptedModel(by_node={"plan": [{"tasks": ["a", "b", "c"]}], "run_task": reply_to_task})
    with gw.Engine(tmp_path / "db", models=model) as engine:
        assert engine.run(build_graph(), "hello").status == "failed"
        failing_tasks.clear()
        (run,) = engine.redrive()
    assert run.output == "abc"
    assert [request.prompt for request in model.requests[4:]] == ["b"]


def test_partial_requires_merge_to_read_missed_branches():
    with pytest.raises(gw.GraphError, match="Missed"):
        build_graph(partial=True).check()

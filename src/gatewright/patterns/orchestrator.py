"""The orchestrator-workers pattern: a model splits the input into tasks, and one worker runs for each task."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

from pydantic import Field, create_model

import gatewright as gw
from gatewright.patterns.common.types import PatternOptions, Step


def orchestrator_workers[In, Out](
    name: str,
    *,
    prompt: Callable[[In], str],
    worker: Step,
    merge: Step,
    max_tasks: int,
    input: type[In],
    output: type[Out] | None,
    partial: bool = False,
    system: str | None = None,
    examples: Sequence[tuple[In, Sequence[Any]]] = (),
    model: str = "default",
    **options: Unpack[PatternOptions],
) -> gw.Graph[In, Out]:
    """Build a graph that asks a model for a list of tasks, runs `worker` on each, and merges the results.

    By default a failed worker fails the run after the other workers finish, and a redrive runs only that worker.

    Args:
        name: The name of the graph.
        prompt: A function that returns the planning prompt for an input.
        worker: The step that runs once for each task. The type of its first parameter is the task type.
        merge: The step that reads the list of results, in the order of the plan.
        max_tasks: The maximum number of tasks in a plan.
        input: The input type of the graph.
        output: The output type of the graph, or None if it has no output.
        partial: Whether the run continues after a worker fails. If true, `merge` must read `list[gw.Missed]`.
        system: The system prompt of the planning call.
        examples: Pairs of an input and its tasks.
        model: The model role of the planning call.
        **options: Further arguments of `gw.Graph`.

    Returns:
        The graph.

    Raises:
        UsageError: `worker` has no first parameter, or that parameter has the type `input`.
    """
    task_contract = worker.signature.subject
    if task_contract is None or task_contract.type is input:
        raise gw.UsageError(
            f"The worker {worker.name} has no task parameter.",
            code="invalid_worker",
            hint="Make the task its first parameter, with a type that differs from the input type of the graph.",
        )
    task_list_type = task_contract.as_list.type
    workers = gw.each(_wrap_with_dead_letter(worker) if partial else worker, limit=max_tasks, name="workers")
    plan_type = create_model("Plan", tasks=(task_list_type, Field(max_length=max_tasks)))
    plan_examples = [(prompt(value), plan_type(tasks=list(tasks))) for value, tasks in examples]
    planner = gw.llm(
        plan_type, prompt, name="plan", reads=[input], model=model, temperature=0, system=system, examples=plan_examples
    )

    @gw.node(reads=[plan_type], returns=task_list_type | gw.Stop)
    def assign(plan: Any) -> Any:
        return plan.tasks or gw.Stop("The plan is empty: the model found nothing to give to a worker.")

    options["version"] = repr((options.get("version"), max_tasks, partial))
    graph: gw.Graph[In, Any] = gw.Graph(name, input=input, output=output, **options)
    graph.chain(gw.START, planner, assign, workers, merge, gw.END)
    return graph


def _wrap_with_dead_letter(worker: Step) -> Step:
    """Return a graph that runs `worker` and turns its failure into a dead letter and a `gw.Missed`."""
    task_contract = worker.signature.subject
    result_contract = next(iter(worker.signature.outcomes.values()), None)
    input_type: Any = task_contract and task_contract.type
    output_type: Any = result_contract and result_contract.type
    graph: gw.Graph[Any, Any] = gw.Graph("worker", input=input_type, output=output_type)
    graph.chain(gw.START, worker, gw.END)
    graph.on_failure(worker, gw.DEAD_LETTER)
    return graph

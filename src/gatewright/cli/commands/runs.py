"""`gatewright runs`: lists, shows, cancels, forks and prunes stored runs."""

import dataclasses
import re
from datetime import timedelta
from itertools import islice
from typing import Annotated

from cyclopts import App, Parameter

from gatewright._text import pluralize
from gatewright.cli.engine_factory import open_engine
from gatewright.cli.errors import apply_to_each_id
from gatewright.cli.options import (
    DbOption,
    GraphFilterOption,
    JsonOption,
    LimitOption,
    ModelOption,
    TargetOption,
    resolve_limit,
)
from gatewright.cli.rendering.formatting import format_command, serialize_record
from gatewright.cli.rendering.output import print_json, print_note, print_result
from gatewright.cli.rendering.run_views import print_call, print_run, print_run_table, print_stats
from gatewright.cli.rendering.tables import print_limit_note
from gatewright.cli.roles import validate_roles_for_runs
from gatewright.errors import UsageError
from gatewright.types import EVALUATION_PREFIX, RunStatus
lazy from gatewright.cli.batch_runner import execute_batch
lazy from gatewright.cli.rendering.advice import BatchAdvice
lazy from gatewright.cli.rendering.batch_report import BatchReport

_MAX_LISTED_QUEUE_ITEMS = 5
_SECONDS_BY_UNIT = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_AGE_PATTERN = re.compile(r"(?P<amount>\d{1,6}(?:\.\d+)?) ?(?P<unit>[a-z]+?)s?")

_RunIdArgument = Annotated[str, Parameter(help="The run's id, or GRAPH/ID if two graphs share the id.")]

app = App(name="runs")


@app.command(name="list", sort_key=1)
def list_runs(
    *,
    status: Annotated[RunStatus | None, Parameter(help="Filter by status.")] = None,
    graph: GraphFilterOption = None,
    limit: LimitOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """List runs, newest first. The runs of an evaluation are listed only with --graph eval:NAME."""
    limit = resolve_limit(limit, as_json=as_json)
    with open_engine(db) as engine:
        matching_runs = engine.iter_runs(graph=graph, status=status)
        if not graph:
            matching_runs = (run for run in matching_runs if not run.graph.startswith(EVALUATION_PREFIX))
        if as_json:
            for run in islice(matching_runs, limit):
                print_json(run.to_json())
        elif runs := list(islice(matching_runs, limit)):
            print_run_table(runs)
            print_limit_note(len(runs), limit, "newest")
        else:
            print_note("No runs match." if status or graph else "The store has no runs outside evaluations.")


@app.command(name="show", sort_key=2)
def show_run(
    run_id: _RunIdArgument,
    /,
    *,
    show_calls: Annotated[bool, Parameter(name="--calls", help="Also show each prompt and reply.")] = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a run's input, steps, verdicts and result."""
    with open_engine(db) as engine:
        run = engine.get(run_id)
        run_input = engine.input(run)
        steps = engine.steps(run)
        calls = engine.calls(run) if show_calls else []
        reviews = engine.reviews(run=run, limit=_MAX_LISTED_QUEUE_ITEMS)
        dead_letters = engine.dead_letters(run=run, limit=_MAX_LISTED_QUEUE_ITEMS)
    if as_json:
        record = run.to_json() | {"input": run_input, "steps": [serialize_record(step) for step in steps]}
        if show_calls:
            record["requests"] = [serialize_record(call) for call in calls]
        print_json(record)
        return
    print_run(run, run_input, steps)
    for call in calls:
        print_call(call)
    for review in reviews:
        print_note(f"{review.node} has an open review: {format_command('review show', db, review.id)}")
    for dead_letter in dead_letters:
        print_note(f"{dead_letter.node} has an open dead letter: {format_command('dead show', db, dead_letter.id)}")
    if run.calls and not show_calls:
        print_note("Pass --calls to show each prompt and reply.", style="dim")


@app.command(name="stats", sort_key=3)
def show_stats(*, graph: GraphFilterOption = None, db: DbOption = None, as_json: JsonOption = False) -> None:
    """Show the calls, cost, time, rejections and errors of each node and each model."""
    with open_engine(db) as engine:
        stats = engine.stats(graph=graph)
    if as_json:
        costs = {
            "cost": stats.cost,
            "cost_per_done_run": stats.cost_per_done_run,
            "known_cost": stats.known_cost,
            "unpriced_calls": stats.unpriced_calls,
        }
        print_json(dataclasses.asdict(stats) | costs)
    else:
        print_stats(stats)


@app.command(name="cancel", sort_key=4)
def cancel_runs(
    run_ids: Annotated[list[str], Parameter(json_list=False, help="The ids of the runs.")],
    /,
    *,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> int:
    """Cancel unfinished runs, even if another process is executing them. Their finished steps are kept."""
    with open_engine(db) as engine:

        def cancel_run(run_id: str) -> None:
            run = engine.cancel(run_id)
            if as_json:
                print_json(run.to_json())
            else:
                print_result(f"Cancelled {run.id}.")

        return apply_to_each_id(run_ids, cancel_run)


@app.command(name="fork", sort_key=5)
def fork_run(
    run_id: _RunIdArgument,
    /,
    *,
    at: Annotated[
        str | None, Parameter(metavar="STEP", help="The first node or step to execute again. Defaults to the start.")
    ] = None,
    replace: Annotated[bool, Parameter(help="Give the new run the id of the original run.")] = False,
    repeat_effects: Annotated[bool, Parameter(help="Allow an effect that has already run to run again.")] = False,
    targets: TargetOption = None,
    model_specs: ModelOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> int:
    """Start a new run from a step of an existing run, with the current code."""
    with open_engine(db, model_specs, targets=targets) as engine:
        source_run = engine.get(run_id)
        validate_roles_for_runs(engine, model_specs, [(source_run.graph, source_run.id)])
        fork = engine.fork(run_id, at, replace=replace, repeat_effects=repeat_effects, start=False)
        batch = engine.unfinished(fork)
        return execute_batch(engine, batch, BatchReport(engine, batch.size, BatchAdvice(engine, db), as_json=as_json))


@app.command(name="prune", sort_key=6)
def prune_runs(
    *,
    older_than: Annotated[
        str, Parameter(metavar="AGE", help="The minimum time since a run ended, such as 30d, 12h or 0s.")
    ],
    graph: GraphFilterOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete ended runs and reclaim their disk space. A run with an open dead letter is kept."""
    age = _parse_age(older_than)
    with open_engine(db) as engine:
        pruned_count = engine.prune(older_than=age, graph=graph)
    if as_json:
        print_json({"pruned": pruned_count})
    else:
        print_result(f"Pruned {pluralize(pruned_count, 'run')}.")


def _parse_age(text: str) -> timedelta:
    """Parse a duration such as `30d`, `10min` or `2 hours`. `5ms` is rejected, and not read as 5 minutes."""
    match = _AGE_PATTERN.fullmatch(text.strip())
    if match and not match[0].endswith("ms"):
        for unit, seconds in _SECONDS_BY_UNIT.items():
            if match["unit"] in (unit, unit[0], unit[:3]):
                return timedelta(seconds=float(match["amount"]) * seconds)
    raise UsageError(f"--older-than must be a number followed by s, m, h, d or w, such as 30d, got {text!r}.")

"""The `kg` commands that load, retract and restore episodes and claims, and set the ontology that they must fit."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gatewright._text import pluralize, truncate_value
from gatewright.cli.batch_runner import iterate_with_progress
from gatewright.cli.engine_factory import open_knowledge
from gatewright.cli.exit_status import FAILURE, compute_exit_status
from gatewright.cli.options import (
    DEFAULT_BUDGET_OPTIONS,
    DEFAULT_FILE_OPTIONS,
    BudgetOptions,
    ConcurrencyOption,
    DbOption,
    InputFileArgument,
    InputFileOptions,
    JsonOption,
    ModelOption,
    build_batch_options,
)
from gatewright.cli.rendering.formatting import format_command, format_spend
from gatewright.cli.rendering.output import print_error, print_json, print_note, print_result
from gatewright.cli.rendering.tables import print_fields, print_table
from gatewright.knowledge import Knowledge, Ontology, Report, read_claims, read_episodes

_MAX_LISTED_ERRORS = 20

_EpisodeArgument = Annotated[str, Parameter(help="The episode's id.")]
_OntologyOption = Annotated[
    Path | None,
    Parameter(name="--ontology", metavar="FILE", help="A TOML ontology. The store keeps it for later commands."),
]


def ingest_episodes(
    file: InputFileArgument,
    /,
    *,
    single: Annotated[bool, Parameter(help="Make one model call per episode instead of three.")] = False,
    judge: Annotated[bool, Parameter(help="Check the claims with the judge role's model before the gate.")] = False,
    time: Annotated[str | None, Parameter(metavar="DATE", help="The time for episodes that have none.")] = None,
    ontology_path: _OntologyOption = None,
    db: DbOption = None,
    model_specs: ModelOption = None,
    concurrency: ConcurrencyOption = 32,
    as_json: JsonOption = False,
    file_options: InputFileOptions = DEFAULT_FILE_OPTIONS,
    budget_options: BudgetOptions = DEFAULT_BUDGET_OPTIONS,
) -> int:
    """Extract facts from episodes (columns: text, time and optionally id). Repeat the command to resume."""
    episodes = read_episodes(file, time=time, options=file_options.build_read_options())
    with open_knowledge(db, model_specs, ontology_path=ontology_path, create=True) as knowledge:
        report = knowledge.ingest(
            episodes,
            single=single,
            judge=judge,
            follow=lambda batch: iterate_with_progress(knowledge.engine, batch, "ingest"),
            **build_batch_options(concurrency, budget_options),
        )
        _print_report(report, "episode", as_json=as_json)
        _print_next_steps(knowledge, report, db)
    return _compute_report_exit_status(report)


def add_claims(
    file: InputFileArgument,
    /,
    *,
    episode: Annotated[str | None, Parameter(metavar="ID", help="The episode for claims that name none.")] = None,
    ontology_path: _OntologyOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
    file_options: InputFileOptions = DEFAULT_FILE_OPTIONS,
) -> int:
    """Load structured claims through the gate, without a model.

    The columns are subject, subject_type, relation, object and object_type, and optionally start, end, episode, time,
    subject_id, object_id, quote and confidence. A claim with an end and no start closes a fact.
    """
    claims = read_claims(file, episode=episode, options=file_options.build_read_options())
    with open_knowledge(db, ontology_path=ontology_path, create=True) as knowledge:
        report = knowledge.add(claims, follow=lambda batch: iterate_with_progress(knowledge.engine, batch, "add"))
        _print_report(report, "row", as_json=as_json)
        _print_next_steps(knowledge, report, db)
    return _compute_report_exit_status(report)


def _print_report(report: Report, row_noun: str, *, as_json: bool) -> None:
    for message in report.errors[:_MAX_LISTED_ERRORS]:
        print_error(message)
    if len(report.errors) > _MAX_LISTED_ERRORS:
        print_note(f"{len(report.errors) - _MAX_LISTED_ERRORS:,} more errors. Pass --json to list all.")
    if as_json:
        print_json({name: value for name, value in vars(report).items() if name != "runs"})
    other_counts = {"already known": report.known, "in review": report.in_review, "rejected": report.rejected}
    counts = [f"{pluralize(report.stored, 'claim')} stored"]
    counts += [f"{count:,} {label}" for label, count in other_counts.items() if count]
    spend = f" {format_spend(report.calls, report.known_cost, report.unpriced_calls)}." if report.calls else ""
    print_result(f"{pluralize(report.rows, row_noun)}: {', '.join(counts)}.{spend}")


def _print_next_steps(knowledge: Knowledge, report: Report, db: str | None) -> None:
    statuses = {run.status for run in report.runs}
    if report.in_review:
        print_note(f"To list the open reviews: {format_command('review list', db)}")
        print_note(f"To continue after you decide them: {format_command('resume', db)}")
    if report.rejected or "failed" in statuses:
        print_note(f"To list the reasons: {format_command('dead list', db)}")
    if "paused" in statuses:
        print_note("Finished steps are saved. Fix the cause of the pause, and run the same command again.")
    if report.retracted:
        restore_command = format_command("kg restore", db, report.retracted[0])
        print_note(f"Still retracted: {truncate_value(', '.join(report.retracted))}. To restore one: {restore_command}")
    if report.stored and (proposals := knowledge.list_proposals_if_small()):
        print_note(f"{pluralize(len(proposals), 'pair')} of names may be one entity: {format_command('kg merges', db)}")


def _compute_report_exit_status(report: Report) -> int:
    return FAILURE if report.errors else compute_exit_status(run.status for run in report.runs)


def retract_episode(episode: _EpisodeArgument, /, *, db: DbOption = None, as_json: JsonOption = False) -> None:
    """Undo every change that an episode made to the facts."""
    with open_knowledge(db) as knowledge:
        claim_count = knowledge.retract(episode)
    if as_json:
        print_json({"episode": episode, "claims": claim_count, "retracted": True})
    print_result(f"Retracted {episode}, with {pluralize(claim_count, 'claim')}.")


def restore_episode(episode: _EpisodeArgument, /, *, db: DbOption = None, as_json: JsonOption = False) -> None:
    """Undo the retraction of an episode."""
    with open_knowledge(db) as knowledge:
        claim_count = knowledge.restore(episode)
    if as_json:
        print_json({"episode": episode, "claims": claim_count, "retracted": False})
    print_result(f"Restored {episode}, with {pluralize(claim_count, 'claim')}.")


def show_ontology(
    file: Annotated[Path | None, Parameter(help="A TOML ontology that replaces the stored one.")] = None,
    /,
    *,
    as_toml: Annotated[bool, Parameter(name="--toml", help="Print it as TOML, as a template for your own.")] = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the store's ontology, or replace it."""
    with open_knowledge(db, ontology_path=file, create=True) as knowledge:
        ontology = knowledge.ontology
    if as_json:
        print_json(ontology.model_dump())
    elif as_toml:
        sys.stdout.write(ontology.to_toml())
    else:
        _print_ontology(ontology)


def _print_ontology(ontology: Ontology) -> None:
    print_fields([("Types", ", ".join(ontology.types)), ("Minimum confidence", ontology.min_confidence)])
    rows = []
    for name, relation in ontology.relations.items():
        cardinality = "one at a time" if relation.one_at_a_time else "many"
        rows.append((", ".join(relation.subject), name, ", ".join(relation.object), cardinality))
    print_result()
    print_table(["Subject*", "Relation", "Object*", "Values"], rows)

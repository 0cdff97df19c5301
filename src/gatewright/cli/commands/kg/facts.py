"""The `kg` commands that list, query and export facts."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from gatewright._text import pluralize, truncate_value
from gatewright.cli.engine_factory import open_knowledge
from gatewright.cli.errors import format_error
from gatewright.cli.exit_status import compute_exit_status
from gatewright.cli.options import DbOption, JsonOption, LimitOption, ModelOption, resolve_limit
from gatewright.cli.rendering.formatting import format_command
from gatewright.cli.rendering.output import print_error, print_json, print_note, print_result
from gatewright.cli.rendering.tables import print_limit_note, print_table
from gatewright.errors import NotFound, UsageError
from gatewright.files import replace_atomically
from gatewright.files.writers.permissions import create_owner_only
from gatewright.knowledge import Fact, Knowledge
from gatewright.knowledge.query.reader import TimeFilter

_MAX_EPISODE_LIST_LENGTH = 60

_KnownAtOption = Annotated[
    str | None, Parameter(metavar="DATE", help="Use only what the store knew at this time. Defaults to now.")
]


@Parameter(name="*", group=Group("Time", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class TimeOptions:
    """The flags that select facts by when they were true and when they were recorded."""

    as_of: Annotated[
        str | None, Parameter(metavar="DATE", help="Use the facts that were true at this time. Defaults to now.")
    ] = None
    known_at: _KnownAtOption = None
    history: Annotated[bool, Parameter(help="Include closed and future facts.")] = False

    def build_filter(self) -> TimeFilter:
        return TimeFilter(as_of=self.as_of, known_at=self.known_at, history=self.history)


_DEFAULT_TIME_OPTIONS = TimeOptions()


def list_facts(
    *,
    subject: Annotated[str | None, Parameter(metavar="NAME", help="Filter by the subject's name, alias or id.")] = None,
    relation: Annotated[str | None, Parameter(metavar="NAME", help="Filter by relation.")] = None,
    object: Annotated[str | None, Parameter(metavar="NAME", help="Filter by the object's name, alias or id.")] = None,
    time_options: TimeOptions = _DEFAULT_TIME_OPTIONS,
    limit: LimitOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the facts that are true now, or at another time."""
    limit = resolve_limit(limit, as_json=as_json)
    with open_knowledge(db) as knowledge:
        facts = knowledge.facts(subject, relation, object, limit=limit, **time_options.build_filter())
        if not facts:
            entity_names = [name for name in (subject, object) if name]
            print_note(_explain_empty_result(knowledge, entity_names, includes_history=time_options.history))
            return
    if as_json:
        for fact in facts:
            print_json(fact.model_dump())
    else:
        _print_fact_table(facts)
        print_limit_note(len(facts), limit, "first")


def _explain_empty_result(knowledge: Knowledge, entity_names: Iterable[str], *, includes_history: bool) -> str:
    for name in entity_names:
        try:
            knowledge.entity(name)
        except NotFound as error:
            return format_error(error)
        except UsageError:
            continue  # Several entities have this name, so the name is not the cause.
    return "No facts match." if includes_history else "No matching fact is true at that time. Pass --history for all."


def _print_fact_table(facts: Iterable[Fact]) -> None:
    rows = []
    for fact in facts:
        episodes = truncate_value(", ".join(fact.episodes), _MAX_EPISODE_LIST_LENGTH)
        rows.append((fact.subject, fact.relation, fact.object, fact.start, fact.end, episodes))
    print_table(["Subject", "Relation", "Object", "Start", "End", "Episodes*"], rows)


def ask_question(
    question: Annotated[str, Parameter(help="The question, in natural language.")],
    /,
    *,
    time_options: TimeOptions = _DEFAULT_TIME_OPTIONS,
    hops: Annotated[
        int, Parameter(help="The maximum distance from the entities that the question names.", show_default=True)
    ] = 2,
    limit: Annotated[int, Parameter(help="The maximum number of facts in the prompt.", show_default=True)] = 20,
    max_chars: Annotated[
        int, Parameter(help="The maximum number of characters of facts in the prompt.", show_default=True)
    ] = 4000,
    db: DbOption = None,
    model_specs: ModelOption = None,
    as_json: JsonOption = False,
) -> int:
    """Answer a question from the stored facts with citations, or refuse if they do not answer it."""
    with open_knowledge(db, model_specs, create=True) as knowledge:
        run = knowledge.ask(question, hops=hops, limit=limit, max_chars=max_chars, **time_options.build_filter())
    if as_json:
        print_json(run.to_json())
    elif run.output:
        print_result(run.output.text)
        if run.output.facts:
            print_result()
            _print_fact_table(run.output.facts)
    if not run.output:
        print_error(f"The question was not answered. Its run has the status {run.status} at the node {run.node!r}:")
        print_note(f"  {run.reason}")
        print_note(f"To inspect the run: {format_command('runs show', db, run.id)}")
    return compute_exit_status([run.status])


def export_facts(
    *,
    output_path: Annotated[
        Path | None,
        Parameter(
            name=("--output", "-o"), metavar="FILE", help="The .jsonl or .graphml file to write. Without it, print."
        ),
    ] = None,
    format: Annotated[
        Literal["jsonl", "graphml"] | None, Parameter(help="The format. Defaults to the suffix of the file, or jsonl.")
    ] = None,
    as_of: Annotated[
        str | None, Parameter(metavar="DATE", help="Export only the facts that were true at this time, or `now`.")
    ] = None,
    known_at: _KnownAtOption = None,
    db: DbOption = None,
) -> None:
    """Export every fact, including closed ones, as JSON Lines or GraphML."""
    export_format = format or _infer_export_format(output_path)
    time_filter = TimeFilter(as_of=as_of, known_at=known_at, history=as_of is None)
    with open_knowledge(db) as knowledge:
        if output_path is None:
            knowledge.export(sys.stdout, export_format, **time_filter)
            return
        with (
            create_owner_only(output_path),
            replace_atomically(output_path) as temporary_path,
            temporary_path.open("w", encoding="utf-8") as file,
        ):
            fact_count = knowledge.export(file, export_format, **time_filter)
    print_result(f"Wrote {pluralize(fact_count, 'fact')} to {output_path}.")


def _infer_export_format(output_path: Path | None) -> Literal["jsonl", "graphml"]:
    suffix = output_path.suffix.lower() if output_path else ".jsonl"
    if suffix not in (".jsonl", ".graphml"):
        raise UsageError(
            f"--output must end in .jsonl or .graphml, got {output_path}.",
            code="unsupported_format",
            hint="Rename it, or pass --format.",
        )
    return "graphml" if suffix == ".graphml" else "jsonl"

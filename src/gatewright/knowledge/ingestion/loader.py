"""Convert rows of episodes or claims to runs of the ingestion graphs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import batched
from typing import Any

from pydantic import BaseModel, ValidationError

import gatewright as gw
from gatewright._text import escape_for_database, quote_value
from gatewright.engine.batch.new_batch import BatchOptions
from gatewright.graph.contracts import format_validation_error
from gatewright.knowledge.domain.claims import Claim, Claims, Episode, compute_digest
from gatewright.knowledge.domain.names import clean_name
from gatewright.knowledge.domain.ontology import Ontology, normalize_term
from gatewright.knowledge.domain.rules import RuleViolationError, validate_label
from gatewright.knowledge.domain.timestamps import InvalidDateError, format_local_time, parse_timestamp
from gatewright.knowledge.ingestion.graphs import INGEST_GRAPHS, Outcome
from gatewright.knowledge.ingestion.graphs import add as add_graph
from gatewright.knowledge.ingestion.passages import split_episode
from gatewright.knowledge.ingestion.report import Report, add_run_to_report
from gatewright.knowledge.ingestion.verdicts import judge_claim
from gatewright.knowledge.storage.episodes import EpisodeRow, insert_or_get_episode, load_retracted_episode_ids
from gatewright.knowledge.storage.fetch import WriteConnection

type InputRows[T: BaseModel] = Iterable[T | Mapping[str, Any] | gw.BadInput]
type BatchFollower = Callable[[gw.Batch[Outcome]], Iterable[gw.Run[Outcome]]]
"""A function that iterates over a batch and yields its runs, for example to show progress."""

MAX_CLAIMS_PER_COMMIT = 2000
_EPISODES_PER_TRANSACTION = 500


def add_claims(engine: gw.Engine, rows: InputRows[Claim], ontology: Ontology, follow: BatchFollower) -> Report:
    report = Report()
    with engine.database.read_only_connection() as connection:
        retracted_ids = load_retracted_episode_ids(connection)
    retracted_input_ids: set[str] = set()

    def iterate_claims() -> Iterator[Claim]:
        for claim in _validate_rows(rows, Claim, report):
            if claim.episode and clean_name(claim.episode) in retracted_ids:
                retracted_input_ids.add(clean_name(claim.episode))
            yield claim

    _run_batch(engine, add_graph, _group_claims(iterate_claims(), ontology), {"concurrency": 1}, follow, report)
    report.retracted = sorted(retracted_input_ids)
    return report


def ingest_episodes(
    engine: gw.Engine,
    rows: InputRows[Episode],
    graph: gw.Graph[Any, Outcome],
    options: BatchOptions,
    follow: BatchFollower,
) -> Report:
    """Store the episodes and run `graph` on their passages.

    An episode that is already stored goes to the graph that first received it, so no episode is extracted twice.
    """
    report = Report()
    # Read all rows before writing, so that an error in the file as a whole leaves the store unchanged.
    episodes = list(_validate_rows(rows, Episode, report))
    episodes_by_graph: dict[str, dict[str, EpisodeRow]] = defaultdict(dict)
    for batch in batched(episodes, _EPISODES_PER_TRANSACTION, strict=False):
        with engine.database.transaction() as connection:
            retracted_ids = load_retracted_episode_ids(connection)
            for episode in batch:
                try:
                    row = _store_episode(connection, episode, graph.name)
                except RuleViolationError as error:
                    label = episode.id[:60] if episode.id else quote_value(episode.text)
                    report.errors.append(f"Episode {label}: {error}")
                    continue
                if row.id in retracted_ids:
                    report.retracted.append(row.id)
                else:
                    episodes_by_graph[row.graph_name][row.id] = row

    for ingest_graph in INGEST_GRAPHS.values():
        if rows_by_id := episodes_by_graph.get(ingest_graph.name):
            passages = (passage for row in rows_by_id.values() for passage in split_episode(row.id, row.time, row.text))
            _run_batch(engine, ingest_graph, passages, options, follow, report)
    return report


def _group_claims(claims: Iterable[Claim], ontology: Ontology) -> Iterator[Claims]:
    """Yield the input of each run of the `add` graph."""
    accepted_claims: list[Claim] = []
    undated_claims: list[Claim] = []
    for claim in claims:
        if judge_claim(claim, ontology).outcome != "accept":
            # The claim gets a separate run, so that its review or dead letter has one row as its source. Because it is
            # in `set_aside`, the run id differs from the one that it gets once the ontology accepts it.
            yield Claims(claims=[], set_aside=[claim])
        elif _is_undated(claim) and ontology.relations[normalize_term(claim.relation)].one_at_a_time:
            undated_claims.append(claim)
        else:
            accepted_claims.append(claim)
        if len(accepted_claims) == MAX_CLAIMS_PER_COMMIT:
            yield Claims(claims=accepted_claims)
            accepted_claims = []
    # An undated claim starts at the time of its commit. Sorting stops the order of the rows from deciding which holds.
    accepted_claims += sorted(undated_claims, key=lambda claim: (clean_name(claim.object), claim.object_id or ""))
    for batch in batched(accepted_claims, MAX_CLAIMS_PER_COMMIT, strict=False):
        yield Claims(claims=list(batch))


def _is_undated(claim: Claim) -> bool:
    return not any(date and date.strip() for date in (claim.start, claim.end, claim.time))


def _store_episode(connection: WriteConnection, episode: Episode, graph_name: str) -> EpisodeRow:
    """Insert `episode` if it is new, and return its stored row. Raise `RuleViolationError` if it is invalid.

    The stored `time` is the input of the episode's runs, so it is kept even if `episode.time` has another UTC offset.
    """
    try:
        time = format_local_time(episode.time)
    except InvalidDateError as error:
        raise RuleViolationError(f"The time {error}") from None
    text = escape_for_database(episode.text).replace("\r\n", "\n").strip()
    if not text:
        raise RuleViolationError("The text is empty.")
    digest = compute_digest(parse_timestamp(time).text, text)
    episode_id = validate_label(episode.id, "id") or f"episode-{digest[:12]}"
    row = insert_or_get_episode(connection, EpisodeRow(episode_id, time, digest, graph_name, text))
    if row.digest != digest:
        raise RuleViolationError(
            "The id belongs to an episode with a different text or time. "
            "Use a new id, and retract the stored episode if it is wrong."
        )
    return row


def _validate_rows[T: BaseModel](rows: InputRows[T], row_type: type[T], report: Report) -> Iterator[T]:
    """Yield the valid rows as `row_type`. Count all rows in `report`, and add an error for each invalid row."""
    if isinstance(rows, str | BaseModel | Mapping):
        raise gw.UsageError(
            f"Expected an iterable of {row_type.__name__} objects, got a single {type(rows).__name__}.",
            code="invalid_argument",
            hint="Wrap it in a list.",
        )
    for row in rows:
        report.rows += 1
        if isinstance(row, gw.BadInput):
            report.errors.append(row.reason)
            continue
        try:
            value = row_type.model_validate(row)
        except ValidationError as error:
            report.errors.append(f"Row {report.rows}: {format_validation_error(error, row_type.__name__)}.")
        else:
            yield value


def _run_batch(
    engine: gw.Engine,
    graph: gw.Graph[Any, Outcome],
    inputs: Iterable[Any],
    options: BatchOptions,
    follow: BatchFollower,
    report: Report,
) -> None:
    batch = engine.stream(graph, inputs, **options | {"keep": True})
    started_at = engine.clock.now()
    reported_ids: set[str] = set()
    for run in follow(batch):
        if run.id not in reported_ids:  # Duplicate inputs yield the same run.
            reported_ids.add(run.id)
            add_run_to_report(report, engine, run, started_at)

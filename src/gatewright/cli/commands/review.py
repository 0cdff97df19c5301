"""`gatewright review`: lists, decides and exports reviews."""

from typing import Annotated, Literal

from cyclopts import App, Parameter

from gatewright._text import pluralize
from gatewright.cli.engine_factory import open_engine
from gatewright.cli.errors import apply_to_each_id
from gatewright.cli.interactive_review import ReviewSession, parse_edit
from gatewright.cli.options import (
    DbOption,
    ExportPathOption,
    GraphFilterOption,
    JsonOption,
    LimitOption,
    NodeFilterOption,
    RunFilterOption,
    TargetOption,
    resolve_limit,
)
from gatewright.cli.output_files import export_rows
from gatewright.cli.rendering.formatting import format_command, format_status, serialize_record
from gatewright.cli.rendering.output import print_json, print_note, print_result
from gatewright.cli.rendering.queue_views import print_decision_table, print_open_review_table, print_review
from gatewright.cli.rendering.tables import print_limit_note
from gatewright.engine.operations.queue_records import Review
from gatewright.engine.operations.reviews import UNCHANGED
from gatewright.engine.operations.run_inputs import omit_repeated_values
from gatewright.errors import UsageError
from gatewright.types import ReviewStatus

_EMPTY_QUEUE_MESSAGE = "There are no open reviews."

_ReviewIdsArgument = Annotated[list[str], Parameter(json_list=False, help="The ids of the reviews.")]
_ReviewerOption = Annotated[
    str | None, Parameter(name="--by", metavar="NAME", help="The reviewer's name. Defaults to your login name.")
]

app = App(name="review")


@app.default
def review_interactively(
    *,
    graph: GraphFilterOption = None,
    node: NodeFilterOption = None,
    run_id: RunFilterOption = None,
    reviewer: _ReviewerOption = None,
    targets: TargetOption = None,
    db: DbOption = None,
) -> None:
    """Decide open reviews. With no subcommand, prompt for each one."""
    with open_engine(db, targets=targets) as engine:
        open_count = engine.counts(graph=graph).open_reviews
        if open_count and not (node or run_id):
            print_note(f"{pluralize(open_count, 'open review')}. Each decision is stored immediately.")
        reviews = engine.iter_reviews(graph=graph, node=node, run=run_id)
        decision_count = ReviewSession(engine, reviewer).decide_reviews(reviews)
        remaining_count = engine.counts(graph=graph).open_reviews
    if decision_count or remaining_count:
        print_note(f"\n{pluralize(decision_count, 'decision')} recorded; {remaining_count:,} still open.")
    else:
        print_note(_EMPTY_QUEUE_MESSAGE)
    if decision_count:
        print_note(f"To continue those runs: {format_command('resume', db)}")


@app.command(name="list", sort_key=1)
def list_reviews(
    *,
    status: Annotated[ReviewStatus | Literal["all"], Parameter(help="Filter by status. Defaults to open.")] = "open",
    graph: GraphFilterOption = None,
    node: NodeFilterOption = None,
    run_id: RunFilterOption = None,
    limit: LimitOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """List reviews, oldest first."""
    limit = resolve_limit(limit, as_json=as_json)
    with open_engine(db) as engine:
        status_filter = None if status == "all" else status
        matching_reviews = engine.iter_reviews(status=status_filter, graph=graph, node=node, run=run_id, limit=limit)
        if as_json:
            for review in omit_repeated_values(matching_reviews):
                print_json(serialize_record(review))
            return
        reviews = list(matching_reviews)
    if not reviews:
        is_filtered = status != "open" or graph or node or run_id
        print_note("No reviews match." if is_filtered else _EMPTY_QUEUE_MESSAGE)
    elif status == "open":
        print_open_review_table(reviews)
        print_note(f"\nTo decide them one at a time: {format_command('review', db)}")
    else:
        print_decision_table(reviews)
    print_limit_note(len(reviews), limit, "oldest")


@app.command(name="show", sort_key=2)
def show_review(
    review_id: Annotated[str, Parameter(help="The review's id.")],
    /,
    *,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a review in full."""
    with open_engine(db) as engine:
        review = engine.review(review_id)
    if as_json:
        print_json(serialize_record(review))
    else:
        print_review(review)


@app.command(name="accept", sort_key=3)
def accept_reviews(
    review_ids: _ReviewIdsArgument,
    /,
    *,
    edit: Annotated[
        str | None, Parameter(metavar="JSON", help="A corrected value, or only the fields to change.")
    ] = None,
    note: Annotated[str | None, Parameter(metavar="TEXT", help="A note to store with the decision.")] = None,
    happened: Annotated[
        bool,
        Parameter(help="Record that an unconfirmed effect happened, so it does not run again. --edit sets its result."),
    ] = False,
    reviewer: _ReviewerOption = None,
    targets: TargetOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> int:
    """Accept reviews. Each run continues at the next resume or run, or immediately if a process is serving it."""
    if edit is not None and len(review_ids) > 1:
        raise UsageError(f"--edit applies to one review, got {len(review_ids)} ids.")
    with open_engine(db, targets=targets) as engine:

        def accept_review(review_id: str) -> None:
            edited_value = UNCHANGED if edit is None else parse_edit(edit, engine.review(review_id).value)
            review = engine.accept(review_id, edit=edited_value, by=reviewer, note=note, happened=happened)
            _print_decision(review, db, as_json=as_json)

        return apply_to_each_id(review_ids, accept_review)


@app.command(name="reject", sort_key=4)
def reject_reviews(
    review_ids: _ReviewIdsArgument,
    /,
    *,
    reason: Annotated[
        str | None,
        Parameter(name=("--reason", "--note"), metavar="TEXT", help="The reason, which the graph can read."),
    ] = None,
    reviewer: _ReviewerOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> int:
    """Reject reviews."""
    with open_engine(db) as engine:

        def reject_review(review_id: str) -> None:
            _print_decision(engine.reject(review_id, reason, by=reviewer), db, as_json=as_json)

        return apply_to_each_id(review_ids, reject_review)


def _print_decision(review: Review, db: str | None, *, as_json: bool) -> None:
    if as_json:
        print_json(serialize_record(review))
    else:
        edit_suffix = "" if review.edit is None else " with an edit"
        print_result(f"Review {review.id}: ", format_status(review.status), edit_suffix, ".")
        print_note(f"To continue run {review.run}: {format_command('resume', db)}")


@app.command(name="export", sort_key=5)
def export_labels(
    *,
    output_path: ExportPathOption = None,
    graph: GraphFilterOption = None,
    node: NodeFilterOption = None,
    db: DbOption = None,
) -> None:
    """Export the decisions as labels for calibrate. A label is true if the value was accepted without an edit.

    The column review_edit holds the corrected value of an edit.
    """
    with open_engine(db) as engine:
        decided_reviews = (
            review
            for review in engine.iter_reviews(status=None, graph=graph, node=node)
            if review.kind == "gate" and review.status in ("accepted", "rejected")
        )
        export_rows(map(Review.as_label, omit_repeated_values(decided_reviews)), output_path, "decision")

"""Prints reviews and dead letters."""

from collections.abc import Iterable

from gatewright._text import format_timestamp, truncate_value
from gatewright.cli.rendering.formatting import format_inline_value, format_status, format_value, print_heading
from gatewright.cli.rendering.output import make_text
from gatewright.cli.rendering.tables import Field, print_fields, print_table
from gatewright.engine.operations.queue_records import DeadLetter, DeadLetterGroup, Review

_MAX_REASON_LENGTH = 120
_MAX_GROUP_REASON_LENGTH = 200
_UNCONFIRMED_EFFECT_MESSAGE = (
    "This effect may or may not have happened. Try it again, record that it happened, or reject it to fail the step."
)


def print_open_review_table(reviews: Iterable[Review]) -> None:
    rows = [
        (review.id, review.run, review.node, format_inline_value(review.value), truncate_value(review.reason))
        for review in reviews
    ]
    print_table([">Id", "Run", "Node", "Value*", "Reason*"], rows)


def print_decision_table(reviews: Iterable[Review]) -> None:
    rows = [
        (
            review.id,
            review.run,
            review.node,
            format_status(review.status),
            review.decided_by,
            format_inline_value(review.value),
        )
        for review in reviews
    ]
    print_table([">Id", "Run", "Node", "Status", "By", "Value*"], rows)


def print_review(review: Review) -> None:
    """Print a review with no value truncated, because the reviewer is responsible for all of an accepted value."""
    print_heading(review.status, f"Review {review.id}", f"{review.node} · run {review.run} of {review.graph}")
    context = {"Input": review.source} | {name: value for name, value in review.given.items() if value != review.source}
    fields: list[Field] = [
        (name, format_value(value)) for name, value in context.items() if value not in (None, review.value)
    ]
    if review.reason:
        fields.append(("Reason", make_text(review.reason, "yellow")))
    if review.value is not None:
        fields.append((review.type or "Value", make_text(format_value(review.value), "bold")))
    fields.append(("Deadline", format_timestamp(review.deadline)))
    if review.decided_by:
        fields.append(("Decided", f"by {review.decided_by} at {format_timestamp(review.decided_at)}"))
    fields.append(("Note", review.note))
    if review.edit is not None:
        fields.append(("Edit", format_value(review.edit)))
    if review.kind == "effect" and review.status == "open":
        fields.append(("Unconfirmed", _UNCONFIRMED_EFFECT_MESSAGE))
    print_fields(fields, indent=2)


def print_dead_letter_table(dead_letters: Iterable[DeadLetter], *, show_status: bool) -> None:
    rows = [
        (
            dead_letter.id,
            dead_letter.run,
            dead_letter.node,
            dead_letter.category,
            truncate_value(dead_letter.reason, _MAX_REASON_LENGTH),
            format_status(dead_letter.status) if show_status else None,
        )
        for dead_letter in dead_letters
    ]
    print_table([">Id", "Run", "Node", "Category", "Reason*", "Status"], rows)


def print_dead_letter_group_table(groups: Iterable[DeadLetterGroup]) -> None:
    rows = [
        (
            f"{group.size:,}",
            group.node,
            group.category,
            truncate_value(group.reason, _MAX_GROUP_REASON_LENGTH),
            group.ids[0],
        )
        for group in groups
    ]
    print_table([">Count", "Node", "Category", "Reason*", ">First id"], rows)


def print_dead_letter(dead_letter: DeadLetter) -> None:
    subtitle = f"{dead_letter.place} · run {dead_letter.run} of {dead_letter.graph}"
    print_heading(dead_letter.status, f"Dead letter {dead_letter.id}", subtitle)
    fields: list[Field] = [
        ("Created", format_timestamp(dead_letter.created)),
        ("Category", dead_letter.category),
        ("Reason", make_text(dead_letter.reason, "yellow")),
        ("Input", format_value(dead_letter.source)),
    ]
    if dead_letter.value not in (None, dead_letter.source):
        fields.append((dead_letter.type or "Value", format_value(dead_letter.value)))
    fields += [(f"Reply {index}", reply or "(empty)") for index, reply in enumerate(dead_letter.replies, 1)]
    fields.append(("Redriven as", dead_letter.redriven_as))
    print_fields(fields, indent=2)

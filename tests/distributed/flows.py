"""The graphs that the workers serve. Tests observe and control their nodes through files in the working directory."""

import asyncio
import os
import time
from pathlib import Path
from typing import NewType

from pydantic import BaseModel

import gatewright as gw

VISIT_LOG = Path("visits")

Item = NewType("Item", int)
Square = NewType("Square", int)
Text = NewType("Text", str)
Total = NewType("Total", int)


class Job(BaseModel):
    number: int
    size: int = 0


def build_jobs(count, size=0):
    return [Job(number=number, size=size) for number in range(count)]


def record_visit(name):
    """Log `name` and the process id, block while the file `hold-NAME` exists, and raise if `fail-NAME` exists."""
    with VISIT_LOG.open("a") as log:
        log.write(f"{name} {os.getpid()}\n")
    while Path(f"hold-{name}").exists():
        time.sleep(0.02)
    if Path(f"fail-{name}").exists():
        raise ValueError("A bug.")


def list_visiting_pids(name):
    """Return the process id of each call of `record_visit(name)`, in order."""
    visits = [line.split() for line in VISIT_LOG.read_text().splitlines()]
    return [int(pid) for visited_name, pid in visits if visited_name == name]


def create_marker(name):
    path = Path(name)
    path.touch()
    return path


def remove_holds():
    for path in Path().glob("hold-*"):
        path.unlink()


def build_graph(name, *nodes, output=Total):
    graph = gw.Graph(name, input=Job, output=output, id=lambda job: f"{name}-{job.number}")
    graph.chain(gw.START, *nodes, gw.END)
    return graph


@gw.node
def prepare(job: Job) -> Total:
    record_visit("prepare")
    return Total(job.number)


@gw.node
def double(total: Total) -> Total:
    record_visit("double")
    return Total(total * 2)


@gw.effect
def save(total: Total, tx: gw.Tx) -> None:
    tx.execute("INSERT INTO saved VALUES (?, ?)", (total, os.getpid()))
    record_visit("save")


@gw.node
def split(job: Job) -> list[Item]:
    return [Item(number) for number in range(job.size)]


@gw.node
async def square(item: Item) -> Square:
    if item % 500 == 100:
        await asyncio.to_thread(record_visit, f"square{item}")
    return Square(item * item)


@gw.node
def visit_item(item: Item) -> None:
    record_visit(f"item{item}")


@gw.effect
def save_item(item: Item, square: Square, tx: gw.Tx) -> Square:
    tx.execute("INSERT INTO saved VALUES (?, ?)", (item, os.getpid()))
    return square


@gw.router
def is_sampled(item: Item) -> bool:
    return item % 20 == 0


@gw.router
def is_review_required(item: Item) -> bool:
    return item == 150


@gw.node
def sum_squares(squares: list[Square]) -> Total:
    assert squares == sorted(squares)
    return Total(sum(squares))


@gw.node
def count_missed(missed: list[gw.Missed]) -> Total:
    return Total(len(missed))


@gw.node
def generate_text(job: Job) -> Text:
    return Text("é" * (job.size // 2))


@gw.llm(Text)
def ask(job: Job) -> str:
    return f"Say {job.number}."


@gw.llm(Text)
def ask_item(item: Item) -> str:
    return f"Say {item}."


chain = build_graph("chain", prepare, double, save)
doubling = build_graph("doubling", prepare, double)
large_value = build_graph("large_value", prepare, generate_text, save, output=Text)
model_call = build_graph("model_call", ask, output=Text)
model_call_first = build_graph("model_call_first", ask, prepare, double)
model_fan_out = build_graph("model_fan_out", split, gw.each(ask_item, limit=1000, concurrency=6), output=list[Text])
squares = build_graph("squares", split, gw.each(square, limit=1000), sum_squares)
two_at_a_time = build_graph("two_at_a_time", split, gw.each(visit_item, limit=1000, concurrency=2), output=None)

sampling_branch = gw.Graph("sampling_branch", input=Item, output=Square)
sampling_branch.chain(gw.START, square, is_sampled)
sampling_branch.branch(is_sampled, {True: save_item, False: gw.END})
sampling_branch.chain(save_item, gw.END)
large_fan_out = build_graph("large_fan_out", split, gw.each(sampling_branch, limit=10_000), sum_squares)

review_square = gw.review(Square, name="review_square")

spot_check_branch = gw.Graph("spot_check_branch", input=Item, output=Square)
spot_check_branch.chain(gw.START, square, is_review_required)
spot_check_branch.branch(is_review_required, {True: review_square, False: gw.END})
spot_check_branch.branch(review_square, default=gw.END)
one_item_reviewed = build_graph("one_item_reviewed", split, gw.each(spot_check_branch, limit=1000), sum_squares)

reviewed_branch = gw.Graph("reviewed_branch", input=Item, output=Square)
reviewed_branch.chain(gw.START, square, review_square)
reviewed_branch.branch(review_square, accept=save_item, reject=gw.DEAD_LETTER)
reviewed_branch.chain(save_item, gw.END)
all_items_reviewed = build_graph("all_items_reviewed", split, gw.each(reviewed_branch, limit=10), count_missed)

approve = gw.review(Total, name="approve")

approved = gw.Graph("approved", input=Job, output=Total, id=lambda job: f"approved-{job.number}")
approved.chain(gw.START, prepare, approve)
approved.branch(approve, default=gw.END)

reviewed = gw.Graph("reviewed", input=Job, output=Total, id=lambda job: f"reviewed-{job.number}")
reviewed.chain(gw.START, prepare, approve)
reviewed.branch(approve, accept=save, reject=gw.END)
reviewed.chain(save, gw.END)

review_with_deadline = gw.review(Total, name="review_with_deadline", deadline=1)
expiring = gw.Graph("expiring", input=Job, output=Total)
expiring.chain(gw.START, prepare, review_with_deadline)
expiring.branch(review_with_deadline, expired=double, default=gw.END)
expiring.chain(double, gw.END)

"""A graph with every kind of step, which logs its actions to a file, and the subprocesses that run it.

The dumps in `stores/` refer to `everything` and to the names of its nodes, so those names must not change.
"""

import multiprocessing
import os
import signal
from itertools import count
from pathlib import Path

import gatewright as gw
from gatewright import Engine  # Imported eagerly, so that the fork server preloads it.
from gatewright.testing import ScriptedModel
from tests.engine.factories import (
    Answer,
    Done,
    Item,
    Ticket,
    Total,
    answer,
    build_answering_graph,
    echo_prompt,
    gather,
    get_ticket_number,
    split,
)

# Forking a small, single-threaded server process takes only milliseconds.
process_context = multiprocessing.get_context("forkserver")
process_context.set_forkserver_preload([__name__, "psycopg"])


def append_to_log(log_path, *words):
    with open(log_path, "a") as log_file:
        print(*words, file=log_file)


def read_log(log_path, prefix=""):
    """Return the lines of the log that start with `prefix`."""
    lines = Path(log_path).read_text().splitlines() if Path(log_path).exists() else []
    return [line for line in lines if line.startswith(prefix)]


@gw.node
def prepare(ticket: Ticket, context: gw.Context) -> None:
    append_to_log(context.resources, "executed prepare#1")


@gw.node(max_calls=2)
async def ask_twice(ticket: Ticket, llm: gw.LLM) -> Answer:
    first_answer = await llm.ask("one", Answer)
    second_answer = await llm.ask("two", Answer)
    return Answer(text=first_answer.text + second_answer.text)


review = gw.review(Answer, name="look")


@gw.effect
def save(text: gw.Accepted[Answer], tx: gw.Tx) -> None:
    tx.execute("CREATE TABLE IF NOT EXISTS saved (text TEXT)")
    tx.execute("INSERT INTO saved VALUES (?)", (text.value.text,))


@gw.effect
def charge(ticket: Ticket, key: gw.Key, context: gw.Context) -> None:
    append_to_log(context.resources, "key", key)


@gw.effect
def mail(ticket: Ticket, context: gw.Context) -> None:
    append_to_log(context.resources, "mailed")


@gw.node
async def work(item: Item, context: gw.Context) -> Done:
    append_to_log(context.resources, f"executed work#1[{item.n}]/work#1")
    return Done(n=item.n)


everything = gw.Graph("everything", input=Ticket, output=Total, id=get_ticket_number)
everything.chain(gw.START, prepare, split, answer, ask_twice, review)
everything.branch(review, accept=save, reject=gw.DEAD_LETTER)
everything.chain(save, charge, mail, gw.each(work, limit=3, name="work", concurrency=1), gather, gw.END)


def create_logging_model(log_path):
    def reply(request):
        append_to_log(log_path, "requested", request.prompt)
        return echo_prompt(request)

    return ScriptedModel(reply)


def open_logging_engine(db, log_path, **options):
    return Engine(db, models=create_logging_model(log_path), resources=log_path, **options)


def run_to_completion(db, log_path, fault_hook=None):
    """Run `everything` and accept each review. The log decides whether an unconfirmed `mail` effect happened."""
    with open_logging_engine(db, log_path, fault_hook=fault_hook) as engine:
        while (run := engine.run(everything, Ticket(n=3))).status == "waiting":
            for open_review in engine.reviews():
                has_happened = open_review.kind == "effect" and "mailed" in read_log(log_path)
                engine.accept(open_review, happened=has_happened)
        return run


def run_until_killed(db, log_path, kill_index):
    """Run `everything`, log each fault point, and send SIGKILL to this process at the one with index `kill_index`."""
    indexes = count()

    def kill_at_index(fault_point, step_path):
        append_to_log(log_path, fault_point, step_path)
        if next(indexes) == kill_index:
            os.kill(os.getpid(), signal.SIGKILL)

    run_to_completion(db, log_path, kill_at_index)


def run_until_suspended(db, log_path):
    """Run `everything`, and suspend this process after `split` returns and before it is recorded."""

    def suspend_after_split(fault_point, step_path):
        if (fault_point, step_path) == ("step_returned", "split#1"):
            append_to_log(log_path, "suspended")
            # Not `os.kill`: another thread could receive the signal while this one continues into a commit.
            signal.raise_signal(signal.SIGSTOP)

    with open_logging_engine(db, log_path, fault_hook=suspend_after_split) as engine:
        append_to_log(log_path, "status", engine.run(everything, Ticket(n=3)).status)


def run_batch(db, log_path, ticket_numbers):
    with open_logging_engine(db, log_path) as engine:
        runs = engine.run_many(build_answering_graph(), [Ticket(n=n) for n in ticket_numbers], concurrency=4)
    assert {run.status for run in runs} == {"done"}


def start_process(function, *arguments):
    process = process_context.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process

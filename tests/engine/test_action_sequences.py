"""Random sequences of operator actions, reviewers' decisions and code changes.

No sequence may write an item twice, write it against a reviewer's decision, or drop it without a trace.
"""

import random
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta

from pydantic import BaseModel

import gatewright as gw
from tests.engine.factories import NO_WAIT, Done, Item, Ticket, Total, fetch_rows, gather, get_ticket_number, split

WIDTH = 2
WORK = ["all", *(f"{n}" for n in range(WIDTH)), *(f"{n}.{m}" for n in range(WIDTH) for m in range(WIDTH))]
FAULTS = ["rejected", "unsure", "unsure", "bug", "effect fails", "rejected after", "bug after", None, None, None]
ACTION_WEIGHTS = {
    "fork": 3,
    "redrive": 3,
    "queue": 1,
    "decide": 5,
    "resume": 2,
    "prune": 1,
    "change_faults": 3,
    "rename_fan_out": 1,
    "add_effects": 2,
    "run_again": 1,
    "correct": 1,
    "cancel": 0.3,
}


class Part(BaseModel):
    name: str
    edit_id: int = 0


def get_work_name(step_path):
    indexes = [segment.rpartition("[")[2][:-1] for segment in step_path.split("/")[:-1]]
    return ".".join(indexes) or "all"


class Simulation:
    """Each piece of work passes a gate, is written, and passes another. `faults` says where it goes wrong."""

    def __init__(self, engine, seed):
        self.engine = engine
        self.random = random.Random(seed)
        self.effect_parameters = self.random.choice([[gw.Key], [gw.Tx], []])
        self.has_effects = self.had_effects_from_start = seed % 3 > 0
        self.fan_out_name = "work"
        self.ticket = Ticket(n=WIDTH)
        self.keys_by_name = defaultdict(set)
        self.latest_decisions = {}
        """By work name, the id of the latest decided review and what a write must then look like."""
        self.violations = []
        self.has_cancelled = False
        self.change_faults()
        self.deploy()

    def get_verdict(self, name, suffix=""):
        fault = self.faults.get(name)
        assert fault != f"bug{suffix}"
        return gw.Reject("no") if fault == f"rejected{suffix}" else gw.Accept()

    def write(self, name, value, key_or_tx=None):
        assert self.faults.get(name) != "effect fails"
        review_id, decision = self.latest_decisions.get(name, (0, "accepted"))
        if decision == "rejected" or (decision == "edited" and value.edit_id != review_id):
            self.violations.append((name, review_id, decision))
        if self.effect_parameters == [gw.Tx]:
            key_or_tx.execute("INSERT INTO written VALUES (?)", (name,))
        else:
            self.keys_by_name[name].add(key_or_tx or object())

    def add_guarded_write(self, graph, contract, get_name, *then):
        """Return the first gate."""

        def check(value):
            name = get_name(value)
            return gw.Unsure("ask") if self.faults.get(name) == "unsure" else self.get_verdict(name)

        verdicts = gw.Accept | gw.Reject
        before = gw.gate(check, name="before", reads=[contract], returns=verdicts | gw.Unsure)
        look = gw.review(contract, name="look")
        write = gw.effect(
            lambda accepted, *rest: self.write(get_name(accepted.value), accepted.value, *rest),
            name="write",
            reads=[gw.Accepted[contract], *self.effect_parameters],
            returns=type(None),
        )
        after = gw.gate(
            lambda value: self.get_verdict(get_name(value), " after"), name="after", reads=[contract], returns=verdicts
        )
        accepted = write if self.has_effects else after
        graph.branch(before, accept=accepted, unsure=look, reject=gw.loop(before, attempts=2, then=gw.DEAD_LETTER))
        graph.branch(look, accept=accepted, reject=gw.DEAD_LETTER)
        if self.has_effects:
            graph.chain(write, after)
        graph.branch(after, accept=then[0], reject=gw.DEAD_LETTER)
        if len(then) > 1:
            graph.chain(*then)
        return before

    def deploy(self):
        def list_parts(item: Item) -> list[Part]:
            return [Part(name=f"{item.n}.{m}") for m in range(WIDTH)]

        @gw.node
        def finish(item: Item, missed: list[gw.Missed]) -> Done:
            return Done(n=item.n)

        leaf = gw.Graph("leaf", input=Part)
        leaf.chain(gw.START, self.add_guarded_write(leaf, Part, lambda part: part.name, gw.END))
        worker = gw.Graph("worker", input=Item, output=Done)
        inner = gw.each(leaf, limit=WIDTH, over=list_parts, concurrency=1)
        worker.chain(gw.START, self.add_guarded_write(worker, Item, lambda item: f"{item.n}", inner, finish, gw.END))
        renamed = {} if self.fan_out_name == "work" else {"work": self.fan_out_name}
        self.graph = graph = gw.Graph("sequence", input=Ticket, output=Total, id=get_ticket_number, renamed=renamed)
        work = gw.each(worker, limit=WIDTH, name=self.fan_out_name, concurrency=1)
        graph.chain(gw.START, split, work, gather, self.add_guarded_write(graph, Total, lambda _: "all", gw.END))
        self.engine.check(graph)

    def list_written(self):
        sent = [name for name, keys in self.keys_by_name.items() for _ in keys]
        return sorted(sent + [name for (name,) in fetch_rows(self.engine, "SELECT name FROM written")])

    def check_invariants(self):
        written = self.list_written()
        assert len(written) == len(set(written))
        assert self.violations == []

    def choose_run(self):
        return self.random.choice(fetch_rows(self.engine, "SELECT id FROM gw_runs ORDER BY key"))[0]

    def choose_dead_letters(self):
        letters = self.engine.dead_letters()
        return self.random.choice([None, [self.random.choice(letters).id]]) if letters else None

    def record_decision(self, review, decision):
        if review.kind == "gate":
            self.latest_decisions[get_work_name(review.place)] = review.id, decision

    def accept(self, review):
        self.record_decision(review, "accepted")
        self.engine.accept(review)

    def fork(self):
        run = self.choose_run()
        at = self.random.choice([None, *(step.place for step in self.engine.steps(run))])
        self.engine.fork(run, at, replace=self.random.random() < 0.4, start=self.random.random() < 0.7)

    def redrive(self):
        self.engine.redrive(self.choose_dead_letters())

    def queue(self):
        self.engine.requeue(self.choose_dead_letters())

    def decide(self):
        if not (reviews := self.engine.reviews()):
            return
        review, draw = self.random.choice(reviews), self.random.random()
        if review.kind == "gate" and draw < 0.4:
            self.record_decision(review, "rejected")
            self.engine.reject(review)
        elif review.kind == "gate" and review.type == "Part" and draw < 0.7:
            self.record_decision(review, "edited")
            self.engine.accept(review, edit={"edit_id": review.id})
        else:
            self.accept(review)
        if draw * 10 % 1 < 0.7:
            self.engine.resume()

    def resume(self):
        self.engine.resume()

    def cancel(self):
        self.engine.cancel(self.choose_run())
        self.has_cancelled = True

    def prune(self):
        self.engine.prune(older_than=timedelta(0))
        self.engine.run_many(self.graph, [self.ticket], keep=True)

    def change_faults(self):
        self.faults = {name: self.random.choice(FAULTS) for name in WORK}

    def rename_fan_out(self):
        self.fan_out_name = "renamed_work"
        self.deploy()

    def add_effects(self):
        self.has_effects = True
        self.deploy()

    def run_again(self):
        self.engine.run_many(self.graph, [self.ticket], again=True)

    def correct(self):
        corrected = Ticket(n=WIDTH, text=self.ticket.text + "!")
        if self.engine.run_many(self.graph, [corrected], corrected=True, keep=True)[0].created:
            self.ticket = corrected

    def finish_all_work(self):
        """Do what an operator would once every fault is fixed."""
        self.faults = {}
        self.add_effects()
        for _ in range(10):
            for review in self.engine.reviews():
                self.accept(review)
            paused = [run for run in self.engine.resume() if run.status == "paused"]
            assert not (paused and self.had_effects_from_start), paused
            for run in paused:  # Its record lacks the effects that were added before its later steps.
                self.engine.cancel(run)
                self.has_cancelled = True
            for letter in self.engine.dead_letters():
                with suppress(gw.Refused):
                    self.engine.redrive(letter)
            if not self.list_written():
                with suppress(gw.Refused):
                    self.run_again()


def run_sequence(db, seed):
    with gw.Engine(db, retry=NO_WAIT) as engine:
        with engine.database.transaction() as connection:
            connection.execute("CREATE TABLE written (name TEXT)")
        simulation = Simulation(engine, seed)
        engine.run(simulation.graph, simulation.ticket)
        for action in simulation.random.choices(list(ACTION_WEIGHTS), list(ACTION_WEIGHTS.values()), k=25):
            with suppress(gw.Refused):
                getattr(simulation, action)()
            simulation.check_invariants()
        simulation.finish_all_work()
        simulation.check_invariants()
        written = simulation.list_written()
        assert written or simulation.has_cancelled, "Work that had no effect can always run again."
        # Where two forks have each written a part, neither can finish, and the rest stays among the dead letters.
        letter_names = {get_work_name(letter.place) for letter in engine.dead_letters()}
        lost = [name for name in WORK if name not in written and not letter_names & {name, name[0], "all"}]
        # Steps that finished before the effects were added stand, and a cancelled run stays cancelled.
        assert not lost or simulation.has_cancelled or not simulation.had_effects_from_start
        run = engine.get(str(WIDTH))
        if run.status == "done" and run.output and not (letter_names or simulation.has_cancelled):
            assert run.output.done == list(range(WIDTH)) or run.linked


def test_no_sequence_of_actions_doubles_work_loses_it_or_overrules_a_reviewer(new_db):
    for seed in [*range(10), 140, 215, 348, 632, 639, 1198, 1734, 2954]:  # The later ones reach rare states.
        run_sequence(new_db(), seed)

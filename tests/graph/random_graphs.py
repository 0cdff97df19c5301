"""A generator of valid and nearly valid random graphs, whose nodes take their outcomes from a `Scenario`."""

import random
from dataclasses import dataclass, field, make_dataclass
from typing import Literal

import gatewright as gw
from gatewright.models.protocol import Model, ModelError, Reply

# `tainted` tracks model output at run time, as an oracle for the static taint analysis.
TYPES = [make_dataclass(name, [("checksum", int), ("tainted", bool)], frozen=True) for name in "ABCD"]
INPUT_TYPE = TYPES[0]
MAX_ITEMS = 2


class InjectedError(Exception):
    pass


@dataclass
class Scenario:
    """Selects every outcome of one run, and records its effects and each violated guarantee."""

    seed: int = 0
    failure_probability: float = 0.0
    effects: list = field(default_factory=list)
    violations: list = field(default_factory=list)

    def __post_init__(self):
        self.random = random.Random(self.seed)

    def choose_outcome(self, name, options, inputs):
        return self.random.choice(options)

    def should_fail(self):
        return self.random.random() < self.failure_probability

    def generate_answer(self):
        return self.random.randrange(100)


class ScenarioModel(Model):
    name = "scenario"

    def __init__(self, random_graph):
        self.random_graph = random_graph

    async def complete(self, request):
        scenario = self.random_graph.scenario
        if scenario.should_fail():
            category = scenario.random.choice(["transient", "rate_limit", "malformed", "refused"])
            if category != "malformed":
                raise ModelError(category, "injected")
            return Reply("injected")
        if "criterion_1" in request.schema["properties"]:
            is_met = scenario.choose_outcome(request.node, ["accept", "reject"], ()) == "accept"
            return Reply(f'{{"reason": "tainted", "criterion_1": {str(is_met).lower()}}}')
        return Reply(f'{{"checksum": {scenario.generate_answer()}, "tainted": true}}')


def is_tainted(value):
    match value:
        case None | gw.Accepted():
            return False
        case gw.Rejected():
            return value.value.tainted or "tainted" in value.reason
        case gw.Missed() | gw.Failure():
            return "tainted" in value.reason
        case list():
            return any(map(is_tainted, value))
    return value.tainted


def add_values(old, new):
    return type(old)(old.checksum + new.checksum, old.tainted or new.tainted)


def exclude_type(annotations, value_type):
    """Return `annotations` without `value_type` and `gw.Accepted[value_type]`."""
    return [annotation for annotation in annotations if annotation not in (value_type, gw.Accepted[value_type])]


class RandomGraph:
    """A random graph, and the scenario of its current run."""

    def __init__(self, seed, *, max_length=5, depth=2, jump_probability=0.15, has_fan_outs=True):
        self.random = random.Random(seed)
        self.max_length, self.jump_probability, self.has_fan_outs = max_length, jump_probability, has_fan_outs
        self.scenario = Scenario()
        self.features = set()
        self.name_count = 0
        self.graph, _ = self.build_graph(INPUT_TYPE, [INPUT_TYPE], depth)

    def sample_bool(self, probability):
        return self.random.random() < probability

    def allocate_name(self, kind):
        self.name_count += 1
        self.features.add(kind)
        return f"{kind}{self.name_count}"

    def sample_reads(self, available_types, first_type=None):
        candidates = (
            available_types
            if self.sample_bool(0.96)
            else [*TYPES, gw.Accepted[TYPES[1]], gw.Rejected[TYPES[1]], gw.Failure]
        )
        reads = self.random.sample(candidates, min(len(candidates), self.random.randint(0, 2)))
        reads = [read | None if self.sample_bool(0.15) else read for read in reads if read is not first_type]
        return [first_type, *reads] if first_type else reads

    def build_function(self, name, reads, outcomes, is_effect=False):
        def run_node(*values):
            scenario = self.scenario
            for read, value in zip(reads, values, strict=True):
                if value is None and type(None) not in getattr(read, "__args__", ()):
                    scenario.violations.append(f"{name} lacks {read}")
            tainted = is_tainted(list(values))
            if is_effect:
                scenario.effects.append((name, repr(values)))
                if tainted:
                    scenario.violations.append(f"{name} received unchecked {values}")
            if scenario.should_fail():
                raise InjectedError("injected tainted" if tainted else "injected")
            outcome = scenario.choose_outcome(name, outcomes, values) if len(outcomes) > 1 else outcomes[0]
            reason = "tainted" if tainted else "clean"
            checksum = sum(getattr(value, "checksum", 1) for value in values) % 100
            if outcome in TYPES:
                return outcome(checksum, tainted)
            if isinstance(outcome, tuple):
                return [outcome[0](checksum + index, tainted) for index in range(outcome[1])]
            constructors = {"accept": gw.Accept, "reject": gw.Reject, "unsure": gw.Unsure, gw.Stop: gw.Stop}
            return constructors[outcome](reason) if outcome in constructors else outcome

        return run_node

    def build_worker(self, available_types, first_type=None):
        """Return a node with one result type, and that type."""
        result_type, reads = self.random.choice(TYPES), self.sample_reads(available_types, first_type)
        if self.sample_bool(0.45):
            name = self.allocate_name("llm")
            function = self.build_function(name, reads, ["a prompt"])
            return gw.llm(result_type, function, name=name, reads=reads), result_type
        if self.sample_bool(0.15):
            name = self.allocate_name("llm_client")
            function = self.build_llm_function(name, first_type or INPUT_TYPE, result_type)
            return gw.node(function, name=name, max_calls=2), result_type
        name, may_stop = self.allocate_name("node"), self.sample_bool(0.2)
        function = self.build_function(name, reads, [result_type, gw.Stop] if may_stop else [result_type])
        returns = result_type | gw.Stop if may_stop else result_type
        return gw.node(function, name=name, reads=reads, returns=returns), result_type

    def build_llm_function(self, name, first_type, result_type):
        async def ask(value: first_type, llm: gw.LLM) -> result_type:
            answer = result_type(0, value.tainted)
            for _ in range(self.scenario.choose_outcome(name, [0, 1, 2], ())):
                answer = await llm.ask("a prompt", result_type)
            if self.scenario.should_fail():
                raise gw.Transient("injected")
            return answer

        return ask

    def build_branch(self, available_types, depth, first_type=None):
        if depth and self.sample_bool(0.5):
            return self.build_graph(
                first_type or self.random.choice([annotation for annotation in available_types if annotation in TYPES]),
                available_types,
                depth - 1,
            )
        return self.build_worker(available_types, first_type)

    def build_gate(self, subject, available_types):
        name = self.allocate_name("gate")
        if self.sample_bool(0.35):
            return gw.judge(subject, "It is fine.", name=name)
        reads = self.sample_reads(available_types, subject)
        outcomes = ["accept", "reject", *(["unsure"] if self.sample_bool(0.2) else [])]
        returns = gw.Verdict if len(outcomes) == 3 else gw.Accept | gw.Reject
        return gw.gate(self.build_function(name, reads, outcomes), name=name, reads=reads, returns=returns)

    def build_steps(self, available_types, depth):
        """Return the next nodes of the main path, and update `available_types` with their results."""

        def add_result(result_type):
            available_types[:] = [*exclude_type(available_types, result_type), result_type]

        value_types = [annotation for annotation in available_types if annotation in TYPES]
        kinds = ["worker"] * 3 + ["gate"] * 3 + ["router", "effect", "effect"]
        kinds += ["graph", *(["each", "parallel"] if self.has_fan_outs else [])] if depth else []
        match self.random.choice(kinds):
            case "worker":
                node, result_type = self.build_worker(available_types)
                add_result(result_type)
                return [node]
            case "gate":
                subject = value_types[-1] if self.sample_bool(0.7) else self.random.choice(value_types)
                available_types[:] = dict.fromkeys([*available_types, gw.Accepted[subject]])
                return [self.build_gate(subject, available_types[:-1])]
            case "router":
                name, reads = self.allocate_name("router"), self.sample_reads(available_types)
                function = self.build_function(name, reads, ["x", "y", "z"])
                return [gw.router(function, name=name, reads=reads, returns=Literal["x", "y", "z"])]
            case "effect":
                accepted_types = [
                    annotation
                    for annotation in available_types
                    if getattr(annotation, "__origin__", None) is gw.Accepted
                ]
                name = self.allocate_name("effect")
                reads = self.sample_reads(accepted_types if self.sample_bool(0.5) else available_types)
                function = self.build_function(name, reads, [None], is_effect=True)
                return [gw.effect(function, name=name, reads=reads, returns=type(None))]
            case "graph":
                node, result_type = self.build_graph(self.random.choice(value_types), available_types, depth - 1)
                add_result(result_type)
                return [node]
            case "each":
                item_type = self.random.choice(TYPES)
                name, reads = self.allocate_name("items"), self.sample_reads(available_types)
                function = self.build_function(name, reads, [(item_type, length) for length in range(MAX_ITEMS + 1)])
                items_node = gw.node(function, name=name, reads=reads, returns=list[item_type])
                branch_types = [*exclude_type(available_types, item_type), item_type]
                worker, result_type = self.build_branch(branch_types, depth, item_type)
                add_result(list[result_type])
                nodes = [items_node, gw.each(worker, limit=MAX_ITEMS, name=self.allocate_name("each"))]
            case _:
                left, left_type = self.build_branch(available_types, depth)
                right, right_type = self.build_branch(available_types, depth)
                for result_type in [list[left_type]] if left_type is right_type else [left_type, right_type]:
                    add_result(result_type)
                if left_type is right_type and len(value_types) > 1:
                    available_types[:] = exclude_type(available_types, left_type)
                nodes = [gw.parallel(left, right, name=self.allocate_name("parallel"))]
        add_result(list[gw.Missed])
        if self.sample_bool(0.9):
            name, reads, result_type = self.allocate_name("read_missed"), [list[gw.Missed]], self.random.choice(TYPES)
            nodes.append(
                gw.node(self.build_function(name, reads, [result_type]), name=name, reads=reads, returns=result_type)
            )
            add_result(result_type)
        return nodes

    def build_graph(self, input_type, enclosing_types, depth):
        available_types, nodes = list(dict.fromkeys([*enclosing_types, input_type])), []
        for _ in range(self.random.randint(1, self.max_length if input_type is INPUT_TYPE else 3)):
            nodes += self.build_steps(available_types, depth)
        output = [annotation for annotation in available_types if annotation in TYPES][-1]
        options = {}
        result_types = [
            contract.type
            for node in nodes
            for contract in node.signature.outcomes.values()
            if contract and contract.type in TYPES
        ]
        if result_types and self.sample_bool(0.3):
            self.features.add("reducer")
            options["reducers"] = {self.random.choice(result_types): add_values}
        if self.sample_bool(0.25):
            self.features.add("max_steps")
            options["max_steps"] = self.random.randint(len(nodes), 3 * len(nodes) + 1)
        graph = gw.Graph(self.allocate_name("graph"), input=input_type, output=output, **options)
        main_path = [*nodes, gw.END]
        graph.chain(gw.START, nodes[0])

        def sample_target(index):
            forward_target = self.random.choice(
                [gw.DEAD_LETTER, main_path[index + 1], self.random.choice(main_path[index + 1 :])]
            )
            back_target = self.random.choice(nodes if self.sample_bool(self.jump_probability) else nodes[: index + 1])
            if "max_steps" in options and self.sample_bool(0.3):
                return back_target
            if self.sample_bool(0.4):
                return forward_target
            self.features.add("loop")
            exit_target = (
                self.random.choice(main_path) if self.sample_bool(self.jump_probability / 3) else forward_target
            )
            return gw.loop(back_target, attempts=self.random.randint(1, 3), then=exit_target)

        for index, node in enumerate(nodes):
            outcomes = list(node.signature.outcomes)
            if len(outcomes) == 1:
                forced_loop = gw.loop(self.random.choice(nodes[: index + 1]), attempts=2, then=main_path[index + 1])
                graph.chain(node, forced_loop if self.sample_bool(self.jump_probability / 2) else main_path[index + 1])
            elif self.sample_bool(0.3):
                graph.branch(node, {outcomes[0]: main_path[index + 1]}, default=sample_target(index))
            else:
                graph.branch(
                    node,
                    {outcomes[0]: main_path[index + 1]} | {outcome: sample_target(index) for outcome in outcomes[1:]},
                )
            if self.sample_bool(0.12):
                self.features.add("on_failure")
                graph.on_failure(node, sample_target(index))
        return graph, output


def generate_valid_graph(seed, **options):
    """Return the first `RandomGraph` derived from `seed` that passes its checks, and its proof."""
    for attempt in range(1000):
        random_graph = RandomGraph(seed * 1000 + attempt, **options)
        try:
            return random_graph, random_graph.graph.check()
        except gw.GraphError:
            continue
    raise AssertionError(f"No valid graph was generated for seed {seed}.")

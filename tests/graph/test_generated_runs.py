"""The guarantees of `check`, verified by running random valid graphs on the engine."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

import gatewright as gw
from tests.graph.random_graphs import INPUT_TYPE, Scenario, ScenarioModel, generate_valid_graph

example_limit = settings(max_examples=120)
seeds = st.integers(0, 10**6)
RETRY = gw.Retry(malformed=1, rate_limit=1, transient=1, backoff=0, max_backoff=0)


def run_scenarios(random_graph, scenarios):
    random_graph.graph.retry = RETRY
    with gw.Engine(db=None, models={"default": ScenarioModel(random_graph)}) as engine:
        for scenario in scenarios:
            random_graph.scenario = scenario
            yield scenario, engine.run(random_graph.graph, INPUT_TYPE(1, False))


@example_limit
@given(seeds)
def test_runs_satisfy_availability_call_bound_and_taint_guarantees(seed):
    random_graph, _ = generate_valid_graph(seed)
    calls = random_graph.graph.check(retry=RETRY).calls
    scenarios = [Scenario(index, probability) for index in range(3) for probability in (0, 0.25)]
    for scenario, run in run_scenarios(random_graph, scenarios):
        assert not scenario.violations
        # A failed effect waits for a review before it is retried.
        assert run.status in ("done", "stopped", "failed") or (run.status == "waiting" and scenario.failure_probability)
        assert run.calls <= calls.max_with_retries
        if run.status == "failed":
            assert scenario.failure_probability or run.reason_code == "max_steps"
            assert "state has no" not in run.reason
        # A nested graph that reaches max_steps takes its failure edge, so only max_with_retries applies.
        if not scenario.failure_probability and not {"max_steps", "on_failure"} <= random_graph.features:
            assert run.calls <= calls.max
            assert run.status == "failed" or run.calls >= calls.min


class ScriptedScenario(Scenario):
    """Selects options by the indexes in `script`, then always the first. Records the option count of each choice."""

    def __init__(self, script):
        super().__init__()
        self.script, self.option_counts = script, []

    def choose_outcome(self, name, options, inputs):
        if len(self.option_counts) == len(self.script):
            self.script.append(0)
        self.option_counts.append(len(options))
        return options[self.script[len(self.option_counts) - 1]]


def enumerate_scenarios(max_count):
    script = []
    for _ in range(max_count):
        yield (scenario := ScriptedScenario(script))
        while script and script[-1] + 1 == scenario.option_counts[len(script) - 1]:
            script.pop()
        if not script:
            return
        script[-1] += 1


def test_bounds_are_attained_by_runs():
    exhaustive_count = 0
    for seed in range(100):
        random_graph, proof = generate_valid_graph(seed, max_length=4, depth=1, has_fan_outs=False)
        if {"max_steps", "on_failure"} <= random_graph.features or not proof.calls.max:
            continue
        runs = [run for _, run in run_scenarios(random_graph, enumerate_scenarios(60))]
        if len(runs) < 60:
            exhaustive_count += 1
            assert max(run.calls for run in runs) == proof.calls.max
            assert min((run.calls for run in runs if run.status != "failed"), default=0) == proof.calls.min
    assert exhaustive_count > 30


class RejectingScenario(Scenario):
    """Every gate rejects, and other nodes depend only on their inputs. The seed affects only the model's answers."""

    def choose_outcome(self, name, options, inputs):
        if name.startswith("gate"):
            return "reject"
        return random.Random(f"{name}{inputs}").choice(options)


def test_effects_are_independent_of_unaccepted_model_answers():
    compared_count = 0
    for seed in range(400):
        random_graph, proof = generate_valid_graph(seed, max_length=6)
        if not (proof.guards and proof.calls.max) or "max_steps" in random_graph.features:
            continue
        effect_logs = [
            sorted(scenario.effects) for scenario, _ in run_scenarios(random_graph, map(RejectingScenario, range(4)))
        ]
        assert all(effects == effect_logs[0] for effects in effect_logs), seed
        compared_count += bool(effect_logs[0])
    assert compared_count > 20

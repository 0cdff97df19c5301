"""The benchmark harness. These tests need no peer library and assert no timing."""

import pytest

import gatewright as gw
from benchmarks.comparison.report import format_report
from benchmarks.comparison.results import Results
from benchmarks.comparison.scenarios import ARUN, GROUPS, RUN, SCENARIOS, select_scenarios
from benchmarks.comparison.trial import Trial, measure_trial
from benchmarks.comparison.workloads import EXPECTED_RESULTS
from benchmarks.harness import Sample


@pytest.mark.parametrize("key", ["chain-def", "durable-async", "fan-out-durable", "concurrent", "reducer"])
@pytest.mark.parametrize("interface", [ARUN, RUN])
def test_gatewright_contender_returns_expected_results(key, interface, tmp_path):
    [trial] = SCENARIOS[key].list_trials(interface)
    sample = measure_trial(trial._replace(size=25), tmp_path)
    assert (sample.store_bytes > 0) == (trial.database == "sqlite")


@pytest.mark.parametrize("key", ["postgres-chain", "postgres-concurrent"])
def test_gatewright_contender_uses_postgres(key, tmp_path, postgres_db):
    [trial] = SCENARIOS[key].list_trials(ARUN)
    measure_trial(trial._replace(size=3), tmp_path, postgres_db)
    with gw.Engine(postgres_db) as engine:
        assert [run.status for run in engine.runs()] == ["done"] * 6  # The warm-up and the measurement.


def test_missing_result_aborts_benchmark(tmp_path, monkeypatch):
    monkeypatch.setitem(EXPECTED_RESULTS, "fan_out", lambda size: [0, 2, 4])
    with pytest.raises(SystemExit, match="Result 2 is None, expected 4"):
        measure_trial(Trial("gatewright", "fan_out", "run", size=2), tmp_path)


def test_selection_accepts_rows_and_groups():
    assert list(select_scenarios(["email", "postgres"])) == ["email", *GROUPS["postgres"]]
    assert select_scenarios([]) == SCENARIOS


def test_speedup_uses_fastest_variant_of_fastest_peer():
    results = Results(select_scenarios(["concurrent"], has_scaling=False), clock="wall")
    scenario = results.scenarios["concurrent"]
    seconds_by_variant = {"arun_many": 1, "run_many": 2, "sqlite3": 9, "aiosqlite": 4, "default": 20}
    for trial in scenario.list_trials(*scenario.contenders):
        results.samples[trial] += [Sample(seconds_by_variant[trial.variant] * factor, 0) for factor in (0.5, 1, 7)]
    assert "| 4.00 / 2.00 |" in format_report(results)


@pytest.mark.parametrize("speedup", [1.2, 2.05, 3])
def test_confidence_interval_contains_true_speedup(speedup):
    results = Results(select_scenarios(["chain-def"], has_scaling=False), clock="wall")
    scenario = results.scenarios["chain-def"]
    for trial in scenario.list_trials(*scenario.contenders):
        base_seconds = 1 if trial.module == "gatewright" else speedup
        results.samples[trial] += [Sample(base_seconds * (1 + index / 35), 0) for index in range(35)]
    lower_bound, upper_bound = results.compute_speedup_interval(scenario, ARUN)
    assert 0.8 * speedup < lower_bound < speedup < upper_bound < 1.2 * speedup
    assert f"| 35 | {lower_bound:.2f} to {upper_bound:.2f} |" in format_report(results)

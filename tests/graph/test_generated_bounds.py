"""The call bounds of random graphs, compared with a brute-force search of every run."""

from collections import Counter
from functools import cache
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

import gatewright as gw
from gatewright.graph.checks.call_bounds.weighted_graph import SearchLimit
from tests.graph.random_graphs import generate_valid_graph

example_limit = settings(max_examples=150)
RETRY = gw.Retry(malformed=1, rate_limit=0, transient=1)


def select_extremes(results):
    """Return the (status, calls) pairs with the minimum and the maximum calls for each status."""
    counts_by_status = {}
    for status, count in results:
        counts_by_status.setdefault(status, []).append(count)
    return {(status, select(counts)) for status, counts in counts_by_status.items() for select in (min, max)}


def compute_step_results(node, with_retries):
    """Return the extreme (status, calls) pairs of one step. The status is done, stopped or failed."""
    if node.kind == "graph":
        return compute_run_results(node, with_retries)
    if node.kind in ("each", "parallel"):
        groups = (
            [node.bodies]
            if node.kind == "parallel"
            else [[node.body] * item_count for item_count in range(node.limit + 1)]
        )
        combinations = [
            runs for group in groups for runs in product(*(compute_run_results(body, with_retries) for body in group))
        ]
        results = {
            ("failed" if "failed" in dict(runs) else "done", sum(calls for _, calls in runs)) for runs in combinations
        }
    else:
        if not node.needs_model:
            call_counts, retry_factor = [0], 1
        elif node.request_template:
            call_counts, retry_factor = [1], 3
        else:
            call_counts, retry_factor = [0, node.max_calls], 6
        factor = retry_factor if with_retries else 1
        statuses = ["done", *(["stopped"] if node.signature.may_stop else [])]
        results = {(end_status, count * factor) for end_status in statuses for count in call_counts}
    return select_extremes(results)


@cache
def compute_run_results(graph, with_retries):
    routing_table = graph.routing_table

    @cache
    def compute_suffix_results(node, counts, step_count):
        if node in (gw.END, gw.DEAD_LETTER):
            return {("done" if node is gw.END else "stopped", 0)}
        if step_count == graph.max_steps:
            return {("failed", 0)}
        results = set()
        step_results = compute_step_results(node, with_retries)
        for status, calls in step_results | {("failed", calls) for _, calls in step_results if with_retries}:
            routes = set(routing_table.routes[node.name].values()) if status == "done" else set()
            if status != "done":
                results.add((status, calls))
            if status == "failed" and with_retries and node.name in routing_table.on_failure:
                routes = {routing_table.on_failure[node.name]}
            for route in routes:
                attempt_counts = Counter(dict(counts))
                if route.attempts:
                    attempt_counts[route] = min(attempt_counts[route] + 1, route.attempts)
                suffix_results = compute_suffix_results(
                    route.get_target(attempt_counts[route]),
                    frozenset(attempt_counts.items()),
                    step_count + bool(graph.max_steps),
                )
                results |= {(end_status, calls + suffix_calls) for end_status, suffix_calls in suffix_results}
        return select_extremes(results)

    return compute_suffix_results(routing_table.start.target, frozenset(), 0)


def compute_expected_bounds(graph):
    runs = compute_run_results(graph, with_retries=False)
    min_calls = min((calls for status, calls in runs if status != "failed"), default=0)
    return (
        min_calls,
        max(calls for _, calls in runs),
        max(calls for _, calls in compute_run_results(graph, with_retries=True)),
    )


@example_limit
@given(st.integers(0, 10**6), st.sampled_from([{}, {"max_length": 8, "depth": 0, "jump_probability": 0.5}]))
def test_bounds_match_brute_force_search(seed, options):
    random_graph, _ = generate_valid_graph(seed, **options)
    proof = random_graph.graph.check(retry=RETRY)
    assert proof.calls.exact
    expected_bounds = compute_expected_bounds(random_graph.graph)
    assert (proof.calls.min, proof.calls.max, proof.calls.max_with_retries) == expected_bounds
    assert proof.refuses_early == (("stopped", 0) in compute_run_results(random_graph.graph, with_retries=False))


def test_bounds_hold_when_search_limit_is_zero(monkeypatch):
    monkeypatch.setattr(SearchLimit, "get_max_work", lambda *_: 0)
    inexact_count = 0
    for seed in range(150):
        random_graph, _ = generate_valid_graph(seed, max_length=7, depth=1, jump_probability=0.5)
        proof = random_graph.graph.check(retry=RETRY)
        min_calls, max_calls, max_requests = expected_bounds = compute_expected_bounds(random_graph.graph)
        if proof.calls.exact:
            assert (proof.calls.min, proof.calls.max, proof.calls.max_with_retries) == expected_bounds
        else:
            inexact_count += 1
            assert proof.calls.max >= max_calls
            assert proof.calls.max_with_retries >= max_requests
            assert proof.calls.min <= min_calls or all(
                end_status == "failed" for end_status, _ in compute_run_results(random_graph.graph, with_retries=False)
            )
            assert proof.warnings[-1].code == "inexact_bounds"
    assert inexact_count > 10


def test_generator_covers_every_feature():
    features = Counter(feature for seed in range(150) for feature in generate_valid_graph(seed)[0].features)
    for feature in ("loop", "each", "parallel", "reducer", "effect", "llm", "gate", "on_failure", "max_steps"):
        assert features[feature] >= 12, features

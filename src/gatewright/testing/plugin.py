"""The pytest plugin. Every project that has Gatewright installed loads it, so it imports the rest only on demand."""

import os
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:  # pytest inspects each of a plugin's names, which would trigger a lazy import.
    from gatewright.testing.clock import FakeClock

# In the environment, so that it also holds in the processes that a test starts.
_REAL_MODELS_VARIABLE = "GATEWRIGHT_REAL_MODELS"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gatewright")
    group.addoption("--edge-coverage", action="store_true", help="List the graphs' edges that no test took.")
    group.addoption(
        "--edges-fail-under", type=float, metavar="PERCENT", help="Fail if the tests take fewer of the edges."
    )
    parser.addini("gatewright_edges_fail_under", "The default for --edges-fail-under.")
    parser.addini("gatewright_graphs", "The graphs whose edges count, as file.py:name or module:name.", "linelist")
    parser.addini("gatewright_real_models", "Let every test call real models.", "bool", default=False)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "real_models: let this test call real models through Gatewright")
    # From here on, so that imports and fixtures are covered too.
    environment = pytest.MonkeyPatch()
    environment.setenv(_REAL_MODELS_VARIABLE, "1" if config.getini("gatewright_real_models") else "0")
    config.add_cleanup(environment.undo)

    threshold = config.getoption("edges_fail_under")
    if threshold is None:
        threshold = config.getini("gatewright_edges_fail_under")
    if threshold != "" or config.getoption("edge_coverage"):
        from gatewright.testing.edge_report import EdgeReport

        config.pluginmanager.register(EdgeReport(config, threshold), "gatewright-edges")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    if os.environ.get(_REAL_MODELS_VARIABLE) == "1" or item.get_closest_marker("real_models") is None:
        return (yield)
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv(_REAL_MODELS_VARIABLE, "1")
        return (yield)


@pytest.fixture
def fake_clock() -> FakeClock:
    """A clock for `gatewright.Engine(clock=...)` whose waits take no real time."""
    from gatewright.testing.clock import FakeClock

    return FakeClock()

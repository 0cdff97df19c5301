"""Registers the server fixtures, the Hypothesis profile and the `--no-skips` option."""

import signal

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.servers"]

# A background job inherits an ignored SIGINT, and `nohup` an ignored SIGHUP. So would the subprocesses of the tests.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

# Fixed examples and no deadline, so that results depend on neither a random seed nor the machine's load.
settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the suite if a test is skipped")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.option.no_skips and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED

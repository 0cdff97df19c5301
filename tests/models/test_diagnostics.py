"""The model checks of `gatewright doctor`."""

import asyncio

import pytest

from gatewright.models.diagnostics import diagnose_model
from tests.models.loopback import BAD_KEY, LoopbackServer


@pytest.fixture(autouse=True)
def disable_proxy(monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)


def test_request_is_sent_only_with_call(server):
    results = asyncio.run(diagnose_model(server.build_settings()))
    assert all(result.ok for result in results)
    assert server.requests == []
    results_with_call = asyncio.run(diagnose_model(server.build_settings(), call=True))
    assert [result.ok for result in results_with_call] == [True] * (len(results) + 1)
    assert len(server.requests) == 1


def test_rejected_key_is_reported_with_a_separate_fix(server):
    server.set_script(BAD_KEY)
    result = asyncio.run(diagnose_model(server.build_settings(), call=True))[-1]
    assert not result.ok
    assert "401" in result.text
    assert "api_key_env" in result.fix
    assert result.fix not in result.text


def test_problems_of_the_model_and_its_fallback_are_reported():
    with LoopbackServer() as stopped_server:
        settings = stopped_server.build_settings(fallbacks={"model": "anthropic:any", "api_key_env": "UNSET_KEY"})
    connection_problem, key_problem = (result for result in asyncio.run(diagnose_model(settings)) if not result.ok)
    assert f"127.0.0.1:{stopped_server.port}" in connection_problem.text
    assert connection_problem.fix
    assert "export UNSET_KEY=" in key_problem.fix

"""The project directories in which the command-line tests run."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.cli.driver import run_cli
from tests.cli.helpers import triage_ticket, unload_modules, write_orders
from tests.models.loopback import LoopbackServer


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty current directory. The modules that are imported from it are unloaded after the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    unload_modules(tmp_path)


@pytest.fixture
def shop(working_directory):
    """The current directory, with a copy of shop.py."""
    shutil.copy(Path(__file__).with_name("shop.py"), working_directory)
    return working_directory


@pytest.fixture
def shop_with_runs(shop):
    """`shop` after a batch in which run 1 is done, runs 2 and 3 failed, and runs 4 to 6 wait for reviews 1 to 3."""
    write_orders("1,pen,2", "2,broken,1", "3,broken,1", "4,car,9000", "5,van,8000", "6,bus,7000")
    run_cli("run shop.py orders.csv --concurrency 1")
    return shop


@pytest.fixture
def server(working_directory, monkeypatch):
    """A mock model server for the starter project, which this fixture creates. Each call costs $0.002."""
    with LoopbackServer(triage_ticket) as mock_server:
        for name, value in mock_server.env.items():
            monkeypatch.setenv(name, value)
        Path("gatewright.toml").write_text(
            f'[models]\ndefault = {{ model = "{mock_server.model}", input_price = 100, output_price = 200 }}\n'
        )
        assert run_cli("init").status == 0
        yield mock_server

import pytest

from tests.models.loopback import LoopbackServer


@pytest.fixture
def server():
    with LoopbackServer() as server:
        yield server

import pytest

import gatewright as gw
from gatewright.knowledge import Knowledge


@pytest.fixture
def kg(db):
    with gw.Engine(db=db) as engine:
        yield Knowledge(engine)

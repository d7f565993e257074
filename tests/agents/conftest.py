import pytest

from support.agents import Desk


@pytest.fixture
def desk():
    with Desk() as desk:
        yield desk

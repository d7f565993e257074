import httpx
import pytest

from support.pages import app
from waitpoint_local import Sandbox


@pytest.fixture(scope="module")
def shared_box():
    with Sandbox(app) as box:
        yield box


@pytest.fixture
def box(shared_box):
    yield shared_box
    shared_box.faults.clear()
    errors, shared_box.errors[:] = list(shared_box.errors), []
    assert errors == []


@pytest.fixture
def new_http():
    """Makes clients that each keep their own cookies, as separate browsers do."""
    clients = []

    def new():
        # Everything here is plain HTTP on loopback, and loading certificates is slow.
        clients.append(httpx.Client(trust_env=False, verify=False, timeout=60))
        return clients[-1]

    yield new
    for client in clients:
        client.close()


@pytest.fixture
def http(new_http):
    return new_http()

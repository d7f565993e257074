import pytest

from waitpoint._store import Table
from waitpoint._tokens import outbox, wake


@pytest.fixture(params=["removed write condition", "dropped wake-up"])
def planted_fault(request, monkeypatch):
    """Break the kit on purpose, to show that a proof can fail."""
    if request.param == "removed write condition":
        update = Table.update

        def careless(self, *args, when=None, **more):
            return update(self, *args, when=None if "rev" in (when or {}) else when, **more)

        monkeypatch.setattr(Table, "update", careless)
    else:
        # The stream no longer wakes a run, which leaves only the answering process to do it.
        deaf = type("Deaf", (), vars(wake) | {"waiters": staticmethod(lambda *_: None)})
        monkeypatch.setattr(outbox, "wake", deaf)

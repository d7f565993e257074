"""What follows a write to any kind of token."""

from waitpoint._kit import Kit
from waitpoint._store import Item
from waitpoint._tokens import lifecycle, timers, wake


def changed(kit: Kit, old: Item | None, new: Item) -> None:
    if old and old["status"] != new["status"]:
        wake.waiters(kit, new)
    before, after = lifecycle.due(old), lifecycle.due(new)
    if after is not None and after != before:
        timers.schedule(kit, new["pk"], after)
    if before is not None and before != after:
        timers.unschedule(kit, new["pk"], before)

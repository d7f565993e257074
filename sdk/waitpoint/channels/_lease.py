"""One job at a time for each card and each thread, since the queue keeps no order.

A job shows whatever is current, so one that finds another at work only asks it to look again.
"""

import random
from collections.abc import Callable

from waitpoint._core import ids
from waitpoint._core.clock import DAY, SECOND
from waitpoint._kit import Kit
from waitpoint._layout import FUNCTIONS
from waitpoint._store import ABSENT, Item, Key
from waitpoint.channels._errors import RateLimited

# Longer than the courier can live, so two holders never overlap.
_LEASE = (FUNCTIONS["courier"] + 10) * SECOND
_STRETCH = 15 * SECOND
_FREE = {"until": None}


def exclusively(kit: Kit, key: Key, job: Item, work: Callable[[Item], None], **fields: str) -> None:
    """Call `work` with the item at `key`, or leave that to the job that holds it."""
    mine, began = ids.attempt(), kit.clock.now()
    item = kit.table.update(key, dict(fields), add={"wanted": 1}, upsert=True).item
    while item.get("holder") != mine:
        if (left := item.get("until", 0) - kit.clock.now()) > 0:
            if item["job"] == job["id"]:
                # This message is what brings the holder back if it dies, so it must stay.
                raise RateLimited(left // SECOND + 1)
            return
        taken = {"holder": mine, "job": job["id"], "until": kit.clock.now() + _LEASE}
        item = kit.table.update(key, taken, when={"until": item.get("until", ABSENT)}).item

    held = {"holder": mine}
    while item.get("holder") == mine:
        try:
            work(item)
        except Exception as error:
            kit.table.update(key, _FREE, add={"failures": 1}, when=held)
            if isinstance(error, RateLimited):
                # Those who were all turned away at once must not all come back at once.
                error.retry_after += random.randrange(min(2 ** item.get("failures", 0), 240))
            raise
        seen = held | {"wanted": item["wanted"]}
        freed, item = kit.table.update(key, _FREE | {"failures": None}, when=seen)
        if freed:
            return
        if kit.clock.now() - began > _STRETCH:
            kit.table.update(key, _FREE, when=held)
            _continue(kit, job)
            return


def _continue(kit: Kit, job: Item) -> None:
    """Through the stream, as Lambda ends a chain of jobs that queue themselves."""
    id, expires = ids.attempt(), (kit.clock.now() + DAY) // SECOND
    item = {"pk": f"channel job#{id}", "sk": "job", "kind": "channel_job", "expires": expires}
    kit.table.put(item | {"job": job | {"id": id}})

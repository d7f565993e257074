"""Counts of the requests that an endpoint refused. Nothing of a refused request is kept."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from waitpoint._core.clock import DAY, SECOND, to_datetime
from waitpoint._kit import Kit
from waitpoint._webhooks.request import Reason
from waitpoint.errors import Unavailable

DAYS = 7


@dataclass(frozen=True)
class Refusals:
    reason: str
    count: int
    last_at: datetime


def count(kit: Kit, endpoint: str, reason: Reason) -> None:
    now = kit.clock.now()
    fields = {f"last:{reason}": now, "expires": (now + (DAYS + 1) * DAY) // SECOND}
    # Under a flood this item is throttled. The count is then low, and the answer is still quick.
    with suppress(Unavailable):
        key = (f"refusals#{endpoint}", str(now // DAY))
        kit.table.update(key, fields, add={reason: 1}, upsert=True, retries=False)


def recent(kit: Kit, endpoint: str) -> list[Refusals]:
    """By reason, over today and the days before it, the latest first."""
    first = str(kit.clock.now() // DAY - DAYS + 1)
    days = list(kit.table.query(f"refusals#{endpoint}", first=first))
    found = []
    for reason in get_args(Reason):
        if hit := [day for day in days if reason in day]:
            last = to_datetime(hit[-1][f"last:{reason}"])
            found.append(Refusals(reason, sum(day[reason] for day in hit), last))
    return sorted(found, key=lambda refusals: refusals.last_at, reverse=True)

"""Reminders and escalation, worked out when the request is made."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count, islice

from waitpoint._approvals import addresses
from waitpoint._approvals.addresses import Addresses
from waitpoint._core import durations, ids
from waitpoint._core.clock import MINUTE
from waitpoint._core.durations import Duration
from waitpoint._store import Item
from waitpoint.errors import InvalidInput, TooLarge

MAX_TIERS = 10
MAX_REMINDERS = 30  # for each tier


@dataclass(frozen=True)
class Tier:
    """Who is asked when the time of those before them runs out, and for how long."""

    to: Addresses
    timeout: Duration | None = "same"


def tiers(given: object) -> list[Tier]:
    found = [each if isinstance(each, Tier) else Tier(each) for each in ids.several(given)]  # type: ignore[arg-type]
    if len(found) > MAX_TIERS:
        raise TooLarge(f"There are {len(found)} escalation tiers; the limit is {MAX_TIERS}.")
    return [replace(tier, to=addresses.several(tier.to, "An escalation tier")) for tier in found]


def plan(
    now: int,
    timeout: Duration | None,
    remind: Duration | Iterable[Duration] | None,
    later: list[Tier],
) -> tuple[int | None, list[Item]]:
    """The final deadline, and the token's agenda up to it."""
    start, end = now, durations.deadline(timeout, now)
    agenda = _reminders(remind, start, end)
    for tier in later:
        if end is None:
            raise InvalidInput("A tier that waits for ever cannot be followed by another.")
        entry = {"event": "reassigned", "via": "escalation", "to": tier.to}
        agenda.append({"at": end, "set": {"to": tier.to}, "entry": entry})
        same = tier.timeout == "same"
        start, end = end, 2 * end - start if same else durations.deadline(tier.timeout, end)
        agenda += _reminders(remind, start, end)
    return end, agenda


def tier_end(item: Item) -> int | None:
    """When the time of those who are asked now runs out."""
    ends = (each["at"] for each in item.get("agenda", ()) if "to" in each["set"])
    return next(ends, item.get("deadline"))


def _reminders(
    remind: Duration | Iterable[Duration] | None, start: int, end: int | None
) -> list[Item]:
    """One length repeats. A list gives each reminder's own time after the start."""
    if remind is None:
        return []
    lengths = sorted({durations.length(each, "remind") for each in ids.several(remind)})  # type: ignore[arg-type]
    if lengths and lengths[0] < MINUTE:
        raise InvalidInput("A reminder must come at least a minute after the request.")
    if len(lengths) > MAX_REMINDERS:
        raise TooLarge(f"There are {len(lengths)} reminders; the limit is {MAX_REMINDERS}.")
    if isinstance(remind, Duration):
        lengths = list(islice(count(lengths[0], lengths[0]), MAX_REMINDERS))
    times = [start + each for each in lengths if end is None or start + each < end]
    return [{"at": at, "set": {"reminded": at}} for at in times]

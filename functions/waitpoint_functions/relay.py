"""The table's stream is the outbox: this does whatever must follow a commit."""

from collections import defaultdict

from waitpoint._core import telemetry
from waitpoint._core.aws import each
from waitpoint._core.loading import load
from waitpoint._kit import Kit
from waitpoint._layout import FEATURES
from waitpoint._store import Item, Key, key_of, read_change
from waitpoint.errors import Unavailable
from waitpoint_functions.entry import Context, Event, entry

Change = tuple[Item | None, Item | None]


def handle(kit: Kit, event: Event, context: Context) -> None:
    by_item: dict[Key, list[Change]] = defaultdict(list)
    for old, new in map(read_change, event["Records"]):
        by_item[key_of(new or old or {})].append((old, new))

    def follow_item(changes: list[Change]) -> int:
        return sum(_follow(kit, old, new) for old, new in changes)

    # Every handler is safe to repeat, so the whole batch is simply tried again.
    if failures := sum(each(follow_item, by_item.values())):
        raise Unavailable(f"{failures} follow-ups failed; the log lines above say where.")


def _follow(kit: Kit, old: Item | None, new: Item | None) -> int:
    """Run every feature's handler, so that one failing holds up no other. Gives the failures."""
    item = new or old or {}
    failures = 0
    for feature in FEATURES:
        if path := (feature.changes if new else feature.removals).get(item.get("kind", "")):
            try:
                load(path)(kit, *((old, new) if new else (old,)))
            except Exception as error:
                telemetry.fault("follow-up failed", error, handler=path, item=item["pk"])
                failures += 1
    return failures


handler = entry(handle)

"""Acts when something else did not: a deadline passed, or a worker kept crashing."""

from typing import Any

from waitpoint._kit import Kit
from waitpoint._tokens import timers
from waitpoint_functions.entry import Context, Event, entry


def handle(kit: Kit, event: Event, context: Context) -> dict[str, Any]:
    if "crash" in event:
        from waitpoint._runs.advance import crashed

        return crashed(kit, event)
    timers.fire(kit, event["token"], event["due"])
    return {}


handler = entry(handle)

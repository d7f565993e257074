"""The function that has the user's workflows."""

from typing import Any

from waitpoint._core.aws import is_passing
from waitpoint._core.loading import load
from waitpoint._kit import Kit, active
from waitpoint._run import Run
from waitpoint._runs.advance import advance
from waitpoint.errors import Unavailable
from waitpoint_functions.entry import Context, Event, entry


def handle(kit: Kit, event: Event, context: Context) -> dict[str, Any]:
    # No step starts after a fifth of the time is gone, so each has the other four fifths.
    reserve = context.get_remaining_time_in_millis() * 0.8
    reset = active.set(kit)
    try:
        if "check" in event:
            reply: dict[str, Any] = load("waitpoint._runs.checking:check")(kit, Run, event["check"])
            return reply
        return advance(kit, Run, event, lambda: context.get_remaining_time_in_millis() < reserve)
    except Exception as error:
        if is_passing(error):
            # The state machine is patient with this name, and gives other errors only a few tries.
            raise Unavailable(str(error)) from error
        raise
    finally:
        active.reset(reset)


handler = entry(handle)

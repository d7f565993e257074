"""One-time schedules, which wake a token at its deadline and for its agenda."""

import json
from typing import Any

from waitpoint._core import ids
from waitpoint._core.aws import ignoring
from waitpoint._core.clock import SECOND, to_datetime
from waitpoint._kit import Kit
from waitpoint._tokens import lifecycle
from waitpoint.errors import Unavailable


def schedule(kit: Kit, token_id: str, due: int) -> None:
    if due <= kit.clock.now():
        fire(kit, token_id, due)
        return
    settings = kit.settings
    # Rounded up, and far enough ahead that Scheduler does not find it in the past.
    at = -(-max(due, kit.clock.now() + 5 * SECOND) // SECOND) * SECOND
    target: dict[str, Any] = {
        "Arn": settings.timer_function,
        "RoleArn": settings.timer_role,
        "Input": json.dumps({"token": token_id, "due": due}),
    }
    if settings.timer_dead_letters:
        target["DeadLetterConfig"] = {"Arn": settings.timer_dead_letters}
    with ignoring("ConflictException"):
        kit.aws("scheduler").create_schedule(
            Name=name_of(token_id, due),
            GroupName=settings.schedule_group,
            ClientToken=ids.digest(token_id, due, at),
            ScheduleExpression=f"at({to_datetime(at):%Y-%m-%dT%H:%M:%S})",
            ScheduleExpressionTimezone="UTC",
            FlexibleTimeWindow={"Mode": "OFF"},
            ActionAfterCompletion="DELETE",
            Target=target,
        )


def unschedule(kit: Kit, token_id: str, due: int) -> None:
    if due > kit.clock.now():  # one that has fired deletes itself
        with ignoring("ResourceNotFoundException"):
            kit.aws("scheduler").delete_schedule(
                Name=name_of(token_id, due), GroupName=kit.settings.schedule_group
            )


def fire(kit: Kit, token_id: str, due: int) -> None:
    item = kit.table.get(lifecycle.key(token_id))
    if item and lifecycle.due(lifecycle.fresh(kit, item)) == due:
        # Lambda tries a failed event again a minute later.
        raise Unavailable(f"The timer of {token_id} fired before this machine's clock was due.")


def name_of(token_id: str, due: int) -> str:
    return f"{token_id}-{due}"

"""EventBridge Scheduler: one-time schedules that invoke a function and delete themselves."""

import json
import re
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote, urlsplit

from waitpoint._core.clock import to_micros
from waitpoint_local.calls import AwsError, Call, arn
from waitpoint_local.dispatcher import Operations
from waitpoint_local.engine import Engine
from waitpoint_local.services.functions import Functions
from waitpoint_local.state import Shelf

GROUP = "sandbox"


class Schedules(Operations):
    def __init__(self, engine: Engine, functions: Functions) -> None:
        self.engine = engine
        self.waiting = Shelf(engine.state, "schedules")
        self._functions = functions
        self._lane = engine.lane("timers", self._fire, batch=100)
        for name, request in self.waiting.items():
            self._lane.set(name, _due(request))

    def do_create_schedule(self, call: Call) -> Any:
        name, request = _name(call), call.params
        if not re.fullmatch(r"[0-9a-zA-Z_.-]{1,64}", name):
            raise AwsError("ValidationException", 400, f"Invalid schedule name {name}.")
        if request.get("GroupName") != GROUP:
            raise AwsError("ResourceNotFoundException", 404, "The schedule group does not exist.")
        due = _due(request)
        # The same request with the same ClientToken is a repeat, and succeeds.
        if self.waiting.get(name, request) != request:
            raise AwsError("ConflictException", 409, f"Schedule {name} already exists.")
        self.waiting.save(name, request)
        self._lane.set(name, due)
        return {"ScheduleArn": arn("scheduler", f"schedule/{GROUP}/{name}")}

    def do_get_schedule(self, call: Call) -> Any:
        if (name := _name(call)) not in self.waiting:
            raise AwsError("ResourceNotFoundException", 404, f"Schedule {name} does not exist.")
        return {"Name": name, "State": "ENABLED", **self.waiting[name]}

    def do_list_schedules(self, call: Call) -> Any:
        return {"Schedules": [{"Name": name, "GroupName": GROUP} for name in self.waiting]}

    def do_delete_schedule(self, call: Call) -> None:
        name = self.do_get_schedule(call)["Name"]
        self.waiting.drop(name)
        self._lane.discard(name)

    def _fire(self, names: list[str]) -> None:
        with self.engine.state.lock:
            due = {name: self.waiting[name] for name in names if name in self.waiting}
        for target in dict.fromkeys(request["Target"]["Arn"] for request in due.values()):
            events = [_event(each) for each in due.values() if each["Target"]["Arn"] == target]
            for event in self.engine.faults.changed("timers", events):
                self._functions.invoke_later(target, event)
        with self.engine.state.change():
            for name, request in due.items():
                if self.waiting.get(name) is request:
                    self.waiting.drop(name)


def _name(call: Call) -> str:
    return unquote(urlsplit(call.path).path.rpartition("/")[2])


def _event(request: dict[str, Any]) -> Any:
    return json.loads(request["Target"].get("Input", "{}"))


def _due(request: dict[str, Any]) -> int:
    """at() is rounded up to a second. Tests need the exact moment, which the input holds."""
    try:
        at = datetime.strptime(request["ScheduleExpression"], "at(%Y-%m-%dT%H:%M:%S)").replace(
            tzinfo=UTC
        )
    except ValueError:
        raise AwsError("ValidationException", 400, "Invalid Schedule Expression.") from None
    return int(_event(request).get("due", to_micros(at)))

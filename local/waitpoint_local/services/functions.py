"""Lambda: runs the real handlers, each invocation on a thread of its own, with a kit of its own."""

import json
import logging
import sys
import threading
import uuid
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from waitpoint._core import telemetry
from waitpoint._core.clock import MINUTE, to_datetime
from waitpoint._core.loading import load
from waitpoint._kit import Kit, active
from waitpoint._layout import FUNCTIONS
from waitpoint._layout.tasks import ON_DEMAND
from waitpoint_local.calls import AwsError, Call, Crash, Reply, arn, json_reply
from waitpoint_local.dispatcher import Operations
from waitpoint_local.engine import Engine
from waitpoint_local.invocation import Invocation, invocation, nested
from waitpoint_local.state import Shelf

MAX_PAYLOAD = 6 * 1024 * 1024
ASYNC_TRIES = 3

_engine: ContextVar[Engine] = ContextVar("waitpoint_engine")


def function_arn(function: str, version: int | None = None) -> str:
    return arn("lambda", f"function:sandbox-{function}") + (f":{version}" if version else "")


@dataclass
class Outcome:
    result: Any = None
    error: str | None = None  # Lambda's errorType
    message: str = ""


class Functions(Operations):
    def __init__(
        self, engine: Engine, make_kit: Callable[[str], Kit], dead_letter: Callable[[Any], None]
    ) -> None:
        self.time_limits: dict[str, float] = {**FUNCTIONS, **ON_DEMAND}
        self.engine = engine
        self._make_kit = make_kit
        self._dead_letter = dead_letter
        self._warm: dict[tuple[str, int | None], Kit] = {}
        self._apps: dict[int, Any] = {}
        self._versions = Shelf(engine.state, "versions")  # when each was published
        self._version: int = engine.state.read("lambda").get("version", 0)
        self._events = Shelf(engine.state, "invocations")
        self._first_tries = engine.lane("lambda", self._run_event)
        self._retries = engine.lane("lambda", self._run_event, eager=lambda: True)
        for key in self._events:
            self._first_tries.set(key)

    def publish(self, app: Any) -> str:
        """A new version of the worker. The courier, which has no versions, gets the new code."""
        with self.engine.state.change():
            self._version += 1
            self._apps[self._version] = app
            self._versions.save(str(self._version), self.engine.clock.now())
            self.engine.state.write("lambda", "version", self._version)
            self._warm = {key: kit for key, kit in self._warm.items() if key[0] == "worker"}
            return function_arn("worker", self._version)

    def cold_start(self) -> None:
        self._warm = {}

    def __call__(self, call: Call) -> Reply:
        if call.operation != "Invoke":
            return super().__call__(call)
        target = _target(call)
        if len(call.body) > MAX_PAYLOAD:
            raise AwsError("RequestEntityTooLargeException", 413)
        if call.headers.get("x-amz-invocation-type") == "Event":
            self.invoke_later(target, call.params)
            return Reply(status=202)
        outcome = self.invoke(target, call.params)
        if outcome.error:
            failure = {"errorType": outcome.error, "errorMessage": outcome.message}
            return json_reply(failure, headers={"x-amz-function-error": "Unhandled"})
        return json_reply(outcome.result)

    def do_list_versions_by_function(self, call: Call) -> Any:
        function, _ = self._resolve(_target(call))
        published = self._versions if function == "worker" else {}
        return {
            "Versions": [
                {
                    "Version": version,
                    "FunctionArn": f"{function_arn(function)}:{version}",
                    "CodeSize": 0,
                    "LastModified": f"{to_datetime(at):%Y-%m-%dT%H:%M:%S}.000+0000",
                }
                for version, at in {"$LATEST": self.engine.clock.now(), **published}.items()
            ]
        }

    def do_list_aliases(self, call: Call) -> Any:
        return {"Aliases": []}

    def do_delete_function(self, call: Call) -> None:
        _, version = self._resolve(_target(call))
        if not _target(call).endswith(f":{version}"):
            raise AwsError("InvalidParameterValueException", 400, "Only a version can be deleted.")
        self._versions.drop(str(version))

    def invoke(self, target: str, event: Any) -> Outcome:
        """Run a function, named by its ARN, and wait for it."""
        function, version = self._resolve(target)
        context = Invocation(function, function_arn(function, version), self.time_limits[function])
        kit, outcome, text = self._kit(function, version), Outcome(), json.dumps(event)

        def run() -> None:
            invocation.set(context)
            nested.set(True)
            active.set(kit)
            _engine.set(self.engine)
            try:
                handle = load(f"waitpoint_functions.{function}:handle")
                result = json.dumps(handle(kit, json.loads(text), context))
                if len(result) > MAX_PAYLOAD:
                    raise OverflowError("The response is larger than Lambda's limit of 6 MB.")
                outcome.result = json.loads(result)
            except Exception as error:
                outcome.error, outcome.message = type(error).__name__, str(error)
                if not context.dead:
                    self.engine.report(function, error)
            except BaseException as error:
                context.crashed |= not context.dead
                if not isinstance(error, Crash):
                    self.engine.report(function, error)

        # A new thread has none of its caller's context variables, and no running event loop.
        thread = threading.Thread(target=run, name=f"waitpoint-{function}", daemon=True)
        thread.start()
        while thread.is_alive() and (left := context.get_remaining_time_in_millis()):
            thread.join(left / 1000)
        if not context.dead:
            return outcome
        self._warm.pop((function, version), None)
        if context.crashed:
            return Outcome(None, "Runtime.ExitError", "Runtime exited with error: signal: killed")
        limit = self.time_limits[function]
        return Outcome(None, "Sandbox.Timedout", f"Task timed out after {limit:.2f} seconds")

    def invoke_later(self, target: str, event: Any) -> None:
        self._resolve(target)
        with self.engine.state.change():
            key = str(uuid.uuid4())
            self._events.save(key, {"target": target, "event": event, "tries": 0})
            self._first_tries.set(key)

    def _run_event(self, keys: list[str]) -> None:
        (key,) = keys
        queued = self._events[key]
        outcome, tries = self.invoke(queued["target"], queued["event"]), queued["tries"] + 1
        with self.engine.state.change():
            if outcome.error and tries < ASYNC_TRIES:
                self._events.save(key, queued | {"tries": tries})
                self._retries.set(key, self.engine.clock.now() + tries * MINUTE)
                return
            self._events.drop(key)
            if outcome.error:
                self._dead_letter(
                    {
                        "version": "1.0",
                        "requestContext": {
                            "functionArn": queued["target"],
                            "condition": "RetriesExhausted",
                            "approximateInvokeCount": tries,
                        },
                        "requestPayload": queued["event"],
                        "responsePayload": {
                            "errorType": outcome.error,
                            "errorMessage": outcome.message,
                        },
                    }
                )

    def _resolve(self, target: str) -> tuple[str, int | None]:
        name, _, qualifier = target.rpartition("function:")[2].partition(":")
        function = name.removeprefix("sandbox-")
        if function in self.time_limits and function != "worker":
            return function, None
        version = int(qualifier) if qualifier.isdigit() else self._version
        if function != "worker" or not self._apps or str(version) not in self._versions:
            raise AwsError("ResourceNotFoundException", 404, f"Function not found: {target}")
        return function, version

    def _kit(self, function: str, version: int | None) -> Kit:
        with self.engine.state.lock:
            if (function, version) not in self._warm:
                kit = self._warm[function, version] = self._make_kit(function)
                if function in ("worker", "courier") and self._apps:
                    # The code of a version from before a restart is gone; today's stands in.
                    kit.app = self._apps.get(version or 0, self._apps[self._version])
            return self._warm[function, version]


def _target(call: Call) -> str:
    url = urlsplit(call.path)
    return ":".join([unquote(url.path.split("/")[3]), *parse_qs(url.query).get("Qualifier", [])])


class _HandledErrors(logging.Handler):
    """The kit logs an error that it handles without its text. The sandbox reports all of it."""

    def emit(self, record: logging.LogRecord) -> None:
        running, error = invocation.get(), sys.exception()
        if running and error and not running.dead:
            _engine.get().report(running.function_name, error)


telemetry.logger.addHandler(_HandledErrors(logging.ERROR))

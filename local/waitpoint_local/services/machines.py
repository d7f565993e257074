"""Step Functions: Standard executions on the movable clock, one state at a time.

moto's interpreter retries and times out on real time, in threads, and keeps nothing on a restart.
"""

import base64
import json
import re
import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from botocore import xform_name
from botocore.exceptions import ClientError

from waitpoint._core.aws import Aws, error_code
from waitpoint._core.clock import DAY, SECOND
from waitpoint_local.calls import AwsError, Call, Crash, arn
from waitpoint_local.dispatcher import Operations
from waitpoint_local.engine import Engine
from waitpoint_local.services import asl
from waitpoint_local.services.asl import Json, StateError
from waitpoint_local.state import Shelf

MAX_PAYLOAD = 256 * 1024
MAX_EVENTS = 25_000
MAX_AGE = 365 * DAY
_THROTTLED = "Lambda.TooManyRequestsException"


def machine_arn(name: str) -> str:
    return arn("states", f"stateMachine:{name}")


@dataclass
class Execution:
    arn: str
    machine: str
    input: str
    started: int
    state: str
    data: Any
    status: str = "RUNNING"
    error: str | None = None
    cause: str | None = None
    due: int = 0
    retries: dict[str, int] = field(default_factory=dict)  # by the retrier's position
    retrying: str | None = None  # the error that is being retried
    token: str | None = None
    waiting: bool = False
    answer: Json | None = None
    transitions: int = 2  # the start and the first state
    events: int = 1

    def summary(self) -> Json:
        return {
            "executionArn": self.arn,
            "stateMachineArn": self.machine,
            "name": self.arn.rpartition(":")[2],
            "status": self.status,
            "startDate": self.started / SECOND,
        }


class Machines(Operations):
    def __init__(self, engine: Engine, aws: Aws, own: dict[str, str]) -> None:
        self.engine = engine
        self._aws = aws
        self._created = Shelf(engine.state, "machines")
        self._machines = {name: asl.parse(text) for name, text in (self._created | own).items()}
        self._ready = engine.lane("machines", self._step)
        self._retries = engine.lane("machines", self._step, eager=lambda: True)
        self._throttled = engine.lane(
            "machines", self._step, eager=lambda: not engine.faults.lasting("throttle")
        )
        kept = engine.state.read("executions")
        self.executions = {key: Execution(**values) for key, values in kept.items()}
        for execution in self.executions.values():
            self._plan(execution)

    def do_create_state_machine(self, call: Call) -> Any:
        name = machine_arn(call.params["name"])
        self._machines[name] = asl.parse(call.params["definition"])
        self._created.save(name, call.params["definition"])
        return {"stateMachineArn": name, "creationDate": self.engine.clock.now() / SECOND}

    def do_start_execution(self, call: Call) -> Any:
        machine, text = call.params["stateMachineArn"], call.params.get("input", "{}")
        name = call.params.get("name") or secrets.token_hex(16)
        if machine not in self._machines:
            raise AwsError("StateMachineDoesNotExist")
        if not re.fullmatch(r"[\w.-]{1,80}", name):
            raise AwsError("InvalidName", 400, f"Invalid Name: '{name}'")
        key = f"{machine.replace(':stateMachine:', ':execution:')}:{name}"
        if key not in self.executions:
            first, data = self._machines[machine]["StartAt"], _json(text, "InvalidExecutionInput")
            self.executions[key] = Execution(
                key, machine, text, self.engine.clock.now(), first, data
            )
            self._save(self.executions[key])
        execution = self.executions[key]
        if execution.status != "RUNNING" or execution.input != text:
            raise AwsError("ExecutionAlreadyExists", 400, f"Execution Already Exists: '{key}'")
        return {"executionArn": key, "startDate": execution.started / SECOND}

    def do_describe_execution(self, call: Call) -> Any:
        execution = self._find(call)
        described = {
            **execution.summary(),
            "input": execution.input,
            "output": json.dumps(execution.data) if execution.status == "SUCCEEDED" else None,
            "error": execution.error,
            "cause": execution.cause,
        }
        return {name: value for name, value in described.items() if value is not None}

    def do_list_executions(self, call: Call) -> Any:
        found = [
            execution.summary()
            for execution in reversed(self.executions.values())
            if execution.machine == call.params["stateMachineArn"]
            and call.params.get("statusFilter") in (None, execution.status)
        ]
        return {"executions": found}

    def do_stop_execution(self, call: Call) -> Any:
        execution = self._find(call)
        if execution.status == "RUNNING":
            self._end(execution, "ABORTED", call.params.get("error"), call.params.get("cause"))
            self._save(execution)
        return {"stopDate": self.engine.clock.now() / SECOND}

    def do_send_task_success(self, call: Call) -> None:
        self._answer(call, {"output": _json(call.params["output"], "InvalidOutput")})

    def do_send_task_failure(self, call: Call) -> None:
        self._answer(call, {name: call.params.get(name, "") for name in ("error", "cause")})

    def do_send_task_heartbeat(self, call: Call) -> None:
        self._holder(call)

    def _find(self, call: Call) -> Execution:
        if call.params["executionArn"] not in self.executions:
            raise AwsError("ExecutionDoesNotExist")
        return self.executions[call.params["executionArn"]]

    def _holder(self, call: Call) -> Execution:
        """The execution that is waiting on the call's task token."""
        token = call.params["taskToken"]
        try:
            execution = self.executions[base64.b64decode(token[4:]).split(b" ")[0].decode()]
        except (ValueError, KeyError):
            raise AwsError("InvalidToken", 400, "Invalid Token") from None
        overdue = execution.waiting and execution.due <= self.engine.clock.now()
        if execution.token != token or execution.answer is not None or overdue:
            raise AwsError("TaskTimedOut", 400, "Provided task does not exist anymore")
        return execution

    def _answer(self, call: Call, answer: Json) -> None:
        execution = self._holder(call)
        execution.answer = answer
        # If its task is still being started, whoever starts it finds the answer.
        self._save(execution, plan=execution.waiting)

    def _step(self, keys: list[str]) -> None:
        execution = self.executions[keys[0]]
        state = self._machines[execution.machine]["States"][execution.state]
        with self.engine.state.change():
            task = self._guarded(execution, state, lambda: self._enter(execution, state))
        if task is None:
            return
        # The task runs outside the lock, as its function will make calls of its own.
        try:
            result = task()
        except StateError as error:
            result = error
        with self.engine.state.change():
            self._guarded(execution, state, lambda: self._task_ended(execution, state, result))

    def _guarded(self, execution: Execution, state: Json, move: Callable[[], Any]) -> Any:
        """Make a move, with the state's Retry and Catch around it. It may give a task to run."""
        if execution.status != "RUNNING":
            return None
        task = None
        try:
            task = move()
        except StateError as error:
            self._failed(execution, state, error)
        self._save(execution, plan=task is None)
        return task

    def _enter(self, execution: Execution, state: Json) -> Callable[[], Any] | None:
        answer = execution.answer
        if self.engine.clock.now() >= execution.started + MAX_AGE:
            self._end(execution, "TIMED_OUT", "States.Timeout")
        elif execution.events > MAX_EVENTS:
            self._end(execution, "FAILED", "States.Runtime", "The history reached 25,000 events.")
        elif answer is not None and "output" in answer:
            self._leave(execution, state, answer["output"])
        elif answer is not None:
            raise StateError(answer["error"], answer["cause"])
        elif execution.waiting:
            raise StateError("States.Timeout")
        elif state["Type"] == "Choice":
            self._go(execution, asl.choose(state, execution.data))
        elif state["Type"] == "Succeed":
            self._end(execution, "SUCCEEDED")
        elif state["Type"] == "Fail":
            self._end(execution, "FAILED", state.get("Error"), state.get("Cause"))
        else:
            return self._task(execution, state)
        return None

    def _task(self, execution: Execution, state: Json) -> Callable[[], Any]:
        resource = state["Resource"].partition(":::")[2]
        context: Json = {
            "Execution": {"Id": execution.arn, "Name": execution.arn.rpartition(":")[2]},
            "State": {"Name": execution.state, "RetryCount": sum(execution.retries.values())},
        }
        if resource.endswith(".waitForTaskToken"):
            # Like AWS's: long, and with characters that need escaping in a URL.
            raw = f"{execution.arn} ".encode().ljust(256) + secrets.token_bytes(321)
            execution.token = "AQ+/" + base64.b64encode(raw).decode()
            context["Task"] = {"Token": execution.token}
        execution.events += 4 if execution.token else 3
        params = asl.fill(state.get("Parameters", {}), execution.data, context)
        service, operation = resource.removesuffix(".waitForTaskToken").split(":")[-2:]
        return lambda: self._call(service, operation, params)

    def _call(self, service: str, operation: str, params: Json) -> Any:
        prefix = {"dynamodb": "DynamoDb"}.get(service, service.capitalize())
        if service == "lambda":
            params = params | {"Payload": json.dumps(params.get("Payload", {}))}
        try:
            reply = getattr(self._aws(service, retries=False), xform_name(operation))(**params)
        except ClientError as error:
            raise StateError(f"{prefix}.{error_code(error)}", str(error)) from None
        except Crash as crash:
            raise StateError(f"{prefix}.SdkClientException", str(crash)) from None
        del reply["ResponseMetadata"]
        if service == "lambda":
            reply["Payload"] = json.load(reply["Payload"])
            if "FunctionError" in reply:
                raise StateError(reply["Payload"]["errorType"], json.dumps(reply["Payload"]))
        return reply

    def _task_ended(self, execution: Execution, state: Json, result: Any) -> None:
        if isinstance(result, StateError):
            raise result
        if execution.token:
            execution.waiting, execution.retrying = True, None
            timeout = state.get("TimeoutSeconds", MAX_AGE // SECOND) * SECOND
            execution.due = self.engine.clock.now() + timeout
        else:
            self._leave(execution, state, result)

    def _leave(self, execution: Execution, state: Json, result: Any) -> None:
        if len(json.dumps(result, ensure_ascii=False).encode()) > MAX_PAYLOAD:
            raise StateError("States.DataLimitExceeded", "The result is larger than 256 KiB.")
        data = asl.place(state.get("ResultPath", "$"), execution.data, result)
        execution.data = asl.select(state.get("OutputPath", "$"), data)
        if "Next" in state:
            self._go(execution, state["Next"])
        else:
            self._end(execution, "SUCCEEDED")

    def _failed(self, execution: Execution, state: Json, error: StateError) -> None:
        retriers, catchers = state.get("Retry", []), state.get("Catch", [])
        if (at := asl.first_match(retriers, error.name)) is not None:
            done = execution.retries.get(str(at), 0)
            if (delay := asl.retry_delay(retriers[at], done)) is not None:
                retries = execution.retries | {str(at): done + 1}
                self._go(execution, execution.state)
                execution.retries, execution.retrying = retries, error.name
                execution.due = self.engine.clock.now() + int(delay * SECOND)
                return
        if (at := asl.first_match(catchers, error.name)) is None:
            self._end(execution, "FAILED", error.name, error.cause)
            return
        output = {"Error": error.name, "Cause": error.cause[:32_768]}
        execution.data = asl.place(catchers[at].get("ResultPath", "$"), execution.data, output)
        self._go(execution, catchers[at]["Next"])

    def _go(self, execution: Execution, state: str) -> None:
        execution.state, execution.due, execution.retries = state, 0, {}
        execution.token = execution.answer = execution.retrying = None
        execution.waiting = False
        execution.transitions += 1
        execution.events += 2

    def _end(
        self, execution: Execution, status: str, error: str | None = None, cause: str | None = None
    ) -> None:
        self._go(execution, execution.state)
        execution.status, execution.error, execution.cause = status, error, cause

    def _save(self, execution: Execution, plan: bool = True) -> None:
        self.engine.state.write("executions", execution.arn, asdict(execution))
        if plan:
            self._plan(execution)

    def _plan(self, execution: Execution) -> None:
        for lane in (self._ready, self._retries, self._throttled):
            lane.discard(execution.arn)
        if execution.status == "RUNNING":
            lanes = {None: self._ready, _THROTTLED: self._throttled}
            due = 0 if execution.answer else min(execution.due, execution.started + MAX_AGE)
            lanes.get(execution.retrying, self._retries).set(execution.arn, due)


def _json(text: str, code: str) -> Any:
    if len(text.encode()) > MAX_PAYLOAD:
        raise AwsError("ValidationException", 400, "The value is larger than 256 KiB.")
    try:
        return json.loads(text)
    except ValueError:
        raise AwsError(code, 400, "The value is not valid JSON.") from None

"""The part of the Amazon States Language that the sandbox runs. Anything else is refused."""

import json
import re
from typing import Any

from waitpoint_local.calls import AwsError

Json = dict[str, Any]

_FIELDS = {
    "machine": "StartAt States",
    "Task": "Type Resource Parameters ResultPath OutputPath Retry Catch TimeoutSeconds Next End",
    "Choice": "Type Choices Default",
    "Succeed": "Type",
    "Fail": "Type Error Cause",
    "Retry": "ErrorEquals IntervalSeconds BackoffRate MaxAttempts MaxDelaySeconds JitterStrategy",
    "Catch": "ErrorEquals ResultPath Next",
    "Choices": "Variable StringEquals Next",
}
_RESOURCE = re.compile(r"arn:aws:states:::(lambda:invoke|aws-sdk:\w+:\w+)(\.waitForTaskToken)?")
_PATH = re.compile(r"\$\$?(\.\w+)*")


class StateError(Exception):
    """An error as a state machine sees it: a name, which Retry and Catch match, and a cause."""

    def __init__(self, name: str, cause: str = "") -> None:
        super().__init__(f"{name}: {cause}")
        self.name = name
        self.cause = cause


def parse(text: str) -> Json:
    machine: Json = json.loads(text)
    _check(machine, "machine", "the state machine")
    targets = [machine["StartAt"]]
    for name, state in machine["States"].items():
        _check(state, state["Type"], name)
        rules = [(part, r) for part in ("Retry", "Catch", "Choices") for r in state.get(part, [])]
        for part, rule in rules:
            _check(rule, part, f"a rule of {name}")
        if state["Type"] == "Task" and not _RESOURCE.fullmatch(state["Resource"]):
            raise _invalid(f"the resource {state['Resource']} of {name}")
        holders = [state, *(rule for _, rule in rules)]
        targets += [each[key] for each in holders for key in ("Next", "Default") if key in each]
    if missing := set(targets) - machine["States"].keys():
        raise _invalid(f"the state {min(missing)}")
    return machine


def select(path: str, data: Any, context: Json | None = None) -> Any:
    if not _PATH.fullmatch(path):
        raise StateError("States.Runtime", f"The sandbox does not know the path {path}.")
    root, *names = path.split(".")
    value = context if root == "$$" else data
    for name in names:
        if not isinstance(value, dict) or name not in value:
            raise StateError("States.Runtime", f"The path {path} could not be found in the input.")
        value = value[name]
    return value


def fill(template: Any, data: Any, context: Json) -> Any:
    """A state's Parameters, with each field whose name ends in .$ read from its path."""
    if isinstance(template, list):
        return [fill(each, data, context) for each in template]
    if not isinstance(template, dict):
        return template
    return {
        name.removesuffix(".$"): (select if name.endswith(".$") else fill)(value, data, context)
        for name, value in template.items()
    }


def place(path: str | None, data: Any, result: Any) -> Any:
    """The input with the result put at a ResultPath."""
    if path is None:
        return data
    if path == "$":
        return result
    if not isinstance(data, dict):
        raise StateError("States.ResultPathMatchFailure", f"{path} does not fit the input.")
    name, dot, rest = path.removeprefix("$.").partition(".")
    return data | {name: place(f"${dot}{rest}", data.get(name, {}), result)}


def choose(state: Json, data: Any) -> str:
    for rule in state["Choices"]:
        if select(rule["Variable"], data) == rule["StringEquals"]:
            return str(rule["Next"])
    if "Default" not in state:
        raise StateError("States.NoChoiceMatched")
    return str(state["Default"])


def first_match(rules: list[Json], error: str) -> int | None:
    """The first retrier or catcher for an error. No wildcard covers a fault of the definition."""
    names = {error}
    if error not in ("States.Runtime", "States.DataLimitExceeded"):
        names |= (
            {"States.ALL"} if error == "States.Timeout" else {"States.ALL", "States.TaskFailed"}
        )
    return next((at for at, rule in enumerate(rules) if names & set(rule["ErrorEquals"])), None)


def retry_delay(retrier: Json, done: int) -> float | None:
    """Seconds until the next retry, if one is left. Jitter is left out, so runs are repeatable."""
    if done >= retrier.get("MaxAttempts", 3):
        return None
    delay = retrier.get("IntervalSeconds", 1) * retrier.get("BackoffRate", 2) ** done
    return float(min(delay, retrier.get("MaxDelaySeconds", delay)))


def _check(part: Json, kind: str, where: str) -> None:
    if kind not in _FIELDS:
        raise _invalid(f"the type {kind} of {where}")
    if unknown := part.keys() - {"Comment", *_FIELDS[kind].split()}:
        raise _invalid(f"the field {min(unknown)} of {where}")


def _invalid(what: str) -> AwsError:
    return AwsError("InvalidDefinition", 400, f"The sandbox does not know {what}.")

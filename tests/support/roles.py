"""Holds every AWS call that a function makes on a sandbox against the function's role.

roles.json is what the construct synthesises, under the sandbox's names; a test in tests/infra
keeps the two equal. Reading it from a file spares every other test the CDK's start-up.
"""

import json
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from waitpoint_local.calls import arn

FILE = Path(__file__).with_suffix(".json")

_S3 = {"ListObjectsV2": "ListBucket", "DeleteObjects": "DeleteObject", "HeadObject": "GetObject"}


@cache
def policies():
    return json.loads(FILE.read_text())


def needs(call):
    """The (action, resource, condition keys) that IAM would check for one call.

    A role names whichever sender and bus its kit has, so the usual ones stand for those.
    """
    p, operation = call.params, call.operation
    match call.service:
        case "dynamodb":
            table = p.get("TableName") or next(iter(p["RequestItems"]))
            index = f"/index/{p['IndexName']}" if "IndexName" in p else ""
            keys = {"dynamodb:LeadingKeys": list(_partition_keys(p))}
            return [(f"dynamodb:{operation}", arn("dynamodb", f"table/{table}{index}"), keys)]
        case "s3" if operation == "GetObject" and not call.path.startswith("/sandbox-"):
            return []  # an image in a bucket of the user's, which is theirs to grant
        case "s3":
            path = urlsplit(call.path).path.strip("/") + "/each" * (operation == "DeleteObjects")
            return [(f"s3:{_S3.get(operation, operation)}", f"arn:aws:s3:::{path}", {})]
        case "sqs":
            queue = arn("sqs", p["QueueUrl"].rpartition("/")[2])
            return [(f"sqs:{operation.removesuffix('Batch')}", queue, {})]
        case "stepfunctions":
            return [
                (f"states:{operation}", p.get("stateMachineArn") or p.get("executionArn", "*"), {})
            ]
        case "lambda":
            return [("lambda:InvokeFunction", unquote(call.path.split("/")[3]), {})]
        case "secretsmanager":
            return [(f"secretsmanager:{operation}", p["SecretId"], {})]
        case "ssm":
            names = p.get("Names") or [p.get("Name") or p["Path"]]
            return [(f"ssm:{operation}", arn("ssm", f"parameter{name}"), {}) for name in names]
        case "events":
            return [(f"events:{operation}", arn("events", "event-bus/default"), {})]
        case "scheduler":
            return _scheduler(call)
        case "sesv2":
            sender = "approvals@example.com"
            identity, keys = arn("ses", f"identity/{sender}"), {"ses:FromAddress": [sender]}
            return [(f"ses:{operation}", identity, keys), ("ses:SendRawEmail", identity, keys)]
        case "sts" if operation == "GetCallerIdentity":
            return []  # IAM never refuses it
    return [(f"{call.service}:{operation}", "*", {})]


def _scheduler(call):
    path, _, query = call.path.partition("?")
    group = call.params.get("GroupName") or query.partition("groupName=")[2].partition("&")[0]
    schedule = arn("scheduler", f"schedule/{group}/{path.rpartition('/')[2]}")
    found = [(f"scheduler:{call.operation}", schedule, {})]
    if target := call.params.get("Target"):
        keys = {"iam:PassedToService": ["scheduler.amazonaws.com"]}
        found.append(("iam:PassRole", target["RoleArn"], keys))
    return found


def _partition_keys(value):
    if isinstance(value, dict):
        if "pk" in value:
            yield value["pk"]["S"]
            return
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _partition_keys(each)


def allows(statements, action, resource, keys):
    def holds(operator, key, wanted):
        got = keys.get(key, [])
        like = [any(fnmatchcase(value, pattern) for pattern in many(wanted)) for value in got]
        return {
            "StringEquals": got == many(wanted),
            "ForAllValues:StringLike": all(like),
            "ForAllValues:StringNotLike": not any(like),
        }[operator]

    return any(
        action in many(each["Action"])
        and any(fnmatchcase(resource, pattern) for pattern in many(each["Resource"]))
        and all(
            holds(operator, key, wanted)
            for operator, tests in each.get("Condition", {}).items()
            for key, wanted in tests.items()
        )
        for each in statements
    )


def many(value):
    return value if isinstance(value, list) else [value]


def denied(calls):
    """What IAM would have refused, as "role: action on resource"."""
    return sorted(
        {
            f"{call.function}: {action} on {resource}"
            for call in calls
            for action, resource, keys in needs(call)
            if not allows(policies()[call.function], action, resource, keys)
        }
    )


@pytest.fixture(autouse=True)
def calls_are_allowed(monkeypatch):
    """Clients are left out, since a test's client is also an operator or sets the scene."""
    from waitpoint_local.dispatcher import Dispatcher

    calls, dispatch = [], Dispatcher.__call__

    def watch(dispatcher, call):
        # Only a state machine of the user's own invokes the tasks function, with its own role.
        theirs = call.function == "client" or "sandbox-tasks" in call.path
        if call.function in policies() and not theirs:
            calls.append(call)
        return dispatch(dispatcher, call)

    monkeypatch.setattr(Dispatcher, "__call__", watch)
    yield
    refused = denied(calls)
    assert not refused, f"{refused}: add the permission to NEEDS in infra/waitpoint_cdk/access.py"

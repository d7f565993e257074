"""The synthesised roles: what they allow, and that they allow little more."""

import json
import os
import re

import pytest

from support import roles
from waitpoint import App, Run
from waitpoint._layout import ROUTES
from waitpoint_local import Sandbox
from waitpoint_local.calls import arn

OWN = "api worker relay archiver courier timer tasks setup machine scheduler"

# The only resources with a wildcard: AWS has no resource for the action, or names come later.
FORCED = {
    "*": "dynamodb:ListStreams states:SendTaskSuccess states:SendTaskFailure "
    "states:SendTaskHeartbeat",
    "arn:aws:s3:::sandbox-blobs/*": "s3:GetObject s3:PutObject s3:DeleteObject",
    "arn:aws:s3:::sandbox-archive/*": "s3:PutObject",
    arn("lambda", "function:sandbox-worker:*"): "lambda:InvokeFunction",
    arn("scheduler", "schedule/sandbox/*"): "scheduler:CreateSchedule scheduler:DeleteSchedule",
    arn("ses", "identity/*"): "ses:SendEmail ses:SendRawEmail",
    arn("ssm", "parameter/waitpoint/sandbox/*"): "ssm:GetParameter",
}


@pytest.fixture(scope="module")
def synthesised(plain):
    """By role, its statements under the sandbox's names."""
    with Sandbox() as box:
        settings = box.settings
    names = {
        "KitTable.Arn": arn("dynamodb", f"table/{settings.table}"),
        "KitValues.Arn": f"arn:aws:s3:::{settings.bucket}",
        "KitArchive.Arn": f"arn:aws:s3:::{settings.archive_bucket}",
        "KitLinkKey.Id": settings.link_key,
        "KitJobs.Arn": arn("sqs", settings.queue.rpartition("/")[2]),
        "KitDeadLetters.Arn": settings.timer_dead_letters,
        "KitSchedulerRole.Arn": settings.timer_role,
    }
    ids = {role: f"Kit{role.title()}Role" for role in OWN.split()} | {"client": "Client"}
    return {role: plain.statements(id, names) for role, id in ids.items()}


def test_the_roles_that_other_tests_check_against_are_the_synthesised_ones(synthesised):
    if os.environ.get("UPDATE_ROLES"):
        lines = (
            f' "{role}": [\n' + ",\n".join(f"  {json.dumps(s)}" for s in statements) + "\n ]"
            for role, statements in synthesised.items()
        )
        roles.FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    recorded = json.loads(roles.FILE.read_text())
    assert synthesised == recorded, "if the change is meant, run this test with UPDATE_ROLES=1"


def test_no_wildcard_that_aws_does_not_force(plain, synthesised):
    assert not any("ManagedPolicyArns" in role["Properties"] for role in plain.of("IAM::Role"))
    for statement in (each for statements in synthesised.values() for each in statements):
        assert "*" not in str(statement["Action"])
        for resource in roles.many(statement["Resource"]):
            if "*" in resource:
                assert set(roles.many(statement["Action"])) <= set(FORCED[resource].split())


def test_only_a_deploy_writes_the_manifest(synthesised):
    def writers(pk):
        need = arn("dynamodb", "table/sandbox"), {"dynamodb:LeadingKeys": [pk]}
        return {
            role
            for role, statements in synthesised.items()
            for action in ("PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem")
            if roles.allows(statements, f"dynamodb:{action}", *need)
        }

    assert writers("kit#people") == {"setup"}
    assert "client" in writers("apr_1")
    assert not {"setup", "archiver"} & writers("apr_1")


def test_who_holds_the_dangerous_permissions(synthesised):
    def holders(action):
        return {role for role, statements in synthesised.items() if action in str(statements)}

    assert holders("ses:Send") == {"courier"}
    assert holders("sandbox-archive") == {"archiver"}
    assert holders("ssm:") == {"api", "worker", "courier"}
    assert holders("iam:PassRole") == {"relay"}
    assert not holders("ssm:Put")


def test_scheduler_may_assume_its_role_and_invoke_the_timer(plain, synthesised):
    (trust,) = plain.one("IAM::Role", "KitSchedulerRole")["AssumeRolePolicyDocument"]["Statement"]
    assert trust["Principal"] == {"Service": "scheduler.amazonaws.com"}
    settings = plain.settings("KitRelay")
    assert settings["timer_function"].endswith(
        plain.one("Lambda::Function", "KitTimer")["FunctionName"]
    )
    assert roles.allows(
        synthesised["scheduler"], "lambda:InvokeFunction", settings["timer_function"], {}
    )


@pytest.mark.parametrize("grant", ["read", "ask", "answer"])
def test_each_grant_opens_its_own_routes_and_no_others(plain, grant):
    def is_open(route):
        path = re.sub(r"\{\w+\}", "apr_1", route.path)
        resource = arn("execute-api", f"<KitHttpApi>/$default/{route.method}{path}")
        return roles.allows(plain.statements(grant.title()), "execute-api:Invoke", resource, {})

    opened = {key for key, route in ROUTES.items() if is_open(route)}
    assert opened
    assert opened == {key for key, route in ROUTES.items() if route.grant == grant}


def test_grant_client_covers_the_client_but_not_secrets():
    app = App("shop", groups={"finance": ["ann@example.com", "bob@example.com"]})

    @app.workflow
    def wait(run: Run, text: str) -> None:
        run.sleep("1d")

    with Sandbox(app) as box:
        client, large = box.client, "x" * 100_000
        token = client.tokens.create(idempotency_key="k")
        client.tokens.extend(token.id, "30d")
        client.tokens.complete(token.id, large)
        client.tokens.cancel(client.tokens.create().id)
        run = client.runs.start("wait", large, idempotency_key="k")
        asked = client.approvals.create("Pay?", {"n": 1}, to="group:finance", editable="n")
        box.settle()
        client.approvals.link(asked.id, "ann@example.com")
        client.approvals.reassign(asked.id, "bob@example.com")
        client.approvals.decide(asked.id, "approve", by="bob@example.com", edits={"n": 2})
        client.runs.cancel(run.id)
        for part in (client.tokens, client.runs, client.approvals, client.audit):
            list(part.list())
        assert roles.denied(box.log) == []

        start = len(box.log)
        client.secrets.set("stripe", "whsec_1")
        assert any("ssm:PutParameter" in each for each in roles.denied(box.log[start:]))

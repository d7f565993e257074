"""The real template, bundles and triggers, after `cdk deploy` to ministack with roles enforced."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support import ministack
from support.ministack import eventually
from support.programs import ROOT
from waitpoint import Client, NotAllowed

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(900)]

STAGE = """
@app.workflow
def stage(run: Run, nothing: None) -> str:
    import os
    return os.environ["STAGE"]

"""


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    with (
        ministack.running(tmp_path_factory.mktemp("aws")) as aws,
        pytest.MonkeyPatch.context() as m,
    ):
        for name, value in aws.environment.items():
            m.setenv(name, value)
        aws("sesv2").create_email_identity(EmailIdentity="approvals@example.com")
        yield aws


class Shop:
    """The stack of stack.py, around a copy of the refund example that the tests edit."""

    def __init__(self, aws):
        self.aws = aws
        self.source = shutil.copytree(ROOT / "examples/refund", aws.folder / "refund")
        # The lead's day is cut short for one order, as this clock cannot be moved.
        wait = '"8s" if (request.order, approver[:4]) == ("slow", "lead") else "24h"'
        self.edit('timeout="24h"', f"timeout={wait}")
        self.edit('App("support")', 'App("support", groups={"finance": ["ann@example.com"]})')
        self.edit("@app.workflow", STAGE + "@app.workflow")
        self.deploy()
        self.outputs = aws.outputs("Shop")
        self.settings = aws.settings("Shop")
        self.client = Client(stack="Shop")

    def edit(self, old, new):
        code = self.source / "app.py"
        assert old in code.read_text()
        code.write_text(code.read_text().replace(old, new))

    def deploy(self, *arguments, check=True):
        app = shlex.join([sys.executable, str(Path(__file__).with_name("stack.py"))])
        options = ["--app", app, "-c", f"source={self.source}", *arguments]
        return self.aws.deploy(*options, cwd=self.aws.folder, check=check)

    def ship(self, title):
        """Start the user's own state machine. Gives the execution, and the approval it waits on."""
        state = json.dumps({"title": title, "release": {"version": "1.2", "replicas": 3}})
        started = self.aws("stepfunctions").start_execution(
            stateMachineArn=self.outputs["Machine"], input=state
        )
        (asked,) = eventually(lambda: [a for a in self.client.approvals.list() if a.title == title])
        return started["executionArn"], asked

    def output_of(self, execution):
        describe = self.aws("stepfunctions").describe_execution
        return json.loads(eventually(lambda: describe(executionArn=execution).get("output")))

    def call(self, event):
        reply = self.aws("lambda").invoke(
            FunctionName=self.outputs["Function"], Payload=json.dumps(event)
        )
        return json.load(reply["Payload"])


@pytest.fixture(scope="module")
def shop(aws):
    return Shop(aws)


def link_for(aws, to, about):
    def links():
        texts = [m["BodyText"] for m in aws.mail() if to in m["To"] and about in m["BodyText"]]
        return [re.search(r"http://\S+", text)[0] for text in texts]

    return eventually(links)[0]


def approve(aws, link):
    assert "Refund this order?" in aws.request("GET", link).text
    assert aws.request("POST", link, data={"decision": "approve"}).status_code == 200


def result_of(client, run):
    eventually(lambda: client.runs.get(run.id).status not in ("running", "waiting"))
    ended = client.runs.get(run.id)
    assert ended.status == "completed", ended.error
    return ended.result


def logs_of(aws, function):
    group = aws("lambda").get_function_configuration(FunctionName=function)["LoggingConfig"]
    found = aws("logs").filter_log_events(logGroupName=group["LogGroup"])["events"]
    return "\n".join(event["message"] for event in found)


def test_the_root_deploys_the_example_beside_another_kit(aws, shop):
    aws.deploy()
    client = Client(stack="WaitpointExample")
    run = client.runs.start("refund", {"order": "root-1", "amount": "20"})
    approve(aws, link_for(aws, "lead@example.com", "root-1"))
    assert result_of(client, run) == "refunded"
    assert run.id not in [each.id for each in shop.client.runs.list()]


def test_a_real_schedule_times_the_lead_out_and_the_manager_approves(aws, shop):
    run = shop.client.runs.start("refund", {"order": "slow", "amount": "20"})
    late = link_for(aws, "lead@example.com", "slow")
    # Nothing reads the approval meanwhile, so only the schedule can end it.
    approve(aws, link_for(aws, "manager@example.com", "slow"))
    assert result_of(shop.client, run) == "refunded"
    assert aws.request("POST", late, data={"decision": "approve"}).status_code == 409
    assert "REPORT" in logs_of(aws, f"{shop.settings.name}-timer")
    worker_log = logs_of(aws, f"{shop.settings.name}-worker")
    assert worker_log.count("Paying 20 for order slow") == 1


def test_wait_for_approval_gives_the_decision_with_its_edits(shop):
    execution, asked = shop.ship("Ship it?")
    shop.client.approvals.decide(asked.id, "approve", by="lead@example.com", edits={"replicas": 2})
    decision = shop.output_of(execution)["decision"]
    assert (decision["approved"], decision["by"]) == (True, "lead@example.com")
    assert decision["details"] == {"version": "1.2", "replicas": 2}


def test_wait_for_approval_fails_with_a_catchable_error(shop):
    execution, asked = shop.ship("Ship on Friday?")
    shop.client.approvals.decide(asked.id, "reject", by="lead@example.com", note="Not today")
    held = shop.output_of(execution)["held"]
    assert held["Error"] == "Waitpoint.Rejected"
    assert json.loads(held["Cause"])["note"] == "Not today"


def test_stopping_the_execution_withdraws_the_request(aws, shop):
    execution, asked = shop.ship("Ship tonight?")
    aws("stepfunctions").stop_execution(executionArn=execution)
    eventually(lambda: shop.client.approvals.get(asked.id).status == "cancelled")


def test_a_granted_function_asks_through_the_layer_and_eventbridge_tells(aws, shop):
    approval = shop.call({"title": "Waive the fee?"})
    link = link_for(aws, "lead@example.com", "Waive the fee?")
    assert aws.request("POST", link, data={"decision": "approve"}).status_code == 200
    heard = {}

    def both():
        reply = aws("sqs").receive_message(QueueUrl=shop.outputs["Queue"], MaxNumberOfMessages=10)
        for event in (json.loads(message["Body"]) for message in reply.get("Messages", [])):
            if event["detail"]["id"] == approval:
                heard[event["detail-type"]] = event["detail"]["status"]
        return len(heard) == 2

    eventually(both)
    assert heard == {"Approval Requested": "pending", "Approval Decided": "approved"}
    assert "Checkout" in next(shop.client.audit.list(approval)).identity


def test_a_granted_function_cannot_set_a_secret(shop):
    assert "grant_client does not allow it" in shop.call({"secret": "whsec_1"})["errorMessage"]


def test_the_grant_to_ask_is_not_a_grant_to_answer(aws, shop):
    keys = aws("sts").assume_role(RoleArn=shop.outputs["Role"], RoleSessionName="billing")
    parts = ("AccessKeyId", "SecretAccessKey", "SessionToken")
    signer = SigV4Auth(
        Credentials(*map(keys["Credentials"].get, parts)), "execute-api", "us-east-1"
    )

    def post(path, body):
        request = AWSRequest("POST", shop.settings.url + path, data=json.dumps(body).encode())
        signer.add_auth(request)
        return aws.request("POST", request.url, content=request.data, headers=dict(request.headers))

    made = post("/v1/tokens", {})
    assert made.is_success, made.text
    token = made.json()
    assert post(f"/v1/tokens/{token['id']}/complete", {"output": 1}).status_code == 403
    assert aws.request("POST", f"{shop.settings.url}/v1/tokens", json={}).status_code == 403
    assert aws.request("POST", token["callback_url"], json={"paid": True}).status_code == 200
    assert shop.client.tokens.get(token["id"]).output == {"paid": True}


def test_a_deploy_leaves_a_waiting_run_on_its_own_code(aws, shop):
    old = shop.client.runs.start("refund", {"order": "before", "amount": "20"})
    link = link_for(aws, "lead@example.com", "before")
    shop.edit('return "refunded"', 'return "paid back"')
    shop.deploy()
    new = shop.client.runs.start("refund", {"order": "afterwards", "amount": "20"})
    approve(aws, link)
    approve(aws, link_for(aws, "lead@example.com", "afterwards"))
    assert [result_of(shop.client, run) for run in (old, new)] == ["refunded", "paid back"]


def test_a_value_that_only_the_deploy_knows_reaches_new_runs(aws, shop):
    old = shop.client.runs.start("stage", None)
    assert result_of(shop.client, old) == "blue"
    # The same template again, so only CloudFormation sees a change.
    aws.deploy("--app", aws.folder / "cdk.out", "--parameters", "Stage=green", cwd=aws.folder)
    assert result_of(shop.client, shop.client.runs.start("stage", None)) == "green"


def test_a_rollback_restores_the_groups(aws, shop):
    asked = shop.client.approvals.create("Close the books?", to="group:finance", notify=False)
    shop.edit("ann@example.com", "bob@example.com")
    shop.deploy("-c", "fail=1", check=False)
    (stack,) = aws("cloudformation").describe_stacks(StackName="Shop")["Stacks"]
    assert stack["StackStatus"] == "UPDATE_ROLLBACK_COMPLETE"
    with pytest.raises(NotAllowed):
        shop.client.approvals.decide(asked.id, "approve", by="bob@example.com")
    assert shop.client.approvals.decide(asked.id, "approve", by="ann@example.com").won


def test_nothing_was_denied_or_dead_lettered(aws, shop):
    for function in ("api", "worker", "relay", "courier", "timer", "tasks"):
        assert not re.findall(
            r'.*"level": ?"ERROR".*', logs_of(aws, f"{shop.settings.name}-{function}")
        )
    assert not aws("sqs").receive_message(QueueUrl=shop.settings.dead_letters).get("Messages")

"""`WaitForApproval`'s Lambda side, in a state machine of the user's own on the sandbox."""

import json

import pytest

from waitpoint_local import Sandbox
from waitpoint_local.services.functions import function_arn

LEAD = "lead@example.com"
REQUEST = {"title": "Ship it?", "to": [LEAD], "timeout": "1h", "details": {"replicas": 3}}

TASK = {
    "Type": "Task",
    "Resource": "arn:aws:states:::lambda:invoke.waitForTaskToken",
    "Parameters": {
        "FunctionName": function_arn("tasks"),
        "Payload": {"token.$": "$$.Task.Token", "execution.$": "$$.Execution.Id", "request.$": "$"},
    },
    "End": True,
}


@pytest.fixture
def box():
    with Sandbox() as box:
        yield box


def start(box, **changes):
    states = box.kit.aws("stepfunctions")
    definition = json.dumps({"StartAt": "Review", "States": {"Review": TASK}})
    role = "arn:aws:iam::123456789012:role/ship"
    machine = states.create_state_machine(name="ship", definition=definition, roleArn=role)
    states.start_execution(
        stateMachineArn=machine["stateMachineArn"], name="one", input=json.dumps(REQUEST | changes)
    )
    box.settle()
    (execution,) = box.executions
    return execution


def only(box):
    (approval,) = box.client.approvals.list(status=None)
    return approval


def events(box):
    return [entry.event for entry in box.client.audit.list(only(box).id)]


def stop(box):
    """Gives what the construct's rule makes of the status event."""
    arn = box.executions[0].arn
    box.kit.aws("stepfunctions").stop_execution(executionArn=arn)
    return {"stopped": arn, "at": box.clock.now() // 1000}


def invoke(box, event):
    reply = box.kit.aws("lambda").invoke(
        FunctionName=function_arn("tasks"), Payload=json.dumps(event)
    )
    assert "FunctionError" not in reply
    box.settle()


def test_an_approval_is_the_output(box):
    execution = start(box, editable="replicas")
    assert [mail["To"] for mail in box.mail] == [LEAD]
    box.client.approvals.decide(only(box).id, "approve", by=LEAD, edits={"replicas": 2})
    box.settle()
    assert execution.status == "SUCCEEDED"
    assert execution.data["details"] == {"replicas": 2}
    assert (execution.data["id"], execution.data["by"]) == (only(box).id, LEAD)
    assert next(box.client.audit.list(only(box).id)).identity == execution.arn
    assert execution.token is None


@pytest.mark.parametrize(
    ("end", "error"),
    [
        (lambda box, id: box.client.approvals.decide(id, "reject", by=LEAD), "Rejected"),
        (
            lambda box, id: box.client.approvals.decide(id, "request_changes", by=LEAD, note="Two"),
            "ChangesRequested",
        ),
        (lambda box, id: box.client.approvals.cancel(id), "Cancelled"),
        (lambda box, id: box.advance("1h1m"), "TimedOut"),
    ],
)
def test_every_other_outcome_is_an_error(box, end, error):
    execution = start(box)
    end(box, only(box).id)
    box.settle()
    assert (execution.status, execution.error) == ("FAILED", f"Waitpoint.{error}")
    assert json.loads(execution.cause)["id"] == only(box).id


def test_tiers_and_no_timeout(box):
    execution = start(box, escalate=[{"to": "boss@example.com", "timeout": False}])
    box.advance("100d")
    assert (execution.status, only(box).to) == ("RUNNING", ["boss@example.com"])


@pytest.mark.parametrize(
    ("changes", "said"),
    [({"to": "group:nobody"}, "nobody"), ({"timeout": 5}, "timeout"), ({"title": None}, "title")],
)
def test_a_bad_request_fails_the_task_and_asks_nobody(box, changes, said):
    execution = start(box, **changes)
    assert execution.error == "Waitpoint.InvalidRequest"
    assert said in execution.cause
    assert not list(box.client.approvals.list(status=None))


def test_a_decision_too_large_for_a_state_is_never_cut_down(box):
    execution = start(box, editable="text", details={"text": "short"})
    box.client.approvals.decide(only(box).id, "approve", by=LEAD, edits={"text": "x" * 300_000})
    box.settle()
    assert execution.error == "Waitpoint.TooLarge"


def test_a_repeated_invocation_asks_once(box):
    execution = start(box)
    invoke(box, {"token": execution.token, "execution": execution.arn, "request": REQUEST})
    assert (only(box).status, len(box.mail)) == ("pending", 1)


def test_a_stop_withdraws_the_request(box):
    start(box)
    invoke(box, stop(box))
    assert events(box)[-1] == "cancelled"


@pytest.mark.parametrize("write", [0, 1], ids=["before the link", "before the approval"])
def test_a_stop_whose_news_comes_before_the_approval_withdraws_it_too(box, write):
    writes = iter(range(10))

    def stop_now(call):
        if next(writes) == write:
            event = json.dumps(stop(box))
            box.kit.aws("lambda").invoke(FunctionName=function_arn("tasks"), Payload=event)

    box.faults.on(stop_now, "dynamodb", "PutItem", function="tasks")
    start(box)
    assert only(box).status == "cancelled"


def test_news_of_a_stop_from_before_a_redrive_leaves_the_new_request_alone(box):
    earlier = box.clock.now() // 1000 - 60_000
    invoke(box, {"stopped": start(box).arn, "at": earlier})
    assert only(box).status == "pending"


def test_an_answer_to_a_stopped_execution_is_recorded_as_unused(box):
    start(box)
    stop(box)
    box.client.approvals.decide(only(box).id, "approve", by=LEAD)
    box.settle()
    assert events(box)[-2:] == ["decided", "unused"]


@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("operation", ["UpdateItem", "SendTaskSuccess", "DeleteItem"])
def test_a_crash_of_the_relay_neither_loses_the_answer_nor_calls_it_unused(box, operation, after):
    execution = start(box)
    crash = box.faults.crash(None, operation, function="relay", after=after)
    box.faults.deliver("stream", lambda batch: batch * 2)
    box.client.approvals.decide(only(box).id, "approve", by=LEAD)
    box.advance("5m")
    assert (crash.hits, execution.status) == (1, "SUCCEEDED")
    assert "unused" not in events(box)

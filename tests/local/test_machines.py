import json

import pytest
from botocore.exceptions import ClientError

CALLBACK = {
    "Type": "Task",
    "Resource": "arn:aws:states:::aws-sdk:dynamodb:updateItem.waitForTaskToken",
    "Parameters": {
        "TableName": "sandbox",
        "Key": {"pk": {"S": "a"}, "sk": {"S": "b"}},
        "UpdateExpression": "SET task = :task",
        "ExpressionAttributeValues": {":task": {"S.$": "$$.Task.Token"}},
    },
    "ResultPath": "$.deep.answer",
    "End": True,
}


@pytest.fixture
def steps(box):
    return box.kit.aws("stepfunctions")


@pytest.fixture
def start(box, steps):
    def start(first, text="{}", **others):
        definition = json.dumps({"StartAt": "First", "States": {"First": first, **others}})
        machine = steps.create_state_machine(name="own", definition=definition, roleArn="role")
        arn = machine["stateMachineArn"]
        started = steps.start_execution(stateMachineArn=arn, name="one", input=text)
        box.settle()
        return lambda: steps.describe_execution(executionArn=started["executionArn"])

    return start


def task_token(box):
    return box.kit.table.get(("a", "b"))["task"]


def test_a_run_with_one_wait_costs_eight_transitions(box):
    box.client.runs.start("payment", 5)
    box.advance("24h")
    assert box.transitions == 8


def test_a_task_token_works_once(box, steps, start):
    describe = start(CALLBACK, '{"kept": 1}')
    token = task_token(box)
    assert len(token) > 700
    assert set("+/=") <= set(token)
    steps.send_task_success(taskToken=token, output="7")
    with pytest.raises(ClientError, match="TaskTimedOut"):
        steps.send_task_success(taskToken=token, output="8")
    with pytest.raises(ClientError, match="InvalidToken"):
        steps.send_task_success(taskToken="made up", output="8")
    box.settle()
    assert json.loads(describe()["output"]) == {"kept": 1, "deep": {"answer": 7}}


def test_a_name_is_reused_only_while_running_with_the_same_input(box, steps, start):
    describe = start(CALLBACK)
    start(CALLBACK)
    assert len(box.executions) == 1
    with pytest.raises(ClientError, match="ExecutionAlreadyExists"):
        start(CALLBACK, '{"other": 1}')
    steps.stop_execution(executionArn=describe()["executionArn"])
    assert describe()["status"] == "ABORTED"
    with pytest.raises(ClientError, match="ExecutionAlreadyExists"):
        start(CALLBACK)
    with pytest.raises(ClientError, match="TaskTimedOut"):
        steps.send_task_success(taskToken=task_token(box), output="1")


def test_a_timeout_is_retried_with_a_new_token_and_then_caught(box, start):
    rules = {
        "TimeoutSeconds": 3600,
        "Retry": [{"ErrorEquals": ["States.Timeout"], "MaxAttempts": 1}],
        "Catch": [
            {"ErrorEquals": ["States.TaskFailed"], "Next": "Wrong"},
            {"ErrorEquals": ["States.ALL"], "ResultPath": "$.why", "Next": "Right"},
        ],
    }
    describe = start(CALLBACK | rules, Right={"Type": "Succeed"}, Wrong={"Type": "Fail"})
    first = task_token(box)
    box.advance("1h")
    assert (describe()["status"], task_token(box) != first) == ("RUNNING", True)
    box.advance("1h")
    assert json.loads(describe()["output"])["why"]["Error"] == "States.Timeout"


def test_a_task_failure_fails_the_execution(box, steps, start):
    describe = start(CALLBACK)
    steps.send_task_failure(taskToken=task_token(box), error="Rejected", cause="no")
    box.settle()
    assert [describe()[key] for key in ("status", "error", "cause")] == ["FAILED", "Rejected", "no"]


def test_an_execution_ends_after_a_year(box, start):
    describe = start(CALLBACK)
    box.advance("365d")
    assert describe()["status"] == "TIMED_OUT"


def test_a_missing_path_is_not_caught(start):
    catch = {"Catch": [{"ErrorEquals": ["States.ALL"], "Next": "Done"}]}
    describe = start(CALLBACK | catch | {"Parameters": {"a.$": "$.b"}}, Done={"Type": "Succeed"})
    assert describe()["error"] == "States.Runtime"


@pytest.mark.parametrize(
    ("state", "named"),
    [
        (CALLBACK | {"HeartbeatSeconds": 5}, "HeartbeatSeconds"),
        (CALLBACK | {"Retry": [{"ErrorEquals": ["A"], "Tries": 2}]}, "Tries"),
        (CALLBACK | {"Next": "Nowhere"}, "Nowhere"),
        (CALLBACK | {"Resource": "arn:aws:states:::sns:publish"}, "sns:publish"),
        ({"Type": "Map"}, "Map"),
    ],
)
def test_what_the_interpreter_does_not_know_is_refused(start, state, named):
    with pytest.raises(ClientError, match=f"InvalidDefinition.*{named}"):
        start(state)

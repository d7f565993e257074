"""What an earlier release stored still opens, whole, and its waiting runs still resume.

Each `format-N.json` holds a table and a bucket as they were, and is never rewritten. A change that
stores something in a new way adds a file: `PYTHONPATH=tests python tests/formats/test_stored.py N`.
"""

import json
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel

import waitpoint
from support.agents import REFUND, Desk, calls_then_report
from support.flows import CFO, LEAD, MANAGER, app_of, approve, events, settled, start, waiting_on
from support.loop import Loop
from support.webhooks import SECRET, deliver
from waitpoint import sources

HERE = Path(__file__).parent


class Refund(BaseModel):
    order: str
    amount: Decimal


def open_kit(desk):
    def look_up(order):
        desk.ran.append(("look_up", order))
        return order * 20_000  # large enough for S3

    def refund(run, request: Refund):
        found = run.step(look_up, request.order)
        terms = {"to": "group:finance", "quorum": 2, "editable": "amount", "timeout": None}
        decision = run.ask("Refund?", request, notify=False, **terms)
        return [len(found), decision.details.amount, decision.approvers]

    def race(run, _):
        token, waiter = run.token(timeout=None), run.expect("hub", {"event.n": 1}, timeout=None)
        return run.wait_any(token, waiter)[1].status

    @waitpoint.step(at_most_once=True)
    def once():
        if not desk.keys:
            raise OSError("down")

    def fails(run, _):
        run.step(once)

    app = app_of(refund, race, fails, groups={"finance": [LEAD, MANAGER, CFO]})
    app.webhook("hub", sources.github())
    agent = Loop(calls_then_report(REFUND), desk.tools, marked=("refund",))
    app.agent("helper", agent, approvers=LEAD, timeout=None)
    box = desk.open(app, retention_days=36_500)
    box.client.secrets.set("hub", SECRET)
    return box


def record(desk):
    box = open_kit(desk)
    client, request = box.client, {"order": "A", "amount": "20"}
    known = {name: start(box, "refund", request) for name in ("finished", "voted")}
    known |= {"for_hook": start(box, "race"), "failed": start(box, "fails")}
    known["record"] = waiting_on(box, known["finished"])
    for run in (known["finished"], known["voted"]):
        approve(box, run, edits={"amount": "15"})
    approve(box, known["finished"], by=CFO, version=2)
    known["link"] = client.approvals.link(waiting_on(box, known["voted"]), MANAGER).removeprefix(
        box.url
    )
    token = client.tokens.create(timeout=None, idempotency_key="kept")
    known |= {"token": token.id, "callback": token.callback_url.removeprefix(box.url)}
    known["delivery"] = deliver(box, {"n": 2}).id
    desk.say()

    s3, bucket = box.kit.aws("s3"), box.settings.bucket
    keys = [each["Key"] for each in s3.list_objects_v2(Bucket=bucket)["Contents"]]
    items = box.kit.aws("dynamodb").scan(TableName=box.settings.table)["Items"]
    starts = [call.params for call in box.log if call.operation == "StartExecution"]
    running = {f"{run.id}-1" for run in client.runs.list(status="waiting")}
    return {
        "known": known,
        "items": [item for item in items if not item["pk"]["S"].startswith("kit#")],
        "objects": {k: s3.get_object(Bucket=bucket, Key=k)["Body"].read().decode() for k in keys},
        "executions": {each["name"]: each["input"] for each in starts if each["name"] in running},
    }


def restore(desk, stored):
    box = open_kit(desk)
    aws, settings = box.kit.aws, box.settings
    with box.faults.deliver("stream", lambda batch: []):  # these writes were followed up long ago
        for item in stored["items"]:
            aws("dynamodb").put_item(TableName=settings.table, Item=item)
        box.settle()
    for key, text in stored["objects"].items():
        aws("s3").put_object(Bucket=settings.bucket, Key=key, Body=text.encode())
    # The link key that these tokens were made with is not part of the table.
    for item in stored["items"]:
        if version := item.get("key_version", {}).get("S"):
            aws("secretsmanager").put_secret_value(
                SecretId=settings.link_key, SecretString="a key", ClientRequestToken=version
            )
            break
    for name, state in stored["executions"].items():
        aws("stepfunctions").start_execution(
            stateMachineArn=settings.machine, name=name, input=state
        )
    box.settle()
    return box


@pytest.mark.parametrize("path", sorted(HERE.glob("format-*.json")), ids=lambda path: path.stem)
def test_stored_items_open_and_resume(path):
    stored = json.loads(path.read_text())
    known = stored["known"]
    assert all("v" in item for item in stored["items"])
    with Desk() as desk:
        box = restore(desk, stored)
        client = box.client
        assert client.runs.get(known["finished"]).result == [20_000, "15", [LEAD, CFO]]
        assert events(box, known["record"]) == ["requested", "edited", "voted", "voted", "decided"]
        assert [e.details["amount"] for e in client.audit.list(by=CFO)] == ["15", "15"]
        assert len(list(client.approvals.list(to=LEAD))) == 2
        assert client.deliveries.get(known["delivery"]).event == {"n": 2}

        box.request("POST", known["link"], data={"decision": "approve", "version": "2"})
        assert settled(box, known["voted"]).result == [20_000, "15", [LEAD, MANAGER]]
        deliver(box, {"n": 1})
        assert settled(box, known["for_hook"]).result == "completed"
        assert client.tokens.create(idempotency_key="kept").id == known["token"]
        assert box.request("POST", known["callback"], json=1).json["won"]
        desk.decide("approve")
        assert (desk.reply, desk.ran) == ("refunded 100", [("refund", 100)])
        assert settled(box, client.runs.retry(known["failed"]).id).status == "completed"
        assert box.errors == []


if __name__ == "__main__":
    with Desk() as desk, (HERE / f"format-{sys.argv[1]}.json").open("x") as file:
        # A stored traceback names files by their whole path.
        file.write(json.dumps(record(desk), indent=1).replace(f"{HERE.parents[1]}/", "") + "\n")

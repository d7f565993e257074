import json
from contextlib import suppress

import pytest

from support.flows import CFO, LEAD, MANAGER, approve, events, sandbox_of, start, waiting_on
from waitpoint import Conflict, NotAllowed, NotFound, TooLarge


def archived(box):
    s3, bucket = box.kit.aws("s3"), box.settings.archive_bucket
    keys = [each["Key"] for each in s3.list_objects_v2(Bucket=bucket)["Contents"]]
    bodies = [s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys]
    return sorted(
        (json.loads(line) for body in bodies for line in body.splitlines()), key=lambda e: e["at"]
    )


def test_each_entry_says_who_how_when_and_what_was_shown(box):
    approvals = box.client.approvals
    made = approvals.create(
        "Pay?", {"n": 1}, to=LEAD, editable="n", requested_by=CFO, remind=["1h"]
    ).id
    box.advance("2h")
    with suppress(NotAllowed):
        approvals.decide(made, "approve", by=CFO)
    approvals.reassign(made, MANAGER, by=LEAD)
    approvals.decide(made, "approve", by=MANAGER, edits={"n": 2}, note="fine")
    box.settle()
    record = list(box.client.audit.list(made))
    assert [(e.event, e.by, e.details) for e in record] == [
        ("requested", CFO, {"n": 1}),
        ("notified", None, {"n": 1}),
        ("reminded", None, {"n": 1}),
        ("refused", CFO, {"n": 1}),
        ("reassigned", LEAD, {"n": 1}),
        ("edited", MANAGER, {"n": 2}),
        ("decided", MANAGER, {"n": 2}),
    ]
    assert all(entry.via for entry in record)
    assert (record[-1].outcome, record[-1].note, record[3].reason) == (
        "approved",
        "fine",
        "outsider",
    )
    assert [(e["event"], e["details"]) for e in archived(box)] == [
        (e.event, e.details) for e in record
    ]
    assert list(box.client.audit.list()) == record


def test_the_decision_and_its_record_are_one_write(box):
    made = box.client.approvals.create("Pay?", to=LEAD).id
    before = len(box.calls)
    box.client.approvals.decide(made, "approve", by=LEAD)
    assert box.calls[before:] == [("dynamodb", "BatchGetItem"), ("dynamodb", "UpdateItem")]
    assert events(box, made) == ["requested", "decided"]


def test_the_record_is_listed_by_person_and_by_time(box):
    approvals, audit = box.client.approvals, box.client.audit
    one, two, three = (approvals.create(t, to="group:finance", notify=False).id for t in "abc")
    approvals.decide(one, "approve", by=LEAD)
    box.advance("2d")
    approvals.decide(two, "reject", by="slack:U1")
    approvals.decide(three, "approve", by=CFO)
    box.settle()
    assert [e.approval for e in audit.list(by=LEAD)] == [one, two]
    assert [e.approval for e in audit.list(by=LEAD, until="1d")] == [one]
    assert [(e.approval, e.event) for e in audit.list(since="1d")] == [
        (two, "decided"),
        (three, "decided"),
    ]
    assert [e.event for e in audit.list(two, since="1d")] == ["decided"]


def test_the_record_outlives_its_run():
    def flow(run, _):
        run.ask("Pay?", {"text": "x" * 50_000}, to=LEAD)

    with sandbox_of(flow) as box:
        run = start(box, flow)
        approval = waiting_on(box, run)
        approve(box, run)
        box.advance("400d")
        with pytest.raises(NotFound):
            box.client.runs.get(run)
        assert len(list(box.client.audit.list(approval))[-1].details["text"]) == 50_000


def test_a_flood_of_edits_cannot_crowd_out_the_decision(box):
    approvals = box.client.approvals
    made = approvals.create("Pay?", {"t": ""}, to="group:finance", quorum=2, editable="t").id

    def flood():
        for n in range(1, 100):
            edits = {"t": f"{n}" + "x" * 4000}
            approvals.decide(made, "approve", by=LEAD, edits=edits, note="y" * 2000, version=n)

    with pytest.raises(TooLarge):
        flood()
    version = approvals.get(made).version
    assert approvals.decide(made, "approve", by=CFO, version=version).approval.status == "approved"


def test_an_approval_from_a_handler_reports_on_eventbridge(box):
    made = box.client.approvals.create("Pay?", {"n": 1}, to=LEAD, tags="order:1").id
    box.client.approvals.decide(made, "approve", by=LEAD)
    box.settle()
    assert [(e["Source"], e["DetailType"], e["Detail"]["status"]) for e in box.events] == [
        ("waitpoint", "Approval Requested", "pending"),
        ("waitpoint", "Approval Decided", "approved"),
    ]
    detail = box.events[1]["Detail"]
    assert (detail["id"], detail["details"], detail["decision"]["by"]) == (made, {"n": 1}, LEAD)
    assert box.executions == []


def test_an_idempotency_key_covers_one_question(box):
    def create(amount, **terms):
        return box.client.approvals.create(
            "Pay?", {"n": amount}, to=LEAD, idempotency_key="k", **terms
        )

    assert create(1).id == create(1).id
    with pytest.raises(Conflict, match="differ at n"):
        create(2)
    with pytest.raises(Conflict, match="sign_in differs"):
        create(1, sign_in=True)
    box.settle()
    assert len(box.mail) == 1


def test_list_filters(box):
    approvals = box.client.approvals
    mine = approvals.create("a", to=LEAD, tags="x", timeout="1h").id
    ours = approvals.create("b", to="group:finance").id
    theirs = approvals.create("c", to=CFO, tags="x").id

    def listed(*status, **filters):
        return [each.id for each in approvals.list(*status, **filters)]

    assert listed(to="slack:U1") == [ours, mine]
    assert listed(tag="x") == [theirs, mine]
    box.clock.move("1h")
    assert listed() == [theirs, ours]
    assert listed("timed_out", to=LEAD) == [mine]
    assert listed(None) == [theirs, ours, mine]

import pytest

from support.flows import LEAD, approve, events, sandbox_of, settled, start, waiting_on
from support.operations import REFUND, build_app, stored
from support.webhooks import deliver
from waitpoint import Run
from waitpoint._runs import advance
from waitpoint.errors import NotFound
from waitpoint_local import Sandbox

LARGE = "".join(f"{number**7:x}" for number in range(20_000))  # goes to S3, even compressed


def traces(box, id):
    items, objects = stored(box)
    keys = [*objects, *(item["pk"]["S"] for item in items)]
    return [key for key in keys if key.partition("/")[0] == id]


def test_a_finished_run_expires_with_its_objects_and_its_record_stays(paid):
    with Sandbox(build_app(paid), retention_days=7) as box:
        run = start(box, "refund", REFUND | {"order": LARGE})
        approval = waiting_on(box, run)
        approve(box, run)
        box.advance("6d")
        assert box.client.runs.get(run).result == f"receipt for {LARGE}"
        assert any("/" in key for key in traces(box, run))
        box.advance("4d")
        with pytest.raises(NotFound):
            box.client.runs.get(run)
        assert traces(box, run) == []
        record = list(box.client.audit.list(approval))
        assert (record[-1].event, record[-1].details["order"]) == ("decided", LARGE)


def test_a_retry_stops_a_failed_run_from_expiring(box):
    run = start(box, "nap", "60d")
    box.client.runs.cancel(run)
    box.advance("29d")
    box.client.runs.retry(run)
    box.advance("61d")
    assert settled(box, run).result == "rested"


def test_a_wait_of_400_days_outlives_its_execution_and_the_delivery_that_started_it(box):
    event = {"action": "opened", "text": LARGE}
    delivery = deliver(box, event)
    (run,) = delivery.runs
    approval = waiting_on(box, run)
    box.advance("400d")
    assert traces(box, delivery.id) == []
    assert waiting_on(box, run) == approval
    assert approve(box, run).result == event
    assert [each.status for each in box.executions] == ["SUCCEEDED", "SUCCEEDED"]
    assert (events(box, approval), len(box.mail)) == (["requested", "decided"], 1)
    assert not box.errors


def test_a_sleep_of_400_days_ends_on_time(box):
    run = start(box, "nap", "400d")
    box.advance("399d")
    assert settled(box, run).status == "waiting"
    box.advance("1d")
    assert settled(box, run).result == "rested"


def test_answers_that_a_waiting_run_has_not_read_yet_outlast_their_sources(paid):
    app = build_app(paid)

    @app.workflow
    def lend(run: Run, _: None) -> None:
        run.wait(run.token())

    @app.workflow
    def patient(run: Run, token: str) -> list:
        waiter = run.expect("hub", match={"event.number": 1})
        run.sleep("100d")
        return [run.wait(token).output, run.wait(waiter).output.event["text"]]

    with Sandbox(app) as box:
        box.client.secrets.set("hub", "s3cret")
        lender = start(box, "lend")
        token = waiting_on(box, lender)
        run = start(box, "patient", token)
        box.client.tokens.complete(token, LARGE)
        delivery = deliver(box, {"action": "x", "number": 1, "text": LARGE}, secret="s3cret")
        box.advance("100d")
        assert traces(box, lender) == traces(box, delivery.id) == []
        assert settled(box, run).result == [LARGE, LARGE]


def test_a_run_of_many_waits_passes_from_execution_to_execution(monkeypatch):
    # benchmarks/long_run.py does this at full size.
    monkeypatch.setattr(advance, "MAX_TURNS", 5)

    def many(run: Run, count: int) -> list:
        return [run.wait(run.token()).output for _ in range(count)]

    with sandbox_of(many) as box:
        run = start(box, many, 22)
        for number in range(22):
            box.client.tokens.complete(waiting_on(box, run), number)
        assert settled(box, run).result == list(range(22))
        assert [each.status for each in box.executions] == ["SUCCEEDED"] * 5


def test_a_burst_that_is_throttled_for_hours_waits_and_none_of_it_fails(box, paid):
    answered = start(box, "refund", REFUND | {"order": "early"})
    approval = waiting_on(box, answered)
    with box.faults.throttle():
        assert box.client.approvals.decide(approval, "approve", by=LEAD).won
        burst = [start(box, "nap", "0s") for _ in range(2)]
        box.advance("8h")  # Step Functions has run out of retries several times by then
        assert {run.status for run in box.client.runs.list()} == {"running"}
    box.advance("5m")
    assert [settled(box, run).result for run in burst] == ["rested"] * 2
    assert (settled(box, answered).status, paid) == ("completed", ["early"])
    assert "FAILED" not in {each.status for each in box.executions}


def test_waiting_runs_hold_no_slot(box):
    runs = [start(box, "refund", REFUND) for _ in range(5)]
    with box.faults.throttle() as refused:
        box.advance("23h")
    assert refused.hits == 0
    assert all(call.ended for call in box.log if call.operation == "Invoke")
    assert [approve(box, run).status for run in runs] == ["completed"] * 5

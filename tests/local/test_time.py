import time
from datetime import timedelta

import pytest

import waitpoint
from waitpoint import App, InvalidInput, NotFound, Run
from waitpoint_local import Sandbox

DAY = 86_400_000_000


def test_nothing_happens_until_settle(box):
    run = box.client.runs.start("payment", 5)
    assert {call.function for call in box.log if call.service == "dynamodb"} <= {"client", "worker"}
    assert box.client.runs.get(run.id).status == "running"
    assert not list(box.client.tokens.list())
    box.settle()
    assert box.client.runs.get(run.id).status == "waiting"


def test_advance_fires_timers_in_order_each_at_its_own_time(box):
    start = box.now
    tokens = {hours: box.client.tokens.create(timeout=f"{hours}h").id for hours in (3, 1, 2, 9)}
    fired = []

    def note(events):
        fired.extend((event["token"], (box.now - start) // timedelta(hours=1)) for event in events)
        return events

    box.faults.deliver("timers", note)
    box.advance("5h")
    assert fired == [(tokens[hours], hours) for hours in (1, 2, 3)]
    assert box.clock.offset == 5 * DAY // 24
    assert len(box.schedules) == 1


def test_advancing_by_the_timeout_is_enough_and_less_is_not(box):
    run = box.client.runs.start("payment", 5)
    box.advance("23h59m")
    assert box.client.runs.get(run.id).status == "waiting"
    box.advance("1m")
    assert box.client.runs.get(run.id).result == "timed_out"


def test_move_fires_nothing_until_the_next_settle(box):
    box.client.tokens.create(timeout="1h")
    box.settle()
    box.calls.clear()
    box.clock.move("2h")
    assert (box.calls, len(box.schedules)) == ([], 1)
    box.settle()
    assert not box.schedules


def test_advance_takes_a_moment(box):
    then = box.now + timedelta(days=3)
    box.advance(then)
    assert then <= box.now < then + timedelta(hours=1)


@pytest.mark.parametrize("duration", ["soon", 5, timedelta(days=-1)])
def test_a_bad_duration_moves_nothing(box, duration):
    with pytest.raises(InvalidInput, match="The time to skip"):
        box.advance(duration)
    assert box.clock.offset == 0


def test_a_waiting_run_is_checked_every_thirty_days_only(box):
    box.client.runs.start("forever", None)
    box.settle()
    box.log.clear()
    box.advance("29d")
    assert box.log == []
    box.advance("2d")
    assert [call.operation for call in box.log].count("Invoke") == 1


def test_expired_items_are_deleted_with_a_stream_record(app):
    with Sandbox(app, retention_days=2) as box:
        run = box.client.runs.start("payment", 5)
        box.advance("2d")
        assert box.client.runs.get(run.id).status == "completed"
        records = []
        box.faults.deliver("stream", lambda batch: records.extend(batch) or batch)
        box.advance("2d")
        with pytest.raises(NotFound):
            box.client.runs.get(run.id)
    (removal,) = [each for each in records if each["eventName"] == "REMOVE"]
    assert removal["userIdentity"]["principalId"] == "dynamodb.amazonaws.com"


def test_a_worker_past_its_time_limit_is_ended_and_writes_nothing():
    app, tries = App("slow"), []

    @waitpoint.step(retries=0)
    def work() -> int:
        tries.append(1)
        if len(tries) == 1:
            box.clock.move("2m")
        return len(tries)

    @app.workflow
    def job(run: Run, nothing: None) -> int:
        return run.step(work)

    with Sandbox(app) as box:
        box.time_limits["worker"] = 60
        run = box.client.runs.start("job", None)
        box.settle()
        assert box.client.runs.get(run.id).result == 2
        replies = [call.reply.body for call in box.log if call.operation == "Invoke"]
        assert any(b"Sandbox.Timedout" in reply for reply in replies)


def test_a_live_sandbox_works_without_being_told(app):
    with Sandbox(app, live=True) as box:
        run = box.client.runs.start("payment", 5)
        while box.client.runs.get(run.id).status == "running":
            time.sleep(0.02)
        box.advance("24h")
        assert box.client.runs.get(run.id).result == "timed_out"

import pytest
from botocore.exceptions import ClientError

from waitpoint import InvalidInput
from waitpoint._kit import Kit
from waitpoint_local import Crash


@pytest.fixture
def waiting(box):
    run = box.client.runs.start("payment", 5)
    box.settle()
    (token,) = box.client.tokens.list()
    return run.id, token.id


@pytest.mark.parametrize(("after", "stored"), [(False, False), (True, True)])
def test_a_call_fails_before_or_after_it_takes_effect(box, after, stored):
    with (
        box.faults.fail("dynamodb", "PutItem", code="AccessDeniedException", after=after),
        pytest.raises(ClientError, match="AccessDeniedException"),
    ):
        box.kit.table.put({"pk": "a", "sk": "b"})
    assert bool(box.kit.table.get(("a", "b"))) is stored


def test_botocore_repeats_a_server_error(box):
    rule = box.faults.fail("dynamodb", "GetItem", times=2)
    assert box.kit.table.get(("a", "b")) is None
    assert [call.reply.status for call in box.log] == [500, 500, 200]
    assert rule.hits == 2


def test_a_crashed_client_leaves_the_rest_to_the_stream(box, waiting, paid):
    box.faults.crash("stepfunctions", "SendTaskSuccess")
    with pytest.raises(Crash):
        box.client.tokens.complete(waiting[1], "yes")
    box.settle()
    assert paid == [5]


def test_a_crashed_worker_makes_no_further_call_and_is_retried_cold(box, waiting, paid):
    box.client.tokens.complete(waiting[1], "yes")
    box.log.clear()
    box.faults.crash("dynamodb", "PutItem", function="worker")
    box.settle()
    crashed = next(at for at, call in enumerate(box.log) if call.reply is None)
    later = [call for call in box.log[crashed + 1 :] if call.function in ("worker", "machine")]
    assert later[0].operation == "Invoke"
    assert box.client.runs.get(waiting[0]).result == "completed"
    assert box.errors == []


def test_a_hook_may_use_the_client_and_settle(box, paid):
    def answer_first(call):
        (token,) = box.client.tokens.list()
        box.client.tokens.complete(token.id, "yes")
        box.settle()

    box.faults.on(answer_first, "dynamodb", "UpdateItem", function="machine", times=1)
    box.client.runs.start("payment", 5)
    box.settle()
    (parked,) = [c for c in box.log if (c.function, c.service) == ("machine", "dynamodb")]
    assert b"ConditionalCheckFailed" in parked.reply.body
    assert paid == [5]


def test_a_throttled_worker_waits_for_the_throttle_to_end(box):
    run = box.client.runs.start("payment", 5)
    with box.faults.throttle() as rule:
        box.settle()
        assert (rule.hits, box.client.runs.get(run.id).status) == (1, "running")
    box.settle()
    assert box.client.runs.get(run.id).status == "waiting"


def test_a_held_stream_is_delivered_afterwards(box):
    with box.faults.hold("stream"):
        box.client.tokens.create(timeout="1h")
        box.settle()
        assert not box.schedules
    box.settle()
    assert len(box.schedules) == 1


@pytest.mark.parametrize(("change", "calls"), [(lambda b: [], 0), (lambda b: b * 2, 2)])
def test_stream_records_are_dropped_or_repeated(box, change, calls):
    box.faults.deliver("stream", change)
    box.client.tokens.create(timeout="1h")
    box.settle()
    assert box.calls.count(("scheduler", "CreateSchedule")) == calls


def test_a_poison_record_is_dead_lettered_alone_and_reported(box):
    ids = [box.client.tokens.create(timeout="1h").id for _ in range(3)]
    box.faults.fail(
        "scheduler", code="AccessDeniedException", times=None, where=lambda c: ids[1] in c.path
    )
    box.settle()
    (letter,) = box.dead_letters
    assert letter["DDBStreamBatchInfo"]["batchSize"] == 1
    assert len(box.schedules) == 2
    assert "AccessDeniedException" in str(box.errors[0])


def test_a_failing_job_backs_off_and_is_dead_lettered_in_the_end(box):
    box.kit.enqueue({"job": "unknown"})
    box.settle()
    assert 1 < len(box.errors) < 5
    assert box.dead_letters == []
    box.advance("1d")
    assert len(box.errors) == 60
    assert box.dead_letters == [{"job": "unknown"}]


def test_a_delayed_job_is_left_to_advance(box):
    seen = box.faults.deliver("queue", lambda batch: [])
    box.kit.enqueue({"job": "later"}, delay=60)
    box.settle()
    assert (seen.hits, box.clock.offset) == (0, 0)
    box.advance("60s")
    assert seen.hits == 1


def test_a_failing_timer_is_tried_three_times_then_dead_lettered(box):
    token = box.client.tokens.create(timeout="1h")
    rule = box.faults.crash(function="timer", times=None)
    box.advance("1h")
    assert rule.hits == 3
    assert [letter["requestPayload"]["token"] for letter in box.dead_letters] == [token.id]


def test_a_misspelt_name_is_refused(box):
    with pytest.raises(InvalidInput, match="worker"):
        box.faults.crash(function="wroker")
    with pytest.raises(InvalidInput, match="stream"):
        box.faults.hold("streams")


def test_a_dead_lettered_batch_can_be_read_again_for_a_day(box):
    token = box.client.tokens.create(timeout="9d")
    with box.faults.crash(function="relay", times=None):
        box.settle()
    batch, streams = (
        box.dead_letters[0]["DDBStreamBatchInfo"],
        Kit(box.settings).aws("dynamodbstreams"),
    )
    position = {
        "StreamArn": batch["streamArn"],
        "ShardId": batch["shardId"],
        "ShardIteratorType": "AT_SEQUENCE_NUMBER",
        "SequenceNumber": batch["startSequenceNumber"],
    }
    iterator = streams.get_shard_iterator(**position)["ShardIterator"]
    (record,) = streams.get_records(ShardIterator=iterator)["Records"]
    assert record["dynamodb"]["Keys"]["pk"]["S"] == token.id
    box.advance("25h")
    with pytest.raises(ClientError, match="TrimmedDataAccessException"):
        streams.get_shard_iterator(**position)


def test_a_failed_assertion_in_a_hook_fails_the_test(box):
    def hook(call):
        assert call.operation == "Other"

    box.faults.on(hook, "scheduler", times=1)
    box.client.tokens.create(timeout="1h")
    with pytest.raises(AssertionError, match="Other"):
        box.settle()
    box.settle()
    assert len(box.schedules) == 1

"""SQS: the courier's queue, with Lambda's reading of it, and the dead-letter queue."""

import json
import secrets
import uuid
from hashlib import md5
from typing import Any

from waitpoint._core.clock import SECOND
from waitpoint._layout import QUEUE_TRIGGER
from waitpoint_local.calls import ACCOUNT, REGION, AwsError, Call, arn
from waitpoint_local.dispatcher import Operations
from waitpoint_local.engine import Engine
from waitpoint_local.services.functions import Functions, function_arn
from waitpoint_local.state import Shelf

Message = dict[str, Any]
JOBS, DEAD = "sandbox-jobs", "sandbox-dead-letters"
MAX_BYTES = 1024 * 1024


def queue_url(name: str) -> str:
    return f"https://sqs.{REGION}.amazonaws.com/{ACCOUNT}/{name}"


class Queues(Operations):
    functions: Functions

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._messages = Shelf(engine.state, "messages")
        self._lane = engine.lane("queue", self._deliver, batch=QUEUE_TRIGGER.batch_size)
        for message in list(self._messages.values()):
            # One that a killed process had in hand need not sit out its visibility timeout.
            self._save(message | {"visible": 0} if message["in_hand"] else message)

    @property
    def dead_letters(self) -> list[Any]:
        with self.engine.state.lock:
            return [json.loads(message["body"]) for message in self._in(DEAD)]

    def dead_letter(self, value: Any) -> None:
        self._send(DEAD, {"MessageBody": json.dumps(value)})

    def do_send_message(self, call: Call) -> Any:
        return self._send(_queue(call), call.params)

    def do_send_message_batch(self, call: Call) -> Any:
        entries = call.params["Entries"]
        if not 1 <= len(entries) <= 10:
            raise AwsError("TooManyEntriesInBatchRequest" if entries else "EmptyBatchRequest")
        if sum(len(entry["MessageBody"].encode()) for entry in entries) > MAX_BYTES:
            raise AwsError("BatchRequestTooLong")
        sent = [{"Id": entry["Id"], **self._send(_queue(call), entry)} for entry in entries]
        return {"Successful": sent, "Failed": []}

    def do_change_message_visibility(self, call: Call) -> None:
        seconds = call.params["VisibilityTimeout"]
        if not 0 <= seconds <= 43_200:
            raise AwsError("InvalidParameterValue", 400, "VisibilityTimeout is 0 to 43200.")
        visible = self.engine.clock.now() + seconds * SECOND
        self._save(self._by_receipt(call) | {"visible": visible, "in_hand": False})

    def do_receive_message(self, call: Call) -> Any:
        now = self.engine.clock.now()
        ready = [message for message in self._in(_queue(call)) if message["visible"] <= now]
        taken = [
            self._receive(message, call.params.get("VisibilityTimeout", 30))
            for message in ready[: call.params.get("MaxNumberOfMessages", 1)]
        ]
        names = ("MessageId", "ReceiptHandle", "Body", "Attributes")
        found = [{name: each[name[0].lower() + name[1:]] for name in names} for each in taken]
        return {"Messages": found} if found else {}

    def do_delete_message(self, call: Call) -> None:
        self._delete(self._by_receipt(call)["id"])

    def do_get_queue_attributes(self, call: Call) -> Any:
        messages, now = self._in(_queue(call)), self.engine.clock.now()
        hidden = [message for message in messages if message["visible"] > now]
        delayed = sum(not message["receives"] for message in hidden)
        return {
            "Attributes": {
                "QueueArn": arn("sqs", _queue(call)),
                "ApproximateNumberOfMessages": str(len(messages) - len(hidden)),
                "ApproximateNumberOfMessagesNotVisible": str(len(hidden) - delayed),
                "ApproximateNumberOfMessagesDelayed": str(delayed),
            }
        }

    def _send(self, queue: str, entry: dict[str, Any]) -> dict[str, str]:
        delay, now = entry.get("DelaySeconds", 0), self.engine.clock.now()
        if not 0 <= delay <= 900:
            raise AwsError("InvalidParameterValue", 400, "DelaySeconds is 0 to 900.")
        message = {"id": str(uuid.uuid4()), "queue": queue, "body": entry["MessageBody"]}
        times = {"sent": now, "visible": now + delay * SECOND}
        self._save(message | times | {"receives": 0, "in_hand": False})
        digest = md5(message["body"].encode(), usedforsecurity=False).hexdigest()
        return {"MessageId": message["id"], "MD5OfMessageBody": digest}

    def _receive(self, message: Message, seconds: int) -> dict[str, Any]:
        receives, visible = message["receives"] + 1, self.engine.clock.now() + seconds * SECOND
        self._save(message | {"receives": receives, "visible": visible, "in_hand": True})
        return {
            "messageId": message["id"],
            "receiptHandle": f"{message['id']}/{secrets.token_urlsafe(48)}",
            "body": message["body"],
            "attributes": {
                "ApproximateReceiveCount": str(receives),
                "SentTimestamp": str(message["sent"] // 1000),
            },
            "messageAttributes": {},
            "eventSource": "aws:sqs",
            "eventSourceARN": arn("sqs", message["queue"]),
            "awsRegion": REGION,
        }

    def _deliver(self, ids: list[str]) -> None:
        taken = []
        with self.engine.state.change():
            for message in filter(None, map(self._messages.get, ids)):
                if message["receives"] >= QUEUE_TRIGGER.max_receives:
                    self._save(message | {"queue": DEAD, "in_hand": False})
                else:
                    taken.append(self._receive(message, QUEUE_TRIGGER.visibility_seconds))
        failed = set()
        if records := taken and self.engine.faults.changed("queue", list(taken)):
            target = function_arn(QUEUE_TRIGGER.function)
            outcome = self.functions.invoke(target, {"Records": records})
            if outcome.error:
                return
            failed = {each["itemIdentifier"] for each in outcome.result["batchItemFailures"]}
        with self.engine.state.change():
            for message_id in {record["messageId"] for record in taken} - failed:
                self._delete(message_id)

    def _in(self, queue: str) -> list[Message]:
        return [message for message in self._messages.values() if message["queue"] == queue]

    def _by_receipt(self, call: Call) -> Message:
        message: Message | None = self._messages.get(call.params["ReceiptHandle"].split("/")[0])
        if message is None:
            raise AwsError("ReceiptHandleIsInvalid", 404)
        return message

    def _save(self, message: Message) -> None:
        self._messages.save(message["id"], message)
        if message["queue"] == JOBS:
            self._lane.set(message["id"], message["visible"])

    def _delete(self, message_id: str) -> None:
        self._messages.drop(message_id)
        self._lane.discard(message_id)


def _queue(call: Call) -> str:
    name: str = call.params["QueueUrl"].rpartition("/")[2]
    if name not in (JOBS, DEAD):
        raise AwsError("QueueDoesNotExist")
    return name

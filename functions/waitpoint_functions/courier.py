"""Calls to the outside, from a queue, so that one dead mailbox or one outage blocks nothing."""

import json
from typing import Any

from waitpoint._core import telemetry
from waitpoint._core.aws import each
from waitpoint._core.loading import load
from waitpoint._kit import Kit
from waitpoint._layout import JOBS, QUEUE_TRIGGER
from waitpoint_functions.entry import Context, Event, entry


def handle(kit: Kit, event: Event, context: Context) -> dict[str, Any]:
    done = each(lambda record: _run(kit, record), event["Records"])
    failed = [record for record, ok in zip(event["Records"], done, strict=True) if not ok]
    return {"batchItemFailures": [{"itemIdentifier": record["messageId"]} for record in failed]}


def _run(kit: Kit, record: dict[str, Any]) -> bool:
    """A job is told when this is its last try. An error may say `retry_after`, in seconds."""
    tries = int(record["attributes"]["ApproximateReceiveCount"])
    job: dict[str, Any] = {}
    try:
        job = json.loads(record["body"])
        load(JOBS[job["job"]])(kit, job | {"last_try": tries >= QUEUE_TRIGGER.max_receives})
    except Exception as error:
        about = {name: job.get(name) for name in ("job", "approval", "delivery", "conversation")}
        telemetry.fault("job failed", error, message_id=record["messageId"], tries=tries, **about)
        _try_again_in(kit, record, getattr(error, "retry_after", None) or min(2**tries, 300))
        return False
    return True


def _try_again_in(kit: Kit, record: dict[str, Any], seconds: int) -> None:
    try:
        kit.aws("sqs").change_message_visibility(
            QueueUrl=kit.settings.queue,
            ReceiptHandle=record["receiptHandle"],
            VisibilityTimeout=min(seconds, 3600),
        )
    except Exception as error:
        # The job still comes back, only later. Raising would repeat the batch's finished jobs.
        telemetry.fault("job not rescheduled", error, message_id=record["messageId"])


handler = entry(handle)

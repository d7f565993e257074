"""The routes and triggers, declared once for the construct, the sandbox and the entry points."""

from dataclasses import dataclass
from typing import Any

from waitpoint._layout import agents, channels, core, operations, pages, tasks, webhooks
from waitpoint._layout.feature import Route
from waitpoint._store.shape import stream_filter

FEATURES = [each.FEATURE for each in (core, pages, tasks, webhooks, agents, channels, operations)]

ROUTES: dict[str, Route] = {key: r for f in FEATURES for r in f.routes for key in r.keys}
JOBS = {name: handler for feature in FEATURES for name, handler in feature.jobs.items()}

# Each is a module of `waitpoint_functions`, with `handler(event, context)` for Lambda and
# `handle(kit, event, context)` beneath it. The values are time limits in seconds.
FUNCTIONS = {
    "api": 29,  # the HTTP API
    "worker": 900,  # the state machine's Advance state; has the user's code
    "relay": 120,  # the table's stream
    "archiver": 120,  # the table's stream, in large batches
    "courier": 60,  # the queue; has the user's code
    "timer": 30,  # EventBridge Scheduler, and the state machine's Crashed state
}


@dataclass(frozen=True)
class StreamTrigger:
    """Starts at TRIM_HORIZON. A failed batch is halved and retried, then dead-lettered."""

    function: str
    filters: list[dict[str, Any]]
    batch_size: int
    window_seconds: int
    retries: int = 50


STREAM_TRIGGERS = [
    StreamTrigger(
        "relay",
        [
            stream_filter("NewImage", sorted({kind for f in FEATURES for kind in f.changes})),
            stream_filter("OldImage", sorted({kind for f in FEATURES for kind in f.removals})),
        ],
        batch_size=50,
        window_seconds=0,
    ),
    # One S3 write for five minutes of records costs next to nothing; one for each would not.
    StreamTrigger(
        "archiver",
        [stream_filter("NewImage", ["approval", "note"])],
        batch_size=1000,
        window_seconds=300,
    ),
]


@dataclass(frozen=True)
class QueueTrigger:
    """Reports failed items one by one. The receives outlast an outage of several hours."""

    function: str = "courier"
    batch_size: int = 10
    visibility_seconds: int = 360
    max_receives: int = 60


QUEUE_TRIGGER = QueueTrigger()

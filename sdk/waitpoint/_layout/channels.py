"""Triggers of channels. Their events arrive through webhook endpoints."""

from waitpoint._layout.feature import Feature

FEATURE = Feature(
    changes={
        "approval": "waitpoint.channels._outbox:approval_changed",
        "turn": "waitpoint.channels._outbox:turn_changed",
        "channel_job": "waitpoint.channels._outbox:job_continued",
    },
    jobs={
        "channel-cards": "waitpoint.channels._cards:run",
        "channel-thread": "waitpoint.channels._threads:run",
        "channel-tell": "waitpoint.channels._telling:run",
    },
)

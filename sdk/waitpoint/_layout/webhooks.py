"""Routes and triggers of webhooks."""

from waitpoint._layout.feature import Feature, Route

_RECEIVE = "waitpoint_functions.hooks:receive"

FEATURE = Feature(
    routes=(
        Route("POST", "/hooks/{endpoint}", _RECEIVE),
        Route("GET", "/hooks/{endpoint}", _RECEIVE),
        Route("POST", "/hooks/{endpoint}/{waiter}/{secret}", _RECEIVE),
    ),
    changes={
        "delivery": "waitpoint._webhooks.routing:delivery_changed",
        "waiter": "waitpoint._webhooks.routing:waiter_changed",
        "webhook_cursor": "waitpoint._webhooks.cursors:changed",
    },
    removals={"delivery": "waitpoint._webhooks.stored:removed"},
    jobs={
        "webhook-subscriber": "waitpoint._webhooks.subscribers:from_queue",
        "webhook-page": "waitpoint._webhooks.cursors:next_page",
    },
)

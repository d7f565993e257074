"""Routes and triggers of metrics and upkeep."""

from waitpoint._layout.feature import Feature

_METRICS = "waitpoint._operations.metrics"

FEATURE = Feature(
    changes={
        "approval": f"{_METRICS}:approval_changed",
        "note": f"{_METRICS}:noted",
        "run": f"{_METRICS}:run_changed",
        "token": f"{_METRICS}:token_changed",
        "waiter": f"{_METRICS}:token_changed",
    },
    jobs={"bounced": "waitpoint._operations.bounces:record"},
)

"""Routes and triggers of tokens, runs and approvals."""

from waitpoint._layout.feature import Feature, Route

_API = "waitpoint_functions.json_api"

FEATURE = Feature(
    routes=(
        Route("POST", "/t/{id}/{secret}", "waitpoint_functions.callback:complete"),
        Route("OPTIONS", "/t/{id}/{secret}", "waitpoint_functions.callback:preflight"),
        Route("GET", "/v1/openapi.json", "waitpoint_functions.openapi:serve", "read"),
        Route("POST", "/v1/tokens", f"{_API}:create_token", "ask"),
        Route("GET", "/v1/tokens/{id}", f"{_API}:get_token", "read"),
        Route("POST", "/v1/tokens/{id}/complete", f"{_API}:complete_token", "answer"),
        Route("POST", "/v1/tokens/{id}/cancel", f"{_API}:cancel_token", "ask"),
        Route("POST", "/v1/approvals", f"{_API}:create_approval", "ask"),
        Route("GET", "/v1/approvals", f"{_API}:list_approvals", "read"),
        Route("GET", "/v1/approvals/{id}", f"{_API}:get_approval", "read"),
        Route("GET", "/v1/approvals/{id}/record", f"{_API}:get_record", "read"),
        Route("POST", "/v1/approvals/{id}/decide", f"{_API}:decide_approval", "answer"),
        Route("POST", "/v1/approvals/{id}/cancel", f"{_API}:cancel_approval", "ask"),
        Route("POST", "/v1/runs", f"{_API}:start_run", "ask"),
        Route("GET", "/v1/runs/{id}", f"{_API}:get_run", "read"),
    ),
    changes={
        "token": "waitpoint._tokens.outbox:changed",
        "sleep": "waitpoint._tokens.outbox:changed",
        "run": "waitpoint._runs.outbox:changed",
        "approval": "waitpoint._approvals.outbox:changed",
        "note": "waitpoint._approvals.outbox:noted",
    },
    removals={"run": "waitpoint._runs.outbox:removed"},
)

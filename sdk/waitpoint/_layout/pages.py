"""Routes and triggers of the pages and the mail."""

from waitpoint._layout.feature import Feature, Route

_PAGES = "waitpoint_functions.pages"

FEATURE = Feature(
    routes=(
        Route("GET", "/a/{id}/{secret}", f"{_PAGES}.approval:by_link"),
        Route("POST", "/a/{id}/{secret}", f"{_PAGES}.approval:by_link"),
        Route("GET", "/inbox", f"{_PAGES}.inbox:show"),
        Route("GET", "/inbox/{id}", f"{_PAGES}.approval:signed_in"),
        Route("POST", "/inbox/{id}", f"{_PAGES}.approval:signed_in"),
        Route("GET", "/sign-in", f"{_PAGES}.sign_in:show"),
        Route("POST", "/sign-in", f"{_PAGES}.sign_in:ask_for_link"),
        Route("GET", "/sign-in/{secret}", f"{_PAGES}.sign_in:use_link"),
        Route("POST", "/sign-in/{secret}", f"{_PAGES}.sign_in:use_link"),
        Route("POST", "/sign-out", f"{_PAGES}.sign_in:sign_out"),
        Route("GET", "/oidc/start", f"{_PAGES}.oidc:start"),
        Route("GET", "/oidc/callback", f"{_PAGES}.oidc:finish"),
    ),
    jobs={
        "mail": "waitpoint_functions.mail:send_request",
        "sign_in": "waitpoint_functions.mail:send_sign_in",
    },
)

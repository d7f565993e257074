"""Routes and triggers of agents."""

from waitpoint._layout.feature import Feature, Route

_CHAT = "waitpoint_functions.chat"
_CONVERSATIONS = "waitpoint.agents._conversations"

FEATURE = Feature(
    # The token names the conversation. `id` is the AI SDK's own name for it, and is not used.
    routes=(
        Route("POST", "/chat", f"{_CHAT}:submit"),
        Route("GET", "/chat/{id}/stream", f"{_CHAT}:resume"),
        Route("GET", "/chat/{id}/messages", f"{_CHAT}:history"),
        Route("POST", "/chat/{id}/stop", f"{_CHAT}:stop"),
        *(
            Route("OPTIONS", f"/chat{path}", f"{_CHAT}:preflight")
            for path in ("", "/{id}/stream", "/{id}/messages", "/{id}/stop")
        ),
    ),
    changes={
        "conversation": f"{_CONVERSATIONS}:conversation_changed",
        "turn": f"{_CONVERSATIONS}:turn_changed",
        "run": "waitpoint.agents._outbox:run_changed",
    },
    removals={
        "conversation": f"{_CONVERSATIONS}:conversation_removed",
        "turn": f"{_CONVERSATIONS}:turn_removed",
    },
)

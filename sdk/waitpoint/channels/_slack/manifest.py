"""The manifest from which Slack creates the app."""

from typing import Any

_SCOPES = [
    "channels:history",  # to find a card whose posting was not confirmed, and to follow a thread
    "channels:read",  # who is in a channel
    "chat:write",
    "files:write",
    "groups:history",
    "groups:read",
    "im:history",
    "im:write",
    "users:read",
    "users:read.email",
]
_AGENT_SCOPES = ["app_mentions:read", "assistant:write", "files:read"]
_EVENTS = [
    "agent_session_stopped",
    "app_mention",
    "message.channels",
    "message.groups",
    "message.im",
]


def build(name: str, url: str, agent: str | None) -> dict[str, Any]:
    """An app that only posts cards subscribes to no events."""
    tabs = {"messages_tab_enabled": True, "messages_tab_read_only_enabled": agent is None}
    features: dict[str, Any] = {
        "app_home": tabs,
        "bot_user": {"display_name": name, "always_online": True},
    }
    settings: dict[str, Any] = {
        "interactivity": {"is_enabled": True, "request_url": url},
        "socket_mode_enabled": False,
        "token_rotation_enabled": False,
    }
    if agent:
        features["agent_view"] = {"agent_description": f"Talk to the {agent} agent."}
        settings["event_subscriptions"] = {"request_url": url, "bot_events": _EVENTS}
    return {
        "display_information": {"name": name},
        "features": features,
        "oauth_config": {"scopes": {"bot": sorted(_SCOPES + (_AGENT_SCOPES if agent else []))}},
        "settings": settings,
    }

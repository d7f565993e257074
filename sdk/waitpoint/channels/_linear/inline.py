"""The first activity, posted inside Linear's request: the courier may be too slow from cold."""

from typing import Any

from waitpoint._kit import Kit
from waitpoint._webhooks.delivery import Delivery
from waitpoint.channels._linear.api import Api

# Linear waits 5 s for its reply, and a new token may be needed first.
_TIMEOUT = 1.5


def respond(kit: Kit, config: dict[str, Any], delivery: Delivery) -> None:
    event = delivery.event
    if (event.get("type"), event.get("action")) != ("AgentSessionEvent", "created"):
        return
    if is_from_a_person(event):
        api = Api(kit, config["channel"], config["api_url"], config["client_id"], _TIMEOUT)
        api.acknowledge(event["agentSession"]["id"])


def is_from_a_person(event: dict[str, Any]) -> bool:
    """If not, the session is an automation's, or one that we opened for a card."""
    return event["agentSession"].get("creatorId") not in (None, event["appUserId"])

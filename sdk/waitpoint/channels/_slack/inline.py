"""What is done inside Slack's request. Most events need nothing here, and load nothing more."""

from typing import Any

from waitpoint._kit import Kit
from waitpoint._webhooks.delivery import Delivery
from waitpoint._webhooks.source import Reply


def respond(kit: Kit, config: dict[str, Any], delivery: Delivery) -> Reply | None:
    event = delivery.event
    opens = any(each.get("action_id") == "waitpoint:open" for each in event.get("actions", ()))
    if not opens and event.get("type") != "view_submission":
        return None
    from waitpoint.channels._slack import dialog, events

    if click := events.click(event):
        dialog.show(kit, config, click, event["trigger_id"])
    return dialog.check(kit, event) if events.is_submission(event) else None

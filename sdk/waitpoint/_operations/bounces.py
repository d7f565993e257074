"""The courier's job for mail that SES could not deliver."""

from contextlib import suppress
from typing import Any

from waitpoint._approvals import addresses
from waitpoint._core import telemetry
from waitpoint._kit import Kit
from waitpoint._tokens import lifecycle, notes
from waitpoint.errors import InvalidInput, NotFound


def record(kit: Kit, job: dict[str, Any]) -> None:
    """Put each address that bounced on the record of the approval that the mail was tagged with."""
    bounce, approval = job["bounce"], _approval(kit, job.get("tags") or {})
    recipients = [each["emailAddress"] for each in bounce["bouncedRecipients"]]
    if approval is None:  # such as a sign-in link
        counted = {"BouncedMail": len(recipients)}
        telemetry.measure("mail bounced", kit.settings.name, counted, message_id=job["message_id"])
        return
    # The receiving server's own words are left out, as a spam filter's may quote the link.
    reason = f"{bounce['bounceType']}/{bounce['bounceSubType']}"
    for address in recipients:
        with suppress(InvalidInput):
            address = addresses.normal(address)
        key = f"{job['message_id']} {address}"
        notes.add(kit, approval, "bounced", key=key, to=address, via="email", reason=reason)


def job_of(event: dict[str, Any]) -> dict[str, Any]:
    """The job for SES's own event, which is what EventBridge may dead-letter."""
    mail, bounce = event["detail"]["mail"], event["detail"]["bounce"]
    return {
        "job": "bounced",
        "message_id": mail["messageId"],
        "tags": mail["tags"],
        "bounce": bounce,
    }


def _approval(kit: Kit, tags: dict[str, list[str]]) -> str | None:
    for tagged in tags.get("approval", ()):
        with suppress(NotFound):
            return str(lifecycle.load(kit, tagged, "approval")["pk"])
    return None

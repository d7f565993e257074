"""What follows a write to an approval."""

import json

from waitpoint._approvals import inbox, policy, trail, views
from waitpoint._approvals.people import Directory
from waitpoint._core import values
from waitpoint._kit import Kit
from waitpoint._store import Item
from waitpoint._tokens import outbox
from waitpoint.errors import Unavailable

_EVENT_DETAILS_BYTES = 64 * 1024


def changed(kit: Kit, old: Item | None, new: Item) -> None:
    outbox.changed(kit, old, new)
    if old and old["rev"] == new["rev"]:
        return  # a run asked to be woken
    if why := reason_to_notify(old, new):
        _send_mail(kit, old, new, why)
    if old:
        asked = set(new["to"]) if new["status"] == "pending" else set()
        inbox.add(kit, new, asked - set(old["to"]))
        inbox.remove(kit, new, set(old["to"]) - asked)
    trail.add(kit, new["pk"], new_entries(old, new))
    if "run" not in new and (old is None or "ended" in new):
        _publish(kit, new)


def noted(kit: Kit, old: Item | None, new: Item) -> None:
    if new["pk"].startswith("apr_"):
        trail.add(kit, new["pk"], [new])


def new_entries(old: Item | None, new: Item) -> list[Item]:
    entries: list[Item] = new["log"][len(old["log"]) if old else 0 :]
    return entries


def reason_to_notify(old: Item | None, new: Item) -> str | None:
    if new["status"] != "pending":
        return None
    if old is None:
        return "requested"
    if any(entry["event"] == "reassigned" for entry in new_entries(old, new)):
        return "reassigned"
    if old["version"] != new["version"]:
        return "edited"
    return "reminded" if old.get("reminded") != new.get("reminded") else None


def _send_mail(kit: Kit, old: Item | None, new: Item, why: str) -> None:
    if not new.get("notify"):
        return
    directory = Directory.read(kit)
    recipients = policy.recipients(new, directory)
    if old and why == "edited":
        # Only those whose votes the edit has voided need to look again.
        voided = directory.names(name for vote in policy.votes(old) for name in vote["names"])
        recipients = [address for address in recipients if address in voided]
    job = {"job": "mail", "approval": new["pk"], "why": why, "entry": str(new["rev"])}
    kit.enqueue(*(job | {"to": address} for address in recipients))


def _publish(kit: Kit, item: Item) -> None:
    approval = values.plain(views.approval(kit, item), "The event")
    fields = "id title status version to quorum requested_by tags created_at deadline decision"
    detail: Item = {name: approval[name] for name in fields.split()}
    detail["kit"] = kit.settings.name
    if detail["decision"]:
        del detail["decision"]["details"]
        detail["decision"]["approved"] = detail["status"] == "approved"
    fits = len(json.dumps(approval["details"])) <= _EVENT_DETAILS_BYTES
    detail |= {"details": approval["details"]} if fits else {"details_omitted": True}
    entry = {
        "EventBusName": kit.settings.bus,
        "Source": "waitpoint",
        "DetailType": "Approval Decided" if "ended" in item else "Approval Requested",
        "Detail": json.dumps(detail),
    }
    if kit.aws("events").put_events(Entries=[entry]).get("FailedEntryCount"):
        raise Unavailable(f"EventBridge refused the event for {item['pk']}.")

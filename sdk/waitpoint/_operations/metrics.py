"""A log line, and its metrics, for each change that the table's stream shows.

Counting here covers every door at once, and only what was committed. People's addresses, titles
and notes stay out of the lines: they are on the record.
"""

from waitpoint._approvals import views
from waitpoint._approvals.outbox import new_entries
from waitpoint._core import telemetry
from waitpoint._core.clock import SECOND
from waitpoint._kit import Kit
from waitpoint._store import Item

_OUTCOMES = {"approved": "Approved", "rejected": "Rejected", "timed_out": "TimedOut"}
_NOTES = {
    "refused": "Refused",
    "notification_failed": "FailedNotifications",
    "bounced": "BouncedMail",
}


def approval_changed(kit: Kit, old: Item | None, new: Item) -> None:
    for entry in new_entries(old, new):
        event, outcome = entry["event"], None
        metrics: dict[str, float] = {"Requested": 1} if event == "requested" else {}
        if event in ("decided", "timed_out"):
            outcome = views.status(new)
            metrics = {_OUTCOMES[outcome]: 1} if outcome in _OUTCOMES else {}
        if event == "decided":
            metrics["TimeToDecide"] = (entry["at"] - new["created"]) / SECOND
        ids = {"approval": new["pk"], "run": new.get("run"), "via": entry.get("via")}
        telemetry.measure(f"approval {event}", kit.settings.name, metrics, outcome=outcome, **ids)


def noted(kit: Kit, old: Item | None, new: Item) -> None:
    if old is not None:
        return
    event, what = new["event"], "approval" if new["pk"].startswith("apr_") else "token"
    metrics = {_NOTES[event]: 1} if event in _NOTES else {}
    # A refusal's reason is one of our own words. Another note's may be a provider's text.
    reason = new.get("reason") if event == "refused" else None
    ids = {what: new["pk"], "via": new.get("via"), "reason": reason}
    telemetry.measure(f"{what} {event}", kit.settings.name, metrics, **ids)


def token_changed(kit: Kit, old: Item | None, new: Item) -> None:
    if old is None or old["status"] != new["status"]:
        message = f"{new['kind']} {new['status'] if old else 'created'}"
        telemetry.log(message, token=new["pk"], run=new.get("run"), delivery=new.get("delivery"))


def run_changed(kit: Kit, old: Item | None, new: Item) -> None:
    if old is None:
        event = "started"
    elif old["attempt"] != new["attempt"]:
        event = "retried"
    elif old["status"] != new["status"]:
        event = new["status"]
    else:
        return
    metrics = {"FailedRuns": 1} if event == "failed" else {}
    ids = {"run": new["pk"], "workflow": new["workflow"], "attempt": new["attempt"]}
    telemetry.measure(f"run {event}", kit.settings.name, metrics, **ids)

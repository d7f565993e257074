"""How the console writes times, statuses and ids."""

import json
from datetime import datetime
from typing import Any

from flask import url_for

from waitpoint._approvals import display
from waitpoint._core.clock import DAY, HOUR, MINUTE, to_micros

MAX_JSON = 200_000

_PAGES = {"run": "run", "apr": "approval", "tok": "token", "wtr": "token", "dlv": "delivery"}
# By the class that colours them in the approver's style sheet.
_TONES = {
    "pending": "pending waiting running routing queued requested",
    "approved": "approved completed routed taken done ok",
    "rejected": "rejected failed problem refused bounced notification_failed",
    "warning": "changes_requested timed_out unmatched warning unknown",
}


def address_of(id: str) -> str | None:
    """The page for an id. A sleep has none."""
    page = _PAGES.get(id.partition("_")[0])
    return page and url_for(f"pages.{page}", id=id)


def tone(status: str) -> str:
    return next((name for name, found in _TONES.items() if status in found.split()), "")


def words(status: str) -> str:
    return "OK" if status == "ok" else status.replace("_", " ").capitalize()


def relative(moment: datetime, now: int) -> str:
    ahead = to_micros(moment) - now
    for size, unit, least in ((DAY, "days", 2), (HOUR, "h", 2), (MINUTE, "min", 1)):
        if abs(ahead) >= size * least:
            amount = f"{round(abs(ahead) / size):,} {unit}"
            return f"in {amount}" if ahead > 0 else f"{amount} ago"
    return "in a moment" if ahead > 0 else "just now"


def pretty(value: Any) -> str:
    text = json.dumps(value, indent=2, ensure_ascii=False)
    rest = "\n… The command line's `show --json` gives the rest." if len(text) > MAX_JSON else ""
    return display.visible(text[:MAX_JSON]) + rest

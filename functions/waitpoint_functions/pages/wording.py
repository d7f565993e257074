"""How an approval stands, in the words that the page and the inbox share."""

from collections import Counter

from waitpoint._approvals import views
from waitpoint._core.clock import spell
from waitpoint._store import Item

_STANDING = {
    "pending": "Awaiting approval",
    "approved": "Approved",
    "rejected": "Rejected",
    "changes_requested": "Changes requested",
    "timed_out": "Timed out",
    "cancelled": "Cancelled",
}
_OF_QUESTIONS = {"pending": "Awaiting an answer", "approved": "Answered", "rejected": "Declined"}


def is_question(item: Item) -> bool:
    """A form or a choice, which people answer rather than approve."""
    return "options" in item or "form" in item


def standing(item: Item) -> str:
    return (_STANDING | _OF_QUESTIONS if is_question(item) else _STANDING)[views.status(item)]


def outcome(item: Item) -> str:
    answer = item.get("answer", {})
    people = ", ".join(answer.get("approvers", [])) or answer.get("by")
    return f"{standing(item)}{f' by {people}' if people else ''} on {spell(item['ended'])}"


def agreed(votes: list[Item]) -> int:
    """The progress towards a quorum: with options, the votes for the one that has most."""
    return max(Counter(vote.get("choice") for vote in votes).values(), default=0)

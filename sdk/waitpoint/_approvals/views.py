"""Approvals and decisions as users see them."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from waitpoint._approvals import agenda, policy
from waitpoint._approvals.options import Option
from waitpoint._core.clock import maybe_datetime, spell, to_datetime
from waitpoint._kit import Kit
from waitpoint._store import Item, Packed
from waitpoint._tokens import checks
from waitpoint._tokens.views import Waitable

Outcome = Literal["approved", "rejected", "changes_requested", "timed_out", "cancelled"]


@dataclass(frozen=True)
class Decision:
    """How an approval ended. It is true only if it was approved."""

    outcome: Outcome
    by: str | None = None  # who gave the deciding answer
    note: str | None = None
    details: Any = None  # what was approved, with any edits
    choice: Any = None
    approvers: list[str] = field(default_factory=list)
    via: str | None = None
    at: datetime | None = None
    edited: bool = False

    @property
    def approved(self) -> bool:
        return self.outcome == "approved"

    def __bool__(self) -> bool:
        return self.approved


@dataclass(frozen=True)
class Vote:
    by: str
    at: datetime
    note: str | None = None
    choice: Any = None


@dataclass(frozen=True)
class Approval(Waitable[Decision]):
    title: str
    details: Any  # plain JSON, with any edits
    version: int
    status: Literal["pending"] | Outcome
    decision: Decision | None
    to: list[str]
    quorum: int
    votes: list[Vote]
    requested_by: str | None
    editable: list[str]
    details_schema: dict[str, Any] | None = field(repr=False)
    options: list[Option]
    is_form: bool
    sign_in: bool
    tags: list[str]
    run: str | None
    created_at: datetime
    deadline: datetime | None  # for those who are asked now
    is_cached: bool = False


@dataclass(frozen=True)
class Answered:
    """`won` says that the answer was taken. If it was not, `reason` says what came first."""

    won: bool
    approval: Approval
    reason: str | None = None

    def __bool__(self) -> bool:
        return self.won


def approval(kit: Kit, item: Item, is_cached: bool = False) -> Approval:
    shown, shape, choices = details(kit, item), checks.shape_of(kit, item), options(kit, item)
    offered = [option.value for option in choices]
    return Approval(
        id=item["pk"],
        title=item["title"],
        details=shown,
        version=item["version"],
        status=status(item),
        decision=decision(item, shown, offered) if "ended" in item else None,
        to=item["to"],
        quorum=item["quorum"],
        votes=[
            Vote(vote["by"], to_datetime(vote["at"]), vote.get("note"), chosen(vote, offered))
            for vote in policy.votes(item)
        ],
        requested_by=item.get("requested_by"),
        editable=item.get("editable", []),
        details_schema=shape["schema"] if shape else None,
        options=choices,
        is_form=item.get("form", False),
        sign_in=item.get("sign_in", False),
        tags=item.get("tags", []),
        run=item.get("run"),
        created_at=to_datetime(item["created"]),
        deadline=maybe_datetime(agenda.tier_end(item)),
        is_cached=is_cached,
    )


def decision(ending: Item, details: Any, offered: list[Any]) -> Decision:
    """From an approval's item, or from what a journal keeps of it."""
    answer = ending.get("answer", {})
    return Decision(
        outcome=status(ending),
        by=answer.get("by"),
        note=answer.get("note"),
        details=details,
        choice=chosen(answer, offered),
        approvers=answer.get("approvers", []),
        via=answer.get("via"),
        at=to_datetime(ending["ended"]),
        edited="output" in ending,
    )


def status(item: Item) -> Any:
    return item["answer"]["outcome"] if item["status"] == "completed" else item["status"]


def chosen(entry: Item, offered: list[Any]) -> Any:
    return offered[entry["choice"]] if "choice" in entry else None


def details(kit: Kit, item: Item) -> Any:
    return json.loads(kit.blobs.unpack(last_edit(item["log"]) or item["details"]))


def last_edit(log: list[Item]) -> Packed | None:
    return next((entry["details"] for entry in reversed(log) if entry["event"] == "edited"), None)


def options(kit: Kit, item: Item) -> list[Option]:
    return [Option(**each) for each in json.loads(kit.blobs.unpack(item.get("options", "[]")))]


def ending(item: Item) -> str:
    """What to tell someone who answers a request that has ended."""
    when, by = spell(item["ended"]), item.get("answer", {}).get("by")
    if item["status"] == "timed_out":
        return f"This request timed out on {when}, before this answer."
    did = "sent back for changes" if status(item) == "changes_requested" else status(item)
    return f"This request was already {did}{f' by {by}' if by else ''} on {when}."

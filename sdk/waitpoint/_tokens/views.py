"""Tokens as users see them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from waitpoint._core import values
from waitpoint._core.clock import maybe_datetime, to_datetime
from waitpoint._kit import Kit
from waitpoint._store import Item

T = TypeVar("T", covariant=True)
Status = Literal["pending", "completed", "timed_out", "cancelled"]


@dataclass(frozen=True)
class Waitable(Generic[T]):
    """Something that a run can wait on."""

    id: str


@dataclass(frozen=True)
class Result:
    """How a wait on a token or a waiter ended. It is true only if it was completed."""

    status: Status
    output: Any = None

    @property
    def ok(self) -> bool:
        return self.status == "completed"

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class Token(Waitable[Result]):
    status: Status = "pending"
    output: Any = None
    # A credential, so it is kept out of reprs and with them out of logs.
    callback_url: str | None = field(default=None, repr=False)
    is_cached: bool = False
    tags: list[str] = field(default_factory=list)
    idempotency_key: str | None = None
    run: str | None = None
    created_at: datetime | None = None
    deadline: datetime | None = None
    ended_at: datetime | None = None
    by: str | None = None  # who completed or cancelled it
    via: str | None = None


@dataclass(frozen=True)
class Completion:
    """If `won` is false, `token` shows what came first."""

    won: bool
    token: Token

    def __bool__(self) -> bool:
        return self.won


def token(kit: Kit, item: Item, **extra: Any) -> Token:
    last = item["log"][-1] if item["status"] != "pending" else {}
    output = kit.blobs.unpack(item["output"]) if "output" in item else "null"
    return Token(
        id=item["pk"],
        status=item["status"],
        output=values.rebuild(output, "The output"),
        tags=item.get("tags", []),
        idempotency_key=item.get("key"),
        run=item.get("run"),
        created_at=to_datetime(item["created"]),
        deadline=maybe_datetime(item.get("deadline")),
        ended_at=maybe_datetime(item.get("ended")),
        by=last.get("by") or last.get("identity"),
        via=last.get("via"),
        **extra,
    )

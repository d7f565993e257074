"""The record of an approval: its own log, and the notes beside it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from itertools import groupby, islice
from typing import Any

from waitpoint._approvals import trail, views
from waitpoint._core import ids
from waitpoint._core.aws import each
from waitpoint._core.clock import to_datetime
from waitpoint._kit import Kit
from waitpoint._store import Item
from waitpoint._tokens import lifecycle, notes

note = notes.add


@dataclass(frozen=True)
class AuditEntry:
    approval: str
    event: str
    at: datetime
    by: str | None  # the person who acted
    via: str | None
    identity: str | None  # the AWS identity that acted, or vouched for them
    title: str
    version: int
    details: Any  # as they were shown at the time; for an edit, as it left them
    before: Any = None  # for an edit, the details that it changed
    to: list[str] | None = None  # who was asked, notified or given a link
    outcome: str | None = None
    choice: Any = None
    note: str | None = None
    reason: str | None = None  # why an answer was refused
    aliases: list[str] | None = None  # the person's other addresses, as the door knew them

    def is_by(self, names: set[str]) -> bool:
        return not names.isdisjoint([self.by, *(self.aliases or ())])

    @property
    def after(self) -> Any:
        return self.details if self.event == "edited" else None


def of(kit: Kit, approval_id: str) -> list[AuditEntry]:
    """The whole record of one approval, oldest first."""
    found = list(kit.table.query(ids.checked(approval_id, "approval"), first="note#"))
    if not found or found[-1].get("kind") != "approval":
        raise ids.unknown(approval_id, "approval")
    item = lifecycle.fresh(kit, found.pop())
    return entries(kit, item, [*item["log"], *found])


def search(
    kit: Kit, names: set[str] | None, since: int | None, until: int | None
) -> Iterator[AuditEntry]:
    """Entries across approvals, oldest first, by these people if any are named."""
    read = lru_cache(maxsize=256)(lambda approval_id: of(kit, approval_id))

    def read_ahead(moments: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        while page := list(islice(moments, 16)):
            each(read, {approval_id for _, approval_id in page})
            yield from page

    found = read_ahead(trail.moments(kit, names, since, until))
    for at, moments in groupby(found, key=lambda moment: moment[0]):
        for approval_id in sorted({approval_id for _, approval_id in moments}):
            for entry in read(approval_id):
                if entry.at == to_datetime(at) and (names is None or entry.is_by(names)):
                    yield entry


def entries(kit: Kit, item: Item, stored: Iterable[Item]) -> list[AuditEntry]:
    """Some entries of an approval, each with what was shown."""
    edits = [entry for entry in item["log"] if entry["event"] == "edited"]
    versions = [item["details"], *(edit["details"] for edit in edits)]
    shown = cache(lambda version: json.loads(kit.blobs.unpack(versions[version - 1])))
    offered = [option.value for option in views.options(kit, item)]

    def view(entry: Item) -> AuditEntry:
        version = entry.get("version") or 1 + sum(edit["at"] <= entry["at"] for edit in edits)
        return AuditEntry(
            approval=item["pk"],
            event=entry["event"],
            at=to_datetime(entry["at"]),
            title=item["title"],
            version=version,
            details=shown(version),
            before=shown(version - 1) if entry["event"] == "edited" else None,
            to=[entry["to"]] if isinstance(entry.get("to"), str) else entry.get("to"),
            aliases=entry.get("aliases"),
            choice=views.chosen(entry, offered),
            **{n: entry.get(n) for n in ("by", "via", "identity", "outcome", "note", "reason")},
        )

    return sorted(map(view, stored), key=lambda entry: entry.at)

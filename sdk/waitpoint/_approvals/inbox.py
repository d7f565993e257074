"""What waits for a person, and what they answered, found without a scan.

Each address in an open approval's `to` has a pointer to it. Pointers may outlive their approval
by a moment, so readers check what they point at.
"""

import heapq
from collections.abc import Iterable, Iterator

from waitpoint._approvals import trail
from waitpoint._approvals.people import Directory
from waitpoint._kit import Kit
from waitpoint._store import Item, Key
from waitpoint._tokens import lifecycle


def add(kit: Kit, item: Item, to: Iterable[str]) -> None:
    kit.table.put_many({"pk": pk, "sk": sk} for pk, sk in _pointers(item, to))


def remove(kit: Kit, item: Item, to: Iterable[str]) -> None:
    kit.table.delete_many(_pointers(item, to))


def waiting(
    kit: Kit, address: str, directory: Directory | None = None, page: int = 25
) -> Iterator[Item]:
    """The open approvals that reach this address, newest first. It writes nothing."""
    reach = (directory or Directory.read(kit)).reach([address])
    rows = [kit.table.query(f"inbox#{each}", backwards=True, page=page) for each in sorted(reach)]
    for item in _approvals(kit, rows, page):
        if item["status"] == "pending" and not reach.isdisjoint(item["to"]):
            yield item


def answered(
    kit: Kit, address: str, directory: Directory | None = None, page: int = 25
) -> Iterator[Item]:
    """The approvals that this person voted on or decided, latest answer first."""
    names = (directory or Directory.read(kit)).names([address])
    rows = [kit.table.query(trail.answers_of(name), backwards=True, page=page) for name in names]
    return _approvals(kit, rows, page)


def _approvals(kit: Kit, rows: list[Iterator[Item]], page: int) -> Iterator[Item]:
    def keys() -> Iterator[Key]:
        seen = set()
        for row in heapq.merge(*rows, key=lambda row: row["sk"], reverse=True):
            if (approval_id := row["sk"].split("#")[1]) not in seen:
                seen.add(approval_id)
                yield lifecycle.key(approval_id)

    return (lifecycle.as_of(item, kit.clock.now()) for item in kit.table.follow(keys(), page))


def _pointers(item: Item, to: Iterable[str]) -> list[Key]:
    return [(f"inbox#{address}", f"{item['created']:018d}#{item['pk']}") for address in to]

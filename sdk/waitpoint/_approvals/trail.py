"""Pointers to the entries of the record, by person and by time. The relay writes them."""

import heapq
from collections.abc import Iterable, Iterator

from waitpoint._kit import Kit
from waitpoint._store import Item, listing

_ANSWERS = {"voted", "decided", "edited"}


def answers_of(address: str) -> str:
    return f"answers#{address}"


def add(kit: Kit, approval_id: str, entries: Iterable[Item]) -> None:
    """Entries that one write made share a pointer."""
    pointers = {}
    for entry in entries:
        if entry["event"] == "requested" and not entry.get("by"):
            continue  # the list of approvals has it under the same time
        sk = f"{entry['at']:018d}#{approval_id}"
        for by in (entry.get("by") or approval_id, *entry.get("aliases", ())):
            pk = answers_of(by) if entry["event"] in _ANSWERS else f"actions#{by}"
            pointers[pk, sk] = {"pk": pk, "sk": sk, "created": entry["at"]} | listing("trail", sk)
    kit.table.put_many(pointers.values())


def moments(
    kit: Kit, names: set[str] | None, since: int | None, until: int | None
) -> Iterator[tuple[int, str]]:
    """The times at which something was recorded, each with its approval, oldest first."""
    if names is None:
        rows = [
            kit.table.listed_keys(name, since=since, until=until, oldest_first=True)
            for name in ("trail", "approval")
        ]
    else:
        first, last = f"{since or 0:018d}", "~" if until is None else f"{until:018d}~"
        partitions = [pk for name in names for pk in (answers_of(name), f"actions#{name}")]
        rows = [kit.table.query(pk, first=first, last=last, page=100) for pk in partitions]
    for row in heapq.merge(*rows, key=lambda row: row["created"]):
        yield row["created"], row["sk"].partition("#")[2] or row["pk"]

"""Entries of a token's record that change nothing: notified, refused, bounced and the like.

Each is an item of its own beside the token, so no number of them can crowd out the decision.
"""

from collections.abc import Iterator

from waitpoint._core import ids
from waitpoint._kit import Kit
from waitpoint._store import Item


def add(kit: Kit, token_id: str, event: str, *, key: str, **fields: object) -> bool:
    """Record an event once for each `key`. Gives False if it was there already."""
    item = {"pk": token_id, "sk": _sort_key(event, key), "kind": "note", "event": event}
    return kit.table.create(item | {"at": kit.clock.now(), **fields}).applied


def has(kit: Kit, token_id: str, event: str, *, key: str) -> bool:
    return kit.table.get((token_id, _sort_key(event, key))) is not None


def of(kit: Kit, token_id: str) -> Iterator[Item]:
    return kit.table.query(token_id, prefix="note#")


def _sort_key(event: str, key: str) -> str:
    return f"note#{ids.digest(event, key)[:24]}"

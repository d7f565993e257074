"""Idempotency keys. A key points at a random id, so no id is ever used for a second thing."""

from collections.abc import Callable

from waitpoint._core import ids
from waitpoint._core.clock import HOUR
from waitpoint._kit import Kit
from waitpoint._store import Item, Key


def checked(key: str | None) -> str | None:
    return None if key is None else ids.text(key, "The idempotency key", 2048)


def pointer(scope: str, key: str) -> Key:
    return f"key#{ids.digest(scope, checked(key))}", "key"


def once(
    kit: Kit,
    where: Key | None,
    new: Key,
    create: Callable[[str], tuple[bool, Item]],
    lifetime: int | None = None,
) -> tuple[bool, Item]:
    """Call `create` with the id in `new`, unless the key at `where` stands for an item already.

    Gives whether this call made the item, and the item.
    """
    if where is None:
        return create(new[0])
    now = kit.clock.now()
    mine = {"pk": where[0], "sk": where[1], "id": new[0], "at": now}
    mine["until"] = None if lifetime is None else now + lifetime
    held = kit.table.create(mine).item
    while held["id"] != new[0]:
        live = now < held.get("until", now + 1)
        if live and (item := kit.table.get((held["id"], new[1]))):
            return False, item
        if live and now < held["at"] + HOUR:
            return create(held["id"])  # its maker is still at work, or died half way
        held = kit.table.put(mine, when={"id": held["id"]}).item or kit.table.create(mine).item
    return create(new[0])

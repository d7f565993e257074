"""Links: each is bound to one approval and one recipient."""

from typing import NamedTuple

from waitpoint._approvals import deciding
from waitpoint._approvals.people import Directory
from waitpoint._kit import Kit
from waitpoint._store import Item
from waitpoint._tokens import proofs
from waitpoint.errors import NotFound


class Opened(NamedTuple):
    item: Item
    directory: Directory
    recipient: str


def issue(kit: Kit, approval_id: str, to: str) -> str:
    """The recipient's link. Whether they may answer is checked when they do."""
    secret = proofs.derive(kit, proofs.key_version(kit), "link", approval_id, to)
    kit.table.put({"pk": approval_id, "sk": _sort_key(secret), "to": to})
    return f"{kit.settings.url}/a/{approval_id}/{secret}"


def open_link(kit: Kit, approval_id: str, secret: str) -> Opened:
    """One read, and no write. Show `lifecycle.as_of(item, now)`, as the item may be overdue."""
    try:
        item, directory, link = deciding.load(kit, approval_id, _sort_key(secret))
    except NotFound:
        link = None
    if link is None:
        raise NotFound("This link is not valid. Check that it was copied whole.")
    return Opened(item, directory, link["to"])


def _sort_key(secret: str) -> str:
    return f"link#{proofs.fingerprint(secret)}"

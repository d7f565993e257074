"""Plain tokens: those that any JSON completes, through the SDK or a callback URL."""

import hmac
from typing import Any

from waitpoint._core import ids, values
from waitpoint._kit import Kit
from waitpoint._store import Item
from waitpoint._tokens import checks, lifecycle, proofs
from waitpoint._tokens.lifecycle import Changed
from waitpoint.errors import NotAllowed, NotFound


def draft(
    kit: Kit,
    token_id: str,
    deadline: int | None,
    key_version: str,
    model: Any,
    run: str | None = None,
    **fields: object,
) -> Item:
    if model is not None:
        from waitpoint._core import shapes

        shape = shapes.describe(model)
        fields["shape"] = checks.pack_shape(kit, token_id, shape, in_run=run is not None)
    return lifecycle.draft(
        token_id,
        "token",
        kit.clock.now(),
        deadline,
        listed="token",
        run=run,
        key_version=key_version,
        proof=proofs.fingerprint(_secret(kit, token_id, key_version)),
        **fields,
    )


def callback_url(kit: Kit, token_id: str, key_version: str) -> str:
    return f"{kit.settings.url}/t/{token_id}/{_secret(kit, token_id, key_version)}"


def open_callback(kit: Kit, token_id: str, secret: str) -> Item:
    """The token behind a callback URL. A wrong id and a wrong secret look the same."""
    try:
        item = lifecycle.load(kit, token_id)
    except NotFound:
        item = {}
    if not hmac.compare_digest(item.get("proof", ""), proofs.fingerprint(secret)):
        raise NotFound("This callback URL is not valid. Check that it was copied whole.")
    return item


def load(kit: Kit, token_id: str) -> Item:
    """A token that the token API may touch. An approval has its own policy, and is not one."""
    item = lifecycle.load(kit, token_id)
    if item["kind"] == "approval":
        raise NotAllowed(
            f"{item['pk']} is an approval, not a plain token. Use the approvals API for it.",
            "not_a_token",
        )
    if item["kind"] == "sleep":
        raise NotAllowed(f"{item['pk']} is a run's sleep. Cancel the run to end it.", "not_a_token")
    return item


def complete(kit: Kit, item: Item, text: str, who: Item) -> Changed:
    """`text` is JSON within the limits. It is stored as it came."""
    if item["kind"] != "token":
        raise NotAllowed(
            f"{item['pk']} is a {item['kind']}, which cannot be completed by hand, only cancelled.",
            "not_a_token",
        )
    if item["status"] != lifecycle.PENDING:
        return Changed(False, item)
    values.check_room(text, "The output")
    if shape := checks.shape_of(kit, item):
        checks.canonical(kit, item, shape, text, "The output")
    output = kit.blobs.pack(item["pk"], text)
    return lifecycle.settle(kit, item, "completed", {"event": "completed", **who}, output=output)


def statuses(value: object, known: tuple[str, ...]) -> set[str]:
    """The `status=` of a list call: one, several, or None for all."""
    return {ids.one_of(each, known, "The status") for each in ids.several(value)} or set(known)


def _secret(kit: Kit, token_id: str, key_version: str) -> str:
    return proofs.derive(kit, key_version, "callback", token_id)

"""Keeping every card of an approval in step with it. Each has an item beside the approval."""

import json
from collections.abc import Iterator
from typing import Any

from waitpoint._approvals import addresses, deciding, policy
from waitpoint._approvals.people import Directory
from waitpoint._core import ids, telemetry
from waitpoint._kit import Kit
from waitpoint._store import Item, Key
from waitpoint._tokens import lifecycle, notes
from waitpoint.channels import _lease, _outbox
from waitpoint.channels._card import Card
from waitpoint.channels._channel import Channel
from waitpoint.channels._errors import RateLimited, is_final, reason_of
from waitpoint.channels._outbox import THREAD
from waitpoint.errors import NotConfigured


def key(approval_id: str, address: str) -> Key:
    return approval_id, f"card#{ids.digest(address)[:24]}"


def of(kit: Kit, approval_id: str) -> Iterator[Item]:
    return kit.table.query(ids.checked(approval_id, "approval"), prefix="card#")


def refs(kit: Kit, approval_id: str, channel: str) -> list[Any]:
    """Where one channel has posted this approval."""
    cards = (card for card in of(kit, approval_id) if card.get("channel") == channel)
    return [json.loads(card["ref"]) for card in cards if "ref" in card]


def channel_for(kit: Kit, prefix: str) -> Channel | None:
    channels: dict[str, Channel] = kit.app.channels
    sharing = (each for each in channels.values() if each.prefix == prefix)
    return channels.get(prefix) or next(sharing, None)


def run(kit: Kit, job: Item) -> None:
    """Bring one card up to date, or with no `address` every card, each in a job of its own."""
    approval_id = job["approval"]
    found = [job["address"]] if "address" in job else _addresses(kit, approval_id)
    threads = [each.removeprefix(THREAD) for each in found if each.startswith(THREAD)]
    if threads or len(found) != 1:
        own = [each for each in found if not each.startswith(THREAD)]
        kit.enqueue(
            *(_outbox.job("thread", thread=thread) for thread in threads),
            *(_outbox.job("cards", approval=approval_id, address=address) for address in own),
        )
        return
    (address,) = found
    prefix, _, place = address.partition(":")

    def work(_: Item) -> None:
        channel = channel_for(kit, prefix)
        show(kit, channel, place, approval_id, address, last_try=job["last_try"])

    # The lease makes the card's item before the approval is read. So whoever follows a later
    # change either finds that item, or made their change in time to be seen here.
    _lease.exclusively(kit, key(approval_id, address), job, work, address=address)


def show(
    kit: Kit,
    channel: Channel | None,
    place: str,
    approval_id: str,
    address: str,
    *,
    last_try: bool,
    moment: str = "",
    only_ended: bool = False,
) -> bool:
    """Post, update or collapse one card, under a lease. Gives whether it is finished with."""
    item, _, state = deciding.load(kit, approval_id, key(approval_id, address)[1])
    item, state = lifecycle.fresh(kit, item), state or {}
    ended: bool = item["status"] != "pending"
    if state.get("closed") or (ended and "posting" not in state):
        return True
    if only_ended and not ended:
        return False
    card = Card.of(kit, item, moment, in_thread=address.startswith(THREAD))
    via = channel.id if channel else addresses.scheme(address)
    shown = f"{via}:{place}" if card.in_thread else address
    drawing = _Drawing(kit, item, state, address, {"to": shown, "via": via})
    try:
        if channel is None:
            raise NotConfigured(f"The app has no channel {via!r} any more. Declare it again.")
        drawing.draw(channel, place, card)
    except Exception as error:
        if is_final(error) or last_try:
            drawing.give_up(error)
        if not is_final(error):
            raise
    if ended:
        drawing.save(closed=True)
    return ended


class _Drawing:
    def __init__(self, kit: Kit, item: Item, state: Item, address: str, entry: Item) -> None:
        self._kit, self._item, self._state = kit, item, state
        self._address, self._entry = address, entry

    def draw(self, channel: Channel, place: str, card: Card) -> None:
        state = self._state
        if "ref" not in state:
            ref = channel.find(place, card) if state.get("posting") else None
            if ref is not None:
                self.save(ref=json.dumps(ref))
            elif card.open:
                self._post(channel, place, card)
            else:
                return
        if "noted" not in state:
            self._note("notified", "")
            self.save(noted=True)
        ref = json.loads(state["ref"])
        if not card.open:
            close = channel.take_down if card.approval.status == "cancelled" else channel.collapse
            close(ref, card)
            return
        if state.get("drawn") != card.key:
            channel.update(ref, card)
            self.save(drawn=card.key)
        if state.get("called", call := self._call()) != call:
            channel.remind(ref, card)
            self._note("reminded", call)
        if state.get("called") != call:
            self.save(called=call)

    def give_up(self, error: Exception) -> None:
        reason, doing = reason_of(error), "updated" if "ref" in self._state else "posted"
        # Any other error's text may quote a URL or a token.
        said = f" {error}"[:500] if is_final(error) else ""
        note = f"The card could not be {doing}.{said}"
        self._note("notification_failed", f"{doing} {reason}", reason=reason, note=note)
        telemetry.log("card refused", approval=self._item["pk"], reason=reason)

    def save(self, **fields: Any) -> None:
        where = key(self._item["pk"], self._address)
        self._kit.table.update(where, fields | {"address": self._address}, upsert=True)
        self._state.update(fields)

    def _post(self, channel: Channel, place: str, card: Card) -> None:
        self.save(posting=True, channel=channel.id)
        try:
            ref = channel.post(place, card)
        except RateLimited:
            self.save(posting=False)  # There is nothing to look for next time.
            raise
        self.save(ref=json.dumps(ref), drawn=card.key, called=self._call())

    def _call(self) -> str:
        """Changes with each reminder and each reassignment."""
        return ids.digest(self._item.get("reminded"), self._item["to"])[:16]

    def _note(self, event: str, key: str, **fields: str) -> None:
        entry = self._entry | fields | {"version": self._item["version"]}
        notes.add(self._kit, self._item["pk"], event, key=f"{self._address} {key}", **entry)


def _addresses(kit: Kit, approval_id: str) -> list[str]:
    """Where the approval has a card, or should have one."""
    item, directory, _ = deciding.load(kit, approval_id)
    found = [card["address"] for card in of(kit, approval_id) if not card.get("closed")]
    if item["status"] == "pending":
        found += [*item.get("post_to", ()), *_direct(kit, item, directory)]
    else:
        # A thread's lease is its own, so its card may be on its way without an item yet.
        found += [each for each in item.get("post_to", ()) if each.startswith(THREAD)]
    return list(dict.fromkeys(found))


def _direct(kit: Kit, item: Item, directory: Directory) -> list[str]:
    """The people to write to, when the card is posted nowhere that they could see it."""
    if not item.get("notify"):
        return []
    present = set()
    for address in item.get("post_to", ()):
        is_thread = address.startswith(THREAD)
        thread = is_thread and kit.table.get((address.removeprefix(THREAD), "thread"))
        if not thread or not thread.get("private"):
            return []
        present.add(thread.get("by"))
    channels = [each for each in kit.app.channels.values() if each.direct]
    schemes = tuple(name for each in channels for name in (each.id, each.prefix))
    return [each for each in policy.recipients(item, directory, schemes) if each not in present]

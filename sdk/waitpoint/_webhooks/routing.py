"""What follows, through the stream, from a stored delivery and from a waiter's start and end."""

from waitpoint._core import telemetry
from waitpoint._kit import Kit
from waitpoint._store import ABSENT, Item, key_of
from waitpoint._tokens import lifecycle, outbox
from waitpoint._webhooks import cursors, endpoints, matching, stored, subscribers, waiters
from waitpoint._webhooks.endpoints import Endpoint
from waitpoint._webhooks.settling import SETTLED, Offer

# A delivery settles this many waiters at once. Any more are paced, and leave the stream free.
FIRST_PAGE = 25


def delivery_changed(kit: Kit, old: Item | None, new: Item) -> None:
    if old is not None:
        return
    item, endpoint = endpoints.read_with_delivery(kit, key_of(new))
    if item is None or "routed" in item:
        return
    outcome = _route(kit, item, endpoint) | {"routed": kit.clock.now(), "open": None}
    kit.table.update(key_of(item), outcome, when={"routed": ABSENT})
    telemetry.log("delivery routed", delivery=item["pk"], endpoint=item["endpoint"])


def waiter_changed(kit: Kit, old: Item | None, new: Item) -> None:
    outbox.changed(kit, old, new)
    if old is None and "since" in new:
        cursors.look_back(kit, new)
    if old and "lookup" in new and old.get("deadline") != new.get("deadline"):
        waiters.extended(kit, new)
    if old is None or old["status"] == new["status"]:
        return
    if delivery := new.get("delivery"):
        # Recorded from here, so that the record is whole even if the delivery's router died.
        stored.note_settled(kit, delivery, new["pk"], new.get("run"))
        if kit.cache.get("last delivery to settle") != delivery:  # spares a fan-out's one item
            kit.table.update(stored.key(delivery), {"settled": True}, when={"settled": ABSENT})
            kit.cache["last delivery to settle"] = delivery
    if "lookup" in new:
        kit.table.delete((new["lookup"], new["pk"]))


def _route(kit: Kit, item: Item, endpoint: Endpoint | None) -> Item:
    """The fields that record what became of a delivery. All of it is safe to repeat."""
    if (first := stored.claim(kit, item)) != item["pk"]:
        return {"duplicate_of": first}
    offer = Offer(kit, item)
    if "waiter" in item:
        waiter = kit.table.get(lifecycle.key(item["waiter"]))
        offer.in_turn([waiter] if waiter and offer.is_for(waiter) else [])
        return _from_waiters(offer, "its URL is no waiter's")

    chosen = list(endpoint.subscribers.values()) if endpoint else []
    chosen = [each for each in chosen if item.get("only", each.name) == each.name]
    scope = None if item.get("unfiltered") else offer.scope
    outcome = {"outcomes": subscribers.hand_out(kit, chosen, offer.delivery, scope)}
    return outcome if "replay_of" in item else outcome | _to_waiters(kit, offer)


def _to_waiters(kit: Kit, offer: Offer) -> Item:
    item = offer.item
    cursors.note_arrival(kit, item)
    path_sets = waiters.path_sets(kit, item["endpoint"], item["created"])
    fanouts = set()
    for paths in path_sets:
        lookup = matching.lookup_for(offer.delivery, paths)
        if lookup and (after := offer.to_page(lookup, "", FIRST_PAGE)):
            cursors.start_fanout(kit, item["pk"], lookup, after)
            fanouts.add(lookup)
    if not path_sets:
        return {"waiters": "no waiter was waiting"}
    tried = "; ".join(" and ".join(paths) for paths in path_sets)
    found = _from_waiters(offer, f"no waiter wanted its values at {tried:.1000}")
    return found | {"fanouts": fanouts or None}


def _from_waiters(offer: Offer, if_none: str) -> Item:
    reasons = [f"a matching waiter {why}" for why in offer.tally if why != SETTLED][:5]
    found: Item = {"waiters": "; ".join(reasons) if offer.tally else if_none}
    found["waiters_said"] = "filtered" if offer.filtered else "unmatched"
    found["first_settled"] = offer.settled[:FIRST_PAGE]  # Their rows follow a moment later.
    return found | ({"settled": True} if offer.tally[SETTLED] else {})

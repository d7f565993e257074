"""Making a waiter: a token, and the pointer by which a delivery finds it.

The pointer's partition is a hash of the match, and the endpoint lists the sets of paths in use. So
a delivery finds its waiters in one read for each set, however many others there are.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from waitpoint._core import durations, ids
from waitpoint._core.clock import DAY, MINUTE, SECOND
from waitpoint._core.durations import Duration
from waitpoint._kit import Kit
from waitpoint._store import Below, Item, Written
from waitpoint._tokens import lifecycle, proofs
from waitpoint._webhooks import endpoints, filters, matching
from waitpoint._webhooks.endpoints import Endpoint
from waitpoint._webhooks.matching import MatchValue
from waitpoint.errors import InvalidInput, TooLarge

KIND = "waiter"
PREFIX = "wtr"
MAX_PATH_SETS = 100

_NEVER = 2**62


@dataclass(frozen=True)
class Terms:
    """Which deliveries a waiter takes. With no `match`, those sent to its own URL."""

    endpoint: str
    match: dict[str, str] | None
    filter: str | None

    @property
    def digest(self) -> str:
        return ids.digest(self.endpoint, self.match, self.filter)[:24]


def terms(
    endpoint: Endpoint | str, match: Mapping[str, MatchValue] | None, filter: str | None
) -> Terms:
    return Terms(
        endpoints.id_of(endpoint), None if match is None else matching.normalise(match), filter
    )


def prepare(
    kit: Kit,
    terms: Terms,
    timeout: Duration | None,
    since: Duration | None,
    tags: str | Iterable[str] | None,
) -> Item:
    """Check a waiter's arguments, and give the fields for `create`."""
    endpoints.find(kit, terms.endpoint)
    if terms.filter is not None:
        filters.check(terms.filter, "The waiter's filter")
    if since is not None and terms.match is None:
        raise InvalidInput(
            "since= needs match=: nothing can have been sent to a URL that is only now made."
        )
    now = kit.clock.now()
    after = durations.behind(since, now, "since")
    if after is not None and after > now + MINUTE:
        raise InvalidInput(f"since {since} is in the future. Give a past time, or a duration.")
    fields: Item = {"deadline": durations.deadline(timeout, now), "tags": ids.tags(tags)}
    if terms.match:
        _register_paths(kit, terms.endpoint, list(terms.match), fields["deadline"])
    return fields | {"now": now, "since": after, "terms": terms.digest, **vars(terms)}


def create(kit: Kit, id: str, fields: Item, key_version: str | None, **more: Any) -> Written:
    """`key_version` is that of the link key, for a waiter with a URL of its own."""
    item = lifecycle.draft(id, KIND, listed="token", **(fields | more))
    if key_version:
        secret = _secret(kit, id, key_version)
        item |= {"key_version": key_version, "proof": proofs.fingerprint(secret)}
    else:
        item["lookup"] = matching.lookup(item["endpoint"], item["match"])
        # The pointer first: one that leads nowhere is harmless, and a waiter without one is deaf.
        _point_to(kit, item)
    return kit.table.create(item)


def extended(kit: Kit, item: Item) -> None:
    """Keep a waiter findable until its new deadline. It has a day's grace from the old one."""
    _register_paths(kit, item["endpoint"], sorted(item["match"]), item.get("deadline"))
    _point_to(kit, item)


def own_url(kit: Kit, endpoint: str, id: str, key_version: str | None) -> str | None:
    return key_version and f"{endpoints.url(kit, endpoint)}/{id}/{_secret(kit, id, key_version)}"


def path_sets(kit: Kit, endpoint: str, at: int) -> list[list[str]]:
    """The sets of paths that a waiter may have been matching on at that time."""
    return [row["paths"] for row in kit.table.query(f"paths#{endpoint}") if row["until"] > at]


def _point_to(kit: Kit, item: Item) -> None:
    expires = item.get("deadline") and (item["deadline"] + DAY) // SECOND
    kit.table.put({"pk": item["lookup"], "sk": item["pk"], "expires": expires})


def _register_paths(kit: Kit, endpoint: str, paths: list[str], deadline: int | None) -> None:
    key = f"paths#{endpoint}", ids.digest(*paths)[:32]
    # In whole days, so that a busy endpoint writes this item once a day and not for each waiter.
    until = _NEVER if deadline is None else (deadline // DAY + 2) * DAY
    if kit.cache.get(key, 0) >= until:
        return
    fields = {"until": until, "expires": None if deadline is None else (until + DAY) // SECOND}
    row = kit.table.update(key, fields, when={"until": Below(until)}).item
    while row.get("until", 0) < until:
        if len(path_sets(kit, endpoint, kit.clock.now())) >= MAX_PATH_SETS:
            raise TooLarge(
                f"Waiters on {endpoint!r} match on {MAX_PATH_SETS} different sets of paths, which "
                "is the limit. Keep the paths the same, and vary the values."
            )
        kit.table.create({"pk": key[0], "sk": key[1], "paths": paths, **fields})
        row = kit.table.update(key, fields, when={"until": Below(until)}).item
    kit.cache[key] = until


def _secret(kit: Kit, id: str, key_version: str) -> str:
    return proofs.derive(kit, key_version, KIND, id)

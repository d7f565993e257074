"""Endpoints and their subscribers: as an app declares them, and as a deploy left them."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

from waitpoint._core import ids, values
from waitpoint._kit import Kit, manifest_key, manifest_of
from waitpoint._store import Item, Key
from waitpoint._webhooks import filters
from waitpoint._webhooks.algorithms import uses_public_key
from waitpoint._webhooks.extras import require
from waitpoint._webhooks.source import Source
from waitpoint.errors import InvalidInput, NotFound, TooLarge

SECTION = "webhooks"
MAX_SUBSCRIBERS = 100


@dataclass(frozen=True)
class Subscriber:
    """Handlers are named, as "module:function", and take `(kit, config, delivery)`.

    `handler` is called at least once for each delivery that passes `filter`, and gives the id of
    the run that it reached, if any. It runs in the relay, or `in_courier` if it needs the user's
    code or calls the outside. `inline` runs inside the provider's request, and may give the reply.
    """

    name: str
    handler: str
    config: dict[str, Any] = field(default_factory=dict)
    filter: str | None = None
    in_courier: bool = False
    inline: str | None = None


@dataclass(eq=False)
class Endpoint:
    """A URL that one provider posts to. `app.webhook` makes it."""

    id: str
    source: Source
    subscribers: dict[str, Subscriber] = field(default_factory=dict)

    def subscribe(
        self,
        name: str,
        handler: str,
        *,
        config: dict[str, Any] | None = None,
        filter: str | None = None,
        in_courier: bool = False,
        inline: str | None = None,
    ) -> None:
        """Hand this endpoint's deliveries to a handler. See `Subscriber`."""
        if name in self.subscribers:
            raise InvalidInput(f"{name!r} already subscribes to the endpoint {self.id!r}.")
        if len(self.subscribers) >= MAX_SUBSCRIBERS:
            raise TooLarge(f"The endpoint {self.id!r} may have {MAX_SUBSCRIBERS} subscribers.")
        if filter is not None:
            filters.check(filter, f"The filter of {name!r}")
        config = values.plain(config or {}, f"The settings of {name!r}")
        self.subscribers[name] = Subscriber(name, handler, config, filter, in_courier, inline)

    def to_manifest(self) -> dict[str, Any]:
        return {
            "source": self.source.model_dump(mode="json"),
            "subscribers": [asdict(subscriber) for subscriber in self.subscribers.values()],
        }


def declare(id: str, source: Source) -> Endpoint:
    id = ids.name(id, "An endpoint's id")
    if not isinstance(source, Source):
        raise InvalidInput(
            f"The source of the endpoint {id!r} must be made by waitpoint.sources. "
            "Call the function, as in sources.github()."
        )
    if uses_public_key(source) or source.offers_secret:
        require("cryptography", f"The endpoint {id!r}")
    return Endpoint(id, source)


def from_manifest(section: dict[str, Any], id: str) -> Endpoint | None:
    if id not in section:
        return None
    # A newer deploy may have written fields that this version does not know.
    known = {each.name for each in fields(Subscriber)}
    subscribers = {
        row["name"]: Subscriber(**{name: row[name] for name in known & row.keys()})
        for row in section[id]["subscribers"]
    }
    return Endpoint(id, Source.model_validate(section[id]["source"]), subscribers)


def read_with_delivery(kit: Kit, key: Key) -> tuple[Item | None, Endpoint | None]:
    """A delivery and its endpoint, if that is still deployed, in one round trip."""
    found = kit.table.get_many([key, manifest_key(SECTION)])
    item, section = found.get(key), manifest_of(found.get(manifest_key(SECTION)))
    return item, from_manifest(section, item["endpoint"]) if item else None


def id_of(endpoint: Endpoint | str) -> str:
    return endpoint.id if isinstance(endpoint, Endpoint) else ids.name(endpoint, "An endpoint's id")


def find(kit: Kit, endpoint: Endpoint | str) -> Endpoint:
    """The deployed endpoint that a caller named."""
    id, section = id_of(endpoint), kit.manifest(SECTION)
    if found := from_manifest(section, id):
        return found
    have = f"There are: {', '.join(section)}." if section else "Declare it with app.webhook()."
    raise NotFound(f"No webhook endpoint {id!r} is deployed. {have}")


def url(kit: Kit, id: str) -> str:
    return f"{kit.settings.url.rstrip('/')}/hooks/{id}"

"""`client.webhooks`, and where it and `client.deliveries` join the client."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from waitpoint._core import ids
from waitpoint._core.durations import Duration
from waitpoint._store import Written
from waitpoint._tokens import idempotency, lifecycle, proofs, views
from waitpoint._tokens.door import Door
from waitpoint._tokens.views import Token
from waitpoint._webhooks import endpoints, refusals, secrets, waiters
from waitpoint._webhooks.deliveries import Deliveries
from waitpoint._webhooks.endpoints import Endpoint
from waitpoint._webhooks.matching import MatchValue
from waitpoint._webhooks.refusals import Refusals
from waitpoint.errors import Conflict


@dataclass(frozen=True)
class EndpointInfo:
    id: str
    source: str
    url: str
    has_secret: bool
    subscribers: dict[str, str | None]  # each one's filter, by name
    refusals: list[Refusals]  # of the last 7 days, by reason, the latest first


class Webhooks(Door):
    def url(self, id: Endpoint | str) -> str:
        """The URL to give the provider."""
        return endpoints.url(self._kit, endpoints.find(self._kit, id).id)

    def get(self, id: Endpoint | str) -> EndpointInfo:
        return self._view(endpoints.find(self._kit, id))

    def list(self) -> Iterator[EndpointInfo]:
        section = self._kit.manifest(endpoints.SECTION)
        return (self._view(e) for id in section if (e := endpoints.from_manifest(section, id)))

    def expect(
        self,
        id: Endpoint | str,
        match: Mapping[str, MatchValue] | None = None,
        *,
        filter: str | None = None,
        timeout: Duration | None = "24h",
        since: Duration | None = None,
        tags: str | Iterable[str] | None = None,
        idempotency_key: str | None = None,
    ) -> Token:
        """A waiter, as from `run.expect`. Read or cancel it through `client.tokens`."""
        kit, terms = self._kit, waiters.terms(id, match, filter)
        where = None if idempotency_key is None else idempotency.pointer("waiter", idempotency_key)
        fields = waiters.prepare(kit, terms, timeout, since, tags)

        def create(waiter: str) -> Written:
            version = None if terms.match else proofs.key_version(kit)
            key = idempotency_key and idempotency_key.strip()
            return waiters.create(kit, waiter, fields, version, key=key)

        made, item = idempotency.once(kit, where, lifecycle.key(ids.new(waiters.PREFIX)), create)
        if item["terms"] != terms.digest:
            raise Conflict(
                f"The idempotency key {idempotency_key!r} made {item['pk']}, which waits for "
                "something else. Use a new key for a new endpoint, match or filter."
            )
        url = waiters.own_url(kit, terms.endpoint, item["pk"], item.get("key_version"))
        return views.token(kit, lifecycle.fresh(kit, item), callback_url=url, is_cached=not made)

    def _view(self, endpoint: Endpoint) -> EndpointInfo:
        kit = self._kit
        return EndpointInfo(
            id=endpoint.id,
            source=endpoint.source.name,
            url=endpoints.url(kit, endpoint.id),
            has_secret=kit.table.get(secrets.key(endpoint.id)) is not None,
            subscribers={name: each.filter for name, each in endpoint.subscribers.items()},
            refusals=refusals.recent(kit, endpoint.id),
        )


class WebhookClient(Door):
    @property
    def webhooks(self) -> Webhooks:
        return Webhooks(self._found, self._via)

    @property
    def deliveries(self) -> Deliveries:
        return Deliveries(self._found, self._via)

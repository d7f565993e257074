"""`run.expect`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from waitpoint._core import durations, ids
from waitpoint._core.clock import to_datetime
from waitpoint._core.durations import Duration
from waitpoint._runs.journal import Record
from waitpoint._runs.stepping import Stepping
from waitpoint._store import Item
from waitpoint._tokens import proofs
from waitpoint._tokens.views import Token
from waitpoint._webhooks import waiters
from waitpoint._webhooks.delivery import Delivery
from waitpoint._webhooks.endpoints import Endpoint
from waitpoint._webhooks.matching import MatchValue


class Expecting(Stepping):
    def expect(
        self,
        endpoint: Endpoint | str,
        match: Mapping[str, MatchValue] | None = None,
        *,
        filter: str | None = None,
        timeout: Duration | None = "24h",
        since: Duration | None = None,
        tags: str | Iterable[str] | None = None,
    ) -> Token:
        """A waiter for the next delivery that has the values in `match` and passes `filter`.

        Make it before the step that causes the delivery, or look back with `since`. With no
        `match`, it takes what is sent to its own `callback_url`.
        """
        self._enter()
        kit, terms, key = self._kit, waiters.terms(endpoint, match, filter), self._key("@expect")

        def keep() -> dict[str, Any]:
            if terms.match is None:
                return {"key": proofs.key_version(kit)}
            # A retry replaces a withdrawn waiter, and must not miss what arrived in between.
            before = self._journal.records.get(key)
            return {"first": before.get("first", before["at"])} if before else {}

        def prepare(made: Record) -> Callable[[], object]:
            start = since
            if first := made.get("first"):
                start = to_datetime(durations.behind(since, first, "since") or first)
            fields = waiters.prepare(kit, terms, timeout, start, tags)
            return lambda: waiters.create(kit, made["id"], fields, made.get("key"), run=self.id)

        def difference(stored: Item) -> str:
            changed = [name for name, value in vars(terms).items() if stored.get(name) != value]
            return f"its {' and '.join(changed)} changed"

        made = self._make(
            key,
            waiters.PREFIX,
            prepare,
            lambda ending: self._result(ending, Delivery),
            keep=keep,
            same=(terms.digest, difference),
            shared=terms.match is None,
        )
        with self._engine:
            url = waiters.own_url(kit, terms.endpoint, made["id"], made.get("key"))
        return Token(made["id"], callback_url=url, tags=ids.tags(tags), run=self.id)

    def _read_foreign(self, ending: Record) -> Any:
        if ending["kind"] == waiters.KIND:
            return self._result(ending, Delivery)
        return super()._read_foreign(ending)

"""`client.tokens`."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from waitpoint._core import durations, ids, values
from waitpoint._core.durations import Duration
from waitpoint._store import Item
from waitpoint._tokens import idempotency, lifecycle, plain, proofs, views
from waitpoint._tokens.door import Door
from waitpoint._tokens.lifecycle import Update
from waitpoint._tokens.views import Completion, Status, Token
from waitpoint.errors import Conflict, InvalidInput, TooLarge

MAX_EXTENSIONS = 1000


class Tokens(Door):
    def create(
        self,
        *,
        timeout: Duration | None = "7d",
        idempotency_key: str | None = None,
        idempotency_key_ttl: Duration | None = None,
        tags: str | Iterable[str] | None = None,
        model: Any = None,
    ) -> Token:
        """A repeated key gives the first token, whatever its state, with `is_cached` set."""
        kit = self._kit
        deadline = durations.deadline(timeout, kit.clock.now())
        fields = {"tags": ids.tags(tags), "key": idempotency.checked(idempotency_key)}
        where = lifetime = None
        if idempotency_key is not None:
            # A key gives the callback URL again, so over HTTP each role or user has its own keys.
            principal = re.sub(r"(:assumed-role/[^/]+)/.*", r"\1", self._identity or "")
            where = idempotency.pointer(f"token {principal}", idempotency_key)
        if idempotency_key_ttl is not None:
            lifetime = durations.length(idempotency_key_ttl, "The idempotency key's lifetime")

        def create(token_id: str) -> tuple[bool, Item]:
            version = proofs.key_version(kit)
            return kit.table.create(
                plain.draft(kit, token_id, deadline, version, model, None, **fields)
            )

        made, item = idempotency.once(kit, where, lifecycle.key(ids.new("tok")), create, lifetime)
        url = plain.callback_url(kit, item["pk"], item["key_version"])
        return views.token(kit, lifecycle.fresh(kit, item), callback_url=url, is_cached=not made)

    def get(self, id: str) -> Token:
        return views.token(self._kit, lifecycle.fresh(self._kit, plain.load(self._kit, id)))

    def list(
        self,
        *,
        status: str | Iterable[str] | None = None,
        tags: str | Iterable[str] | None = None,
        idempotency_key: str | None = None,
        since: Duration | None = None,
        until: Duration | None = None,
    ) -> Iterator[Token]:
        """Newest first. A token must have every tag given. A duration means that long ago."""
        kit, now = self._kit, self._kit.clock.now()
        wanted, labels = plain.statuses(status, get_args(Status)), set(ids.tags(tags))
        key = idempotency.checked(idempotency_key)
        items = kit.table.listed(
            "token",
            open_only=wanted == {"pending"},
            since=durations.behind(since, now, "since"),
            until=durations.behind(until, now, "until"),
        )
        return (
            views.token(kit, item)
            for item in lifecycle.with_status(kit, items)
            if item["status"] in wanted
            and labels <= set(item.get("tags", ()))
            and key in (None, item.get("key"))
        )

    def complete(self, id: str, output: Any) -> Completion:
        text = values.dumps(output, "The output")
        item, who = self._read_as_caller(lambda: plain.load(self._kit, id))
        won, item = plain.complete(self._kit, item, text, who)
        return Completion(won, views.token(self._kit, item))

    def cancel(self, id: str) -> Token:
        """Gives the token as it ended, which shows if an answer came first."""
        item, who = self._read_as_caller(lambda: plain.load(self._kit, id))
        return views.token(self._kit, lifecycle.cancel(self._kit, item, who).item)

    def extend(self, id: str, timeout: Duration | None) -> Token:
        """Move the deadline to `timeout` from now, which must be later than it was."""
        deadline = durations.deadline(timeout, self._kit.clock.now())
        item, who = self._read_as_caller(lambda: plain.load(self._kit, id))

        def plan(item: Item, now: int) -> Update:
            if deadline is not None and deadline < item.get("deadline", deadline + 1):
                raise InvalidInput(
                    f"A timeout of {timeout!r} from now would bring the deadline of {id} forward."
                )
            if len(item["log"]) >= MAX_EXTENSIONS:
                raise TooLarge(f"{id} was extended {MAX_EXTENSIONS:,} times, which is the limit.")
            return Update({"deadline": deadline}, [{"event": "extended", **who}])

        won, item = lifecycle.change(self._kit, item, plan)
        if not won:
            raise Conflict(f"{id} cannot be extended: it is {item['status'].replace('_', ' ')}.")
        return views.token(self._kit, item)

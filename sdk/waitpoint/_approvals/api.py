"""`client.approvals` and `client.audit`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack, get_args

from waitpoint._approvals import addresses, deciding, inbox, links, policy, questions, record, views
from waitpoint._approvals.addresses import Addresses
from waitpoint._approvals.deciding import Answer
from waitpoint._approvals.people import Directory
from waitpoint._approvals.policy import Answerer
from waitpoint._approvals.questions import Question, Terms
from waitpoint._approvals.record import AuditEntry
from waitpoint._approvals.views import Answered, Approval, Outcome
from waitpoint._core import durations, ids
from waitpoint._core.clock import to_micros
from waitpoint._core.durations import Duration
from waitpoint._kit import Kit
from waitpoint._runs.journal import Journal
from waitpoint._store import Item
from waitpoint._tokens import idempotency, lifecycle, notes, plain
from waitpoint._tokens.door import Door
from waitpoint.errors import Conflict


class Approvals(Door):
    def create(
        self,
        title: str,
        details: Any = None,
        *,
        to: Addresses,
        editable: str | Iterable[str] | None = None,
        options: Iterable[Any] | None = None,
        schema: Any = None,
        idempotency_key: str | None = None,
        **terms: Unpack[Terms],
    ) -> Approval:
        """Ask without a workflow. The outcome is published on EventBridge.

        `schema`, a type or a JSON Schema, says what edits to plain details must fit.
        """
        question = Question(title, details, to, terms, editable, schema, options)
        made, item = create(self._kit, question, self._who(), idempotency_key)
        return views.approval(self._kit, item, is_cached=not made)

    def get(self, id: str) -> Approval:
        return views.approval(self._kit, lifecycle.fresh(self._kit, self._load(id)))

    def list(
        self,
        status: str | Iterable[str] | None = "pending",
        *,
        to: str | None = None,
        run: str | None = None,
        tag: str | None = None,
        since: Duration | None = None,
        until: Duration | None = None,
    ) -> Iterator[Approval]:
        """Newest first. `status=None` lists all. `to` takes in that person's groups."""
        kit, now = self._kit, self._kit.clock.now()
        wanted = plain.statuses(status, ("pending", *get_args(Outcome)))
        first, last = durations.behind(since, now, "since"), durations.behind(until, now, "until")
        address = None if to is None else addresses.normal(to, "to")
        directory = Directory.read(kit) if address else Directory({})
        reach = directory.reach([address]) if address else None
        labels = set(ids.tags(tag))
        items: Iterable[Item]
        if run is not None:
            made = Journal.load(kit, ids.checked(run, "run"))[1].history
            keys = (lifecycle.key(r["id"]) for r in reversed(made) if r["t"] == "made")
            items = (item for item in kit.table.follow(keys) if item["kind"] == "approval")
        elif address and wanted == {"pending"}:
            items = inbox.waiting(kit, address, directory)
        else:
            only_open = wanted == {"pending"}
            items = kit.table.listed("approval", open_only=only_open, since=first, until=last)
        return (
            views.approval(kit, item)
            for item in lifecycle.with_status(kit, items)
            if views.status(item) in wanted
            and (reach is None or not reach.isdisjoint(item["to"]))
            and labels <= set(item.get("tags", ()))
            and (first or 0) <= item["created"] <= (last or item["created"])
        )

    def link(self, id: str, to: str) -> str:
        """That recipient's link, for you to deliver. Whoever holds it can answer as them."""
        kit, address = self._kit, addresses.person(to, "to")
        (item, directory, _), who = self._read_as_caller(lambda: deciding.load(kit, id))
        policy.check(lifecycle.fresh(kit, item), directory, Answerer(address, self._via), "reject")
        notes.add(kit, item["pk"], "link_issued", key=ids.attempt(), to=address, **who)
        return links.issue(kit, item["pk"], address)

    def decide(
        self,
        id: str,
        decision: str,
        *,
        by: str,
        roles: str | Iterable[str] | None = None,
        note: str | None = None,
        edits: Mapping[str, Any] | None = None,
        choice: Any = None,
        version: int | None = None,
    ) -> Answered:
        """Answer for a person whom you have authenticated: approve, reject or request_changes."""
        kit, person = self._kit, addresses.person(by, "by")
        held = addresses.roles(roles)
        (item, directory, _), caller = self._read_as_caller(lambda: deciding.load(kit, id))
        who = Answerer(person, memberships=held, **caller)
        answer = Answer(decision, note, edits, choice, version)
        won, item = deciding.decide(kit, item, directory, who, answer)
        return Answered(won, views.approval(kit, item), None if won else views.ending(item))

    def reassign(
        self, id: str, to: Addresses, *, by: str | None = None, note: str | None = None
    ) -> Approval:
        """Ask other people instead. Links of those who are no longer asked stop working."""
        asked, entry = addresses.several(to, "to"), self._entry(by, note)
        item = self._load(id)
        questions.check_audience(self._kit, item, [asked])
        won, item = deciding.reassign(self._kit, item, asked, entry)
        if not won:
            raise Conflict(f"{item['pk']} cannot be reassigned. {views.ending(item)}")
        return views.approval(self._kit, item)

    def cancel(self, id: str, *, by: str | None = None, note: str | None = None) -> Approval:
        """Gives the approval as it ended, which shows if an answer came first."""
        entry = self._entry(by, note)
        return views.approval(self._kit, lifecycle.cancel(self._kit, self._load(id), entry).item)

    def _load(self, approval_id: str) -> Item:
        item = lifecycle.load(self._kit, approval_id, "approval")
        if item["kind"] != "approval":
            raise ids.unknown(approval_id, "approval")
        return item

    def _entry(self, by: str | None, note: str | None) -> Item:
        return self._who() | {
            "by": None if by is None else addresses.person(by, "by"),
            "note": ids.text(note, "The note", deciding.MAX_NOTE) if note else None,
        }


class Audit(Door):
    def list(
        self,
        approval_id: str | None = None,
        *,
        by: str | None = None,
        since: Duration | None = None,
        until: Duration | None = None,
    ) -> Iterator[AuditEntry]:
        """Oldest first. Across approvals, the last few seconds may not be listed yet."""
        kit, now = self._kit, self._kit.clock.now()
        first, last = durations.behind(since, now, "since"), durations.behind(until, now, "until")
        names = None if by is None else Directory.read(kit).names([addresses.person(by, "by")])
        if approval_id is None:
            return record.search(kit, names, first, last)
        return (
            entry
            for entry in record.of(kit, approval_id)
            if (names is None or entry.is_by(names))
            and (first is None or to_micros(entry.at) >= first)
            and (last is None or to_micros(entry.at) <= last)
        )


def create(
    kit: Kit, question: Question, who: Item, key: str | None = None, **fields: Any
) -> tuple[bool, Item]:
    """Make an approval outside a run, with `fields` on its item. Gives whether it is new."""
    where = None if key is None else idempotency.pointer("approval", key)

    def store(approval_id: str) -> tuple[bool, Item]:
        return questions.store(kit, question.draft(kit, approval_id, who, **fields))

    made, item = idempotency.once(kit, where, lifecycle.key(ids.new("apr")), store)
    if item["digest"] != question.digest:
        raise Conflict(
            f"The idempotency key {key!r} made {item['pk']}, which asks something else: "
            f"{question.difference(kit, item)}. Use a new key for a new request."
        )
    return made, lifecycle.fresh(kit, item)

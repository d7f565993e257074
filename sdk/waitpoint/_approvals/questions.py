"""What is asked, of whom and until when: checked, and turned into an approval's item."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

from pydantic import BaseModel

from waitpoint._approvals import addresses, agenda, inbox, policy
from waitpoint._approvals.addresses import Addresses
from waitpoint._approvals.agenda import Tier
from waitpoint._approvals.options import read_options
from waitpoint._approvals.people import Directory
from waitpoint._core import ids, values
from waitpoint._core.durations import Duration
from waitpoint._kit import Kit
from waitpoint._store import Item, Written
from waitpoint._tokens import checks, lifecycle
from waitpoint.errors import InvalidInput, NotConfigured

MAX_DETAILS_BYTES = 1024 * 1024
MAX_QUORUM = 25


class Terms(TypedDict, total=False):
    """The optional arguments that every way of asking takes."""

    timeout: Duration | None
    quorum: int
    requested_by: str | None
    allow_self_approval: bool
    remind: Duration | Iterable[Duration] | None
    escalate: Tier | str | Iterable[Tier | str] | None
    post_to: Addresses | None
    notify: bool
    sign_in: bool
    tags: str | Iterable[str] | None


@dataclass
class Question:
    title: str
    details: Any
    to: Addresses
    terms: Terms
    editable: str | Iterable[str] | None = None
    schema: Any = None  # a type or a JSON Schema, if `details` does not bring its own
    options: Iterable[Any] | None = None
    is_form: bool = False  # the details are to be filled in, and are checked on every approval
    # For a JSON Schema that does not say all: judges the edited details, and gives them back.
    check: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        if unknown := self.terms.keys() - Terms.__annotations__.keys():
            known = ", ".join(Terms.__annotations__)
            raise InvalidInput(f"An approval has no option {min(unknown)!r}. It has: {known}.")
        for flag in ("allow_self_approval", "notify", "sign_in"):
            if not isinstance(self.terms.get(flag, False), bool):
                raise InvalidInput(f"{flag} must be True or False; got {self.terms.get(flag)!r}.")
        self.title = ids.text(self.title, "The title", 500)
        self.asked = addresses.several(self.to, "to")
        if not self.asked:
            raise InvalidInput("`to` must name at least one person who may answer.")
        text = values.dumps(self.details, "The details", limit=MAX_DETAILS_BYTES)
        self.text = values.in_order(self.details, text) if "[" in text else text
        values.check_room(self.text, "The details")
        self.paths = [
            ids.text(each, "An editable field", 200) for each in ids.several(self.editable)
        ]
        self.choices = [] if self.options is None else read_options(self.options)
        self.shown = values.dumps(self.choices, "The options", limit=128 * 1024)
        self.tiers = agenda.tiers(self.terms.get("escalate"))

    @cached_property
    def annotation(self) -> Any:
        """The type of the details, where something needs one."""
        if self.schema is not None:
            return Any if isinstance(self.schema, dict) else self.schema
        if isinstance(self.details, BaseModel):
            return type(self.details)
        from waitpoint._core import shapes

        return shapes.annotation_of(self.details) if self.paths else Any

    def policy(self) -> Item:
        """Who may approve, beyond `to`, as the item stores it."""
        terms = self.terms
        quorum, requester = terms.get("quorum", 1), terms.get("requested_by")
        if type(quorum) is not int or not 1 <= quorum <= MAX_QUORUM:
            raise InvalidInput(f"quorum must be from 1 to {MAX_QUORUM}; got {quorum!r}.")
        if requester is not None:
            requester = addresses.person(requester, "requested_by")
        return {
            "quorum": quorum,
            "requested_by": requester,
            "allow_self_approval": terms.get("allow_self_approval") or None,
            "sign_in": terms.get("sign_in") or None,
            "editable": self.paths or None,
        }

    @cached_property
    def digest(self) -> str:
        """Of what an answer covers, and who may give it."""
        parts = self.title, _sorted(self.text), sorted(self.asked), self.shown, self.policy()
        return ids.digest(*parts, [tier.to for tier in self.tiers])[:24]

    def checked(self, details: Any) -> Any:
        return self.check(details) if self.check else details

    def difference(self, kit: Kit, item: Item) -> str:
        """Name what differs from the approval that was stored. Values stay out of the message."""
        before = json.loads(kit.blobs.unpack(item["details"]))
        was_to = item["log"][0]["to"]
        found = []
        if item["title"] != self.title:
            found.append(f"the title was {item['title']!r} and is now {self.title!r}")
        if paths := values.changed_paths(before, json.loads(self.text)):
            found.append(f"the details differ at {', '.join(p or 'the top' for p in paths[:10])}")
        if sorted(was_to) != sorted(self.asked):
            found.append(f"`to` was {', '.join(was_to)} and is now {', '.join(self.asked)}")
        found += [f"{name} differs" for name, v in self.policy().items() if item.get(name) != v]
        return "; ".join(found) or "the options or the escalation tiers differ"

    def draft(self, kit: Kit, approval_id: str, who: Item, **fields: Any) -> Item:
        """The approval's item. Nothing but large values is stored yet."""
        terms, rules, now = self.terms, self.policy(), kit.clock.now()
        requester = rules["requested_by"]
        deadline, planned = agenda.plan(
            now, terms.get("timeout", "7d"), terms.get("remind"), self.tiers
        )
        requested = {"event": "requested", "at": now, "to": self.asked, "version": 1, **who}
        item = lifecycle.draft(
            approval_id,
            "approval",
            now,
            deadline,
            listed="approval",
            title=self.title,
            to=self.asked,
            version=1,
            notify=terms.get("notify", True),
            post_to=addresses.several(terms.get("post_to"), "post_to", limit=10),
            tags=ids.tags(terms.get("tags")),
            form=self.is_form,
            agenda=planned,
            digest=self.digest,
            log=[requested | ({"by": requester} if requester else {})],
            **rules,
            **fields,
        )
        check_audience(kit, item, [self.asked, *(list(tier.to) for tier in self.tiers)])
        if shape := self._shape():
            item["shape"] = checks.pack_shape(kit, approval_id, shape, in_run="run" in item)
        if self.choices:
            item["options"] = kit.blobs.pack(approval_id, self.shown)
        return item | {"details": kit.blobs.pack(approval_id, self.text)}

    def _shape(self) -> Item | None:
        """The schema of the details, stored only if it helps to edit or to label them."""
        fields = getattr(self.annotation, "model_fields", {}).values()
        labelled = any(each.title or each.description or each.json_schema_extra for each in fields)
        if not self.paths and not labelled:
            return None
        from waitpoint._approvals import edits
        from waitpoint._core import schemas, shapes

        if not self.paths:
            return shapes.describe(self.annotation) | {"exact": True}  # nothing is checked

        if isinstance(self.schema, dict):
            schemas.validator(self.schema, strict=self.check is None)
            shape = {"schema": self.schema, "exact": self.check is None, "model": None}
        else:
            shape = shapes.describe(self.annotation)
        if not self.is_form:
            edits.check_editable(self.paths, json.loads(self.text))
        if (
            self.schema is None
            and values.rebuild(self.text, "The details", self.annotation) != self.details
        ):
            raise InvalidInput(
                "These details cannot be editable: they come back changed from JSON, so an edit "
                "would alter more than it says. Use a pydantic model that gives every value a "
                "type, with no secret, excluded or private field."
            )
        return shape


def form(title: str, model: type[BaseModel], to: Addresses, terms: Terms) -> Question:
    if not (isinstance(model, type) and issubclass(model, BaseModel) and model.model_fields):
        raise InvalidInput(f"A form needs a pydantic model with fields; got {model!r:.100}.")
    # A default from a factory may differ on replay, so only plain defaults are filled in.
    defaults = {
        name: field.default
        for name, field in model.model_fields.items()
        if not field.is_required() and field.default_factory is None
    }
    return Question(title, defaults, to, terms, model.model_fields, model, is_form=True)


def store(kit: Kit, item: Item) -> Written:
    # The inbox first: a pointer to nothing is harmless, an approval that nobody sees is not.
    inbox.add(kit, item, item["to"])
    return kit.table.create(item)


def check_audience(kit: Kit, item: Item, tiers: list[list[str]]) -> None:
    """Refuse to ask people who could not be told, or could not answer."""
    directory = Directory.read(kit)
    for to in tiers:
        policy.check_satisfiable(item, to, directory)
    everyone = directory.expand(address for to in tiers for address in to)
    schemes = set(map(addresses.scheme, everyone))
    if item.get("notify") and "email" in schemes and not kit.settings.sender:
        raise NotConfigured(
            "This kit cannot send mail. Give the construct sender=, or ask with notify=False and "
            "deliver the link from client.approvals.link yourself."
        )
    places = set(map(addresses.scheme, item.get("post_to", ())))
    needed = places | (schemes - addresses.SCHEMES - {"email"})
    if needed and (missing := needed - kit.manifest("channels").keys()):
        raise InvalidInput(
            f"No channel of the app has the id {min(missing)!r}, which an address here starts "
            "with. Check its spelling, or declare the channel with app.channel(...)."
        )


def _sorted(text: str) -> str:
    return json.dumps(json.loads(text), sort_keys=True)

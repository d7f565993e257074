"""`run.ask`, `run.request`, `run.choose` and `run.form`."""

import copy
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Unpack

from pydantic import BaseModel

from waitpoint._approvals import questions, views
from waitpoint._approvals.addresses import Addresses
from waitpoint._approvals.questions import Question, Terms
from waitpoint._approvals.views import Decision
from waitpoint._core import values
from waitpoint._runs.journal import Record
from waitpoint._runs.stepping import Stepping
from waitpoint._tokens.views import Waitable
from waitpoint.errors import InvalidInput


@dataclass(frozen=True)
class Request(Waitable[Decision]):
    """An approval that a run has made, to wait on."""

    title: str

    def __bool__(self) -> bool:
        raise InvalidInput("A request is no decision. Pass it to run.wait, or use run.ask.")


class Asking(Stepping):
    def ask(
        self,
        title: str,
        details: Any = None,
        *,
        to: Addresses,
        editable: str | Iterable[str] | None = None,
        **terms: Unpack[Terms],
    ) -> Decision:
        """Ask for approval, and pause until there is a decision."""
        return self.wait(self.request(title, details, to=to, editable=editable, **terms))

    def request(
        self,
        title: str,
        details: Any = None,
        *,
        to: Addresses,
        editable: str | Iterable[str] | None = None,
        **terms: Unpack[Terms],
    ) -> Request:
        """Ask for approval without pausing. Pass the result to a wait."""
        return self._request(Question(title, details, to, terms, editable))

    def choose(
        self,
        title: str,
        options: Iterable[Any],
        details: Any = None,
        *,
        to: Addresses,
        editable: str | Iterable[str] | None = None,
        **terms: Unpack[Terms],
    ) -> Decision:
        """Ask for one of several options. The decision's `choice` is that option's value."""
        question = Question(title, details, to, terms, editable, options=options)
        return self.wait(self._request(question))

    def form(
        self, title: str, model: type[BaseModel], *, to: Addresses, **terms: Unpack[Terms]
    ) -> Decision:
        """Ask for typed input. If the decision is approved, its `details` are a `model`."""
        return self.wait(self._request(questions.form(title, model, to, terms)))

    def _request(self, question: Question, key: str | None = None, **fields: Any) -> Request:
        """`fields` go on the approval's item."""
        self._enter()
        kit = self._kit
        # The workflow may change its object while it waits, but not what was approved.
        asked = None if question.is_form else copy.deepcopy(question.details)
        offered = [copy.deepcopy(option.value) for option in question.choices]

        def prepare(made: Record) -> Callable[[], object]:
            item = question.draft(kit, made["id"], {"via": "run"}, run=self.id, **fields)
            return lambda: questions.store(kit, item)

        def read(ending: Record) -> Decision:
            details = asked
            if "output" in ending or (question.is_form and views.status(ending) == "approved"):
                text, key = (
                    self._unpack(ending.get("output", question.text)),
                    f"@output:{ending['k']}",
                )
                details = question.checked(
                    self._pinned(key, text, "The edit", question.annotation, aliases=False)
                )
            return views.decision(ending, details, offered)

        made = self._make(
            key or self._key("@approval"),
            "apr",
            prepare,
            read,
            same=(question.digest, lambda item: question.difference(kit, item)),
            check=lambda text, what: question.checked(
                values.rebuild(text, what, question.annotation)
            ),
        )
        return Request(made["id"], question.title)

    def _read_foreign(self, ending: Record) -> Any:
        if ending["kind"] != "approval":
            return super()._read_foreign(ending)
        details = values.rebuild(self._unpack(ending.get("output") or ending["details"]), "details")
        options = json.loads(self._unpack(ending.get("options", "[]")))
        return views.decision(ending, details, [option["value"] for option in options])

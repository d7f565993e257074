"""An approval, as a channel shows it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from waitpoint._approvals import display, views
from waitpoint._approvals.views import Approval
from waitpoint._core.clock import spell, to_micros
from waitpoint._kit import Kit
from waitpoint._store import Item
from waitpoint.channels import _text

_ENDINGS = {
    "approved": "Approved",
    "rejected": "Denied",
    "changes_requested": "Changes requested",
    "cancelled": "Cancelled",
}
_MAX_NAMES = 10


@dataclass(frozen=True)
class Card:
    """All of its text is plain, with hidden characters spelled out, but for `markdown`."""

    approval: Approval
    key: str  # differs whenever the card should be drawn anew
    in_thread: bool = False  # its place is a conversation's thread, not an address

    @classmethod
    def of(cls, kit: Kit, item: Item, moment: str = "", *, in_thread: bool = False) -> "Card":
        return cls(views.approval(kit, item), f"{item['rev']}.{moment}", in_thread)

    @property
    def id(self) -> str:
        return self.approval.id

    @property
    def version(self) -> int:
        return self.approval.version

    @property
    def open(self) -> bool:
        return self.approval.decision is None

    @property
    def title(self) -> str:
        return display.one_line(self.approval.title)

    @cached_property
    def options(self) -> list[str]:
        """The labels of the options. A click names one by its position."""
        return [display.one_line(option.label or "") for option in self.approval.options]

    @cached_property
    def text(self) -> str:
        """The details in full, and the value behind each option that its label does not give."""
        asked, lines = self.approval, []
        if asked.details not in (None, {}):
            lines.append(display.as_text(display.layout(asked.details, asked.details_schema)))
        values = [display.as_text(display.layout(option.value)) for option in asked.options]
        if values != self.options or any(len(label) > 60 for label in self.options):
            for number, (label, value) in enumerate(zip(self.options, values, strict=True), 1):
                shown = label if value == label else f"{label}: {value}"
                lines.append(f"{number}. " + shown.replace("\n", "\n     "))
        return "\n".join(lines)

    @property
    def note(self) -> str:
        """The reason that came with the decision."""
        decision = self.approval.decision
        return display.visible(decision.note or "") if decision is not None else ""

    @property
    def markdown(self) -> str:
        """The title, the details and the summary, safe to post as Markdown."""
        details = _text.fenced(self.text) if self.text else ""
        note = _text.fenced(self.note) if self.note else ""
        parts = _text.literal(self.title), details, self.summary(_text.literal, _text.literal), note
        return "\n\n".join(filter(None, parts))

    def summary(self, name: Callable[[str], str] = str, quote: Callable[[str], str] = str) -> str:
        """Where it stands, in a line. `name` spells an address, and `quote` an option's label."""
        asked, decision = self.approval, self.approval.decision

        def names(addresses: list[str]) -> str:
            more = len(addresses) - _MAX_NAMES
            listed = ", ".join(map(name, addresses[:_MAX_NAMES]))
            return f"{listed} and {more} more" if more > 0 else listed

        if decision is None:
            due = f" until {spell(to_micros(asked.deadline))}" if asked.deadline else ""
            said = [f"Waiting for {names(asked.to)}{due}."]
            if asked.quorum > 1:
                voters = f": {names([vote.by for vote in asked.votes])}" if asked.votes else ""
                said.append(f"{len(asked.votes)} of {asked.quorum} approvals{voters}.")
            if asked.version > 1:
                said.append("The details have been edited.")
            if asked.requested_by:
                said.append(f"Requested by {name(asked.requested_by)}.")
            return " ".join(said)
        if decision.outcome == "timed_out":
            return "Timed out with no decision"
        did = _ENDINGS[decision.outcome]
        if decision.approved and self.chosen is not None:
            did = f"{quote(_text.cut(self.options[self.chosen], 200))} chosen"
        elif decision.approved and asked.is_form:
            did = "Answered"
        elif decision.approved and decision.edited:
            did += " with edits"
        by = names(decision.approvers or ([decision.by] if decision.by else []))
        return f"{did} by {by}" if by else did

    @property
    def chosen(self) -> int | None:
        """The position of the option that was chosen."""
        decision = self.approval.decision
        if decision is None or decision.choice is None:
            return None
        # The decision holds the option's own value. Equality would take True for 1.
        return [each.value is decision.choice for each in self.approval.options].index(True)

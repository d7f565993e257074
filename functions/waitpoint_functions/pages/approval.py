"""An approval's page, opened by its link or from the inbox. Only a POST changes anything."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from waitpoint._approvals import deciding, links, policy, views
from waitpoint._approvals.deciding import Answer
from waitpoint._approvals.people import Directory
from waitpoint._approvals.policy import Answerer
from waitpoint._core import ids
from waitpoint._kit import Kit
from waitpoint._store import Item
from waitpoint._tokens import lifecycle
from waitpoint.errors import InvalidInput, NotAllowed, StaleVersion, Unavailable
from waitpoint_functions.pages import sessions, sign_in, wording
from waitpoint_functions.pages.render import for_people, page
from waitpoint_functions.pages.sessions import Session
from waitpoint_functions.web import Request, Response

if TYPE_CHECKING:
    from waitpoint_functions.pages.forms import Form


class Notice(NamedTuple):
    tone: str
    heading: str
    text: str


_STALE = Notice(
    "warning",
    "The details have changed",
    "Someone has edited this request, so your answer was not recorded. "
    "Look at the details as they are now, and answer again.",
)


@for_people
def by_link(kit: Kit, request: Request) -> Response:
    item, directory, recipient = links.open_link(
        kit, request.params["id"], request.params["secret"]
    )
    if not item.get("sign_in"):
        return _Visit(kit, item, directory, Answerer(recipient, "link")).respond(request)
    # This link only says which approval. Who is there is for the sign-in to say.
    if session := sessions.current(kit, request):
        who = Answerer(session.email, "inbox")
        return _Visit(kit, item, directory, who, session).respond(request)
    if request.method == "POST":
        # The policy refuses a link here, and puts the attempt on the record.
        with suppress(NotAllowed):
            deciding.decide(kit, item, directory, Answerer(recipient, "link"), Answer("reject"))
    return sign_in.prompt(kit, request, item["pk"])


@for_people
def signed_in(kit: Kit, request: Request) -> Response:
    approval_id = ids.checked(request.params["id"], "approval")
    session = sessions.current(kit, request)
    if session is None:
        return sign_in.prompt(kit, request, approval_id)
    item, directory, _ = deciding.load(kit, approval_id)
    return _Visit(kit, item, directory, Answerer(session.email, "inbox"), session).respond(request)


@dataclass
class _Visit:
    kit: Kit
    item: Item
    directory: Directory
    who: Answerer
    session: Session | None = None
    posted: dict[str, str] = field(default_factory=dict)
    form: "Form | None" = None  # as it was filled in, if it is to be shown again

    def respond(self, request: Request) -> Response:
        if request.method != "POST":
            return self._page()
        pairs = request.form()
        self.posted = dict(pairs)
        if self.session:
            self.session.check(self.posted)
        try:
            if len({value for name, value in pairs if name == "decision"}) > 1:
                raise InvalidInput("The form holds more than one decision.")
            return self._answer()
        except StaleVersion:
            self.item, self.form = lifecycle.load(self.kit, self.item["pk"]), None
            return self._page(409, _STALE)
        except InvalidInput as error:
            return self._page(error.status, self._faults(error))
        except NotAllowed as error:
            if error.reason == "repeat":  # a double click, whose first half counted
                return self._page(403, Notice("approved", "Your approval is recorded", str(error)))
            return self._page(403, Notice("fault", "Your answer was not recorded", str(error)))
        except Unavailable as error:
            return self._page(503, Notice("fault", "Your answer may not be recorded", str(error)))

    def _answer(self) -> Response:
        posted = self.posted
        version = _number(posted, "version")
        # What was typed over an older version must not be carried onto this one.
        is_current = (version or 1) == self.item["version"]
        if is_current and any(name.startswith(("edit.", "rows.")) for name in posted):
            self.form = self._form(posted)
        if "add" in posted or "remove" in posted:
            return self._page() if is_current else self._page(409, _STALE)
        action, edits, choice = posted.get("decision", ""), None, None
        if action == "approve":
            if self.form and self.form.faults:
                raise InvalidInput("")
            edits, choice = self.form.edits if self.form else None, self._choice()
        note = posted.get("note", "").replace("\r\n", "\n")
        answer = Answer(action, note, edits, choice, version)
        won, self.item = deciding.decide(self.kit, self.item, self.directory, self.who, answer)
        self.form = None
        if won:
            return self._page()
        # A double click is the usual way to come second, and its first half did count.
        ours = self.item.get("answer", {}).get("by") in self.who.names(self.directory)
        heading = "You had already answered" if ours else "Your answer came too late"
        return self._page(409, Notice("warning", heading, views.ending(self.item)))

    def _choice(self) -> Any:
        place, options = _number(self.posted, "choice"), views.options(self.kit, self.item)
        return options[place].value if place is not None and place < len(options) else None

    def _form(self, posted: dict[str, str]) -> "Form | None":
        if not self.item.get("editable"):
            return None
        from waitpoint_functions.pages.forms import Form

        approval = views.approval(self.kit, self.item)
        return Form(approval.details, approval.details_schema, approval.editable, posted)

    def _faults(self, error: InvalidInput) -> Notice:
        text = str(error)
        if error.fields.keys() == {"choice"} and "options" in self.item:
            text = "Choose one of the options."
        elif self.form and (error.fields or self.form.faults):
            left = self.form.blame(error.fields)
            text = ("; ".join(left) or "Correct this and try again:") if self.form.faults else text
        return Notice("fault", "Nothing has been decided yet", text)

    def _page(self, status: int = 200, notice: Notice | None = None) -> Response:
        from waitpoint._approvals import display
        from waitpoint_functions.pages.choices import cards

        item = lifecycle.as_of(self.item, self.kit.clock.now())
        names = self.who.names(self.directory)
        is_open = item["status"] == "pending"
        # People keep sight of what they decided, even after they leave the group that was asked.
        if is_open or item.get("answer", {}).get("by") not in names:
            policy.check(item, self.directory, self.who, "reject")
        approval = views.approval(self.kit, item)
        votes = policy.votes(item, self.directory)
        own = [vote for vote in votes if not names.isdisjoint(vote["names"])]
        voted = is_open and bool(own)
        barred = policy.is_barred(item, names)
        if notice is None and voted:
            text = "The request now waits for the others."
            text += " You can still change your choice." if approval.options else ""
            notice = Notice("approved", "Your approval is recorded", text)
        elif notice is None and is_open and barred:
            notice = Notice("warning", "You made this request", "Someone else must approve it.")
        # People who picked differently reach a quorum only if one of them can pick again.
        can_approve = is_open and not barred and (not voted or bool(approval.options))
        picked = self.posted.get("choice", own[-1].get("choice") if own else None)
        chosen = picked if is_open else item.get("answer", {}).get("choice")
        # Until someone fills a form in, its details are only the defaults.
        is_blank = approval.is_form and approval.version == 1 and approval.status != "approved"
        has_details = approval.details is not None and not is_blank
        editors = [entry["by"] for entry in item["log"] if entry["event"] == "edited"]
        return page(
            self.kit,
            "approval.html",
            status,
            approval=approval,
            standing=wording.standing(item),
            outcome=None if is_open else wording.outcome(item),
            notice=notice,
            details=has_details and display.layout(approval.details, approval.details_schema),
            # Loading an address that a model wrote would send data out before anyone approved.
            load_images=not item.get("by_model"),
            editors=list(dict.fromkeys(editors)),
            votes=votes,
            agreed=wording.agreed(votes),
            options=cards(self.kit, approval.options, chosen),
            is_open=is_open,
            can_approve=can_approve,
            form=(self.form or self._form({})) if can_approve else None,
            note=self.posted.get("note", "") if status != 200 or self.form else "",
            person=self.who.by,
            session=self.session,
        )


def _number(posted: dict[str, str], name: str) -> int | None:
    text = posted.get(name, "")
    if text and not (text.isdecimal() and len(text) < 10):
        raise InvalidInput(f"{name} must be a whole number.")
    return int(text) if text else None

"""Sign-in by a link that is mailed and works once."""

import secrets
from collections.abc import Mapping
from contextlib import suppress

from waitpoint._approvals import addresses
from waitpoint._core import ids
from waitpoint._core.clock import DAY, MINUTE, SECOND
from waitpoint._kit import Kit
from waitpoint._store import ABSENT, Fewer, Key
from waitpoint.errors import InvalidInput, NotAllowed, NotConfigured, NotFound
from waitpoint_functions.pages import sessions
from waitpoint_functions.pages.render import address, for_people, message, page, redirect
from waitpoint_functions.web import Request, Response

LIFETIME = 15 * MINUTE
UNUSED_LINKS_A_DAY = 3


@for_people
def show(kit: Kit, request: Request) -> Response:
    if sessions.current(kit, request):
        return redirect(address(kit, "/inbox"))
    return prompt(kit, request, "")


def prompt(kit: Kit, request: Request, approval_id: str) -> Response:
    """The sign-in form, in place of a page that needs it."""
    return _form(kit, 403 if request.method == "POST" else 200, approval_id)


@for_people
def ask_for_link(kit: Kit, request: Request) -> Response:
    _check_offered(kit)
    posted = dict(request.form())
    typed, approval_id = posted.get("email", ""), wanted_approval(posted)
    try:
        email = email_address(typed)
    except InvalidInput:
        error = "Enter an email address, such as name@example.com."
        return _form(kit, 400, approval_id, typed[:320], error)
    # The courier looks the address up, so neither this reply nor its timing tells who is known.
    kit.enqueue({"job": "sign_in", "to": email, "next": approval_id, "request": ids.attempt()})
    text = (
        "If that address has been asked to approve anything, a sign-in link is on its way. "
        "If you have asked several times today, use the last link that you were sent."
    )
    return message(kit, 200, "Check your email", text)


@for_people
def use_link(kit: Kit, request: Request) -> Response:
    _check_offered(kit)
    key = _link_key(request.params["secret"])
    link = kit.table.get(key)
    if link and link["expires"] * SECOND > kit.clock.now():
        if request.method != "POST" and "used" not in link:
            # Mail scanners open links, and some run scripts. They do not press buttons.
            return message(kit, 200, "Sign in", f"Continue as {link['to']}.", button="Sign in")
        attempt = ids.attempt()
        if "used" not in link:
            link = kit.table.update(key, {"used": attempt}, when={"used": ABSENT}).item
        if link.get("used") == attempt:
            kit.table.delete(_allowance_key(link["to"], kit.clock.now()))
            return sessions.begin(kit, link["to"], link["next"])
    session = sessions.current(kit, request)
    if session and link and session.email == link["to"]:
        return redirect(address(kit, "/inbox"))
    text = "A sign-in link works once, and for a short time. Ask for a new one."
    return message(kit, 410, "This link has expired", text, again=address(kit, "/sign-in"))


@for_people
def sign_out(kit: Kit, request: Request) -> Response:
    if session := sessions.current(kit, request):
        session.check(dict(request.form()))
    return sessions.end(kit, request)


def issue(kit: Kit, email: str, approval_id: str, request_id: str) -> tuple[str, int] | None:
    """A link and the time at which it expires, unless this mailbox has had its fill for today."""
    now = kit.clock.now()
    midnight = (now // DAY + 1) * DAY
    # A set of requests, not a count, so that a job which is tried again is counted once.
    requests = kit.table.update(
        _allowance_key(email, now),
        {"expires": midnight // SECOND},
        add={"requests": {request_id}},
        when={"requests": Fewer(UNUSED_LINKS_A_DAY)},
        upsert=True,
    ).item["requests"]
    if request_id not in requests:
        return None
    # The day's last link lasts until more can be sent, so asking in someone's name cannot lock
    # them out.
    until = max(now + LIFETIME, midnight if len(requests) == UNUSED_LINKS_A_DAY else 0)
    secret = secrets.token_hex(20)
    pk, sk = _link_key(secret)
    kit.table.put(
        {"pk": pk, "sk": sk, "to": email, "next": approval_id, "expires": until // SECOND}
    )
    return address(kit, f"/sign-in/{secret}"), until


def email_address(text: str) -> str:
    email = addresses.normal(text)
    if addresses.scheme(email) != "email":
        raise InvalidInput(f"{email} is not an email address.")
    return email


def wanted_approval(fields: Mapping[str, str]) -> str:
    """Where to go after signing in. It is an id and never a URL, so it leads nowhere else."""
    with suppress(NotFound):
        return ids.checked(fields.get("approval"), "approval")
    return ""


def _form(kit: Kit, status: int, approval_id: str, email: str = "", error: str = "") -> Response:
    context = {
        "approval_id": approval_id,
        "email": email,
        "error": error,
        "was_answer": status == 403,
    }
    return page(kit, "sign_in.html", status, method=sessions.method(kit), **context)


def _check_offered(kit: Kit) -> None:
    if sessions.method(kit) != "email":
        raise NotAllowed("Sign in with your company's single sign-on, not by email.")
    if not kit.settings.sender:
        raise NotConfigured("This kit cannot send mail. Give the construct sender= or oidc=.")


def _link_key(secret: str) -> Key:
    return f"sign-in#{ids.digest(secret)}", "link"


def _allowance_key(email: str, now: int) -> Key:
    return f"sign-in#{email}", f"day#{now // DAY}"

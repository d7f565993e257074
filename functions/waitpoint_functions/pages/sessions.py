"""Who is signed in. The browser holds a random secret, and the table only its hash."""

import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from waitpoint._core import ids
from waitpoint._core.clock import HOUR, SECOND
from waitpoint._kit import Kit
from waitpoint._store import Key
from waitpoint.errors import NotAllowed
from waitpoint_functions.pages.render import address, redirect
from waitpoint_functions.web import Request, Response

LIFETIME = 12 * HOUR


@dataclass(frozen=True)
class Session:
    email: str
    method: str  # "email" or "oidc"
    csrf: str

    def check(self, posted: Mapping[str, str]) -> None:
        """Refuse a form that did not come from one of this session's own pages."""
        if not same(posted.get("csrf", ""), self.csrf):
            raise NotAllowed("This form is out of date, so nothing changed. Open the page again.")


def current(kit: Kit, request: Request) -> Session | None:
    secret = read_cookie(kit, request, "session")
    item = kit.table.get(_key(secret)) if secret else None
    # DynamoDB removes an expired item only days later.
    if not item or item["expires"] * SECOND <= kit.clock.now() or item["method"] != method(kit):
        return None
    return Session(item["email"], item["method"], ids.digest("csrf", secret))


def method(kit: Kit) -> str:
    """A kit with a provider takes no other sign-in, or mail would be a way round its rules."""
    return "oidc" if kit.settings.oidc else "email"


def begin(kit: Kit, email: str, approval_id: str) -> Response:
    """Sign the browser in, and send it to the approval that it came for, or to the inbox."""
    secret = secrets.token_urlsafe(32)
    pk, sk = _key(secret)
    expires = (kit.clock.now() + LIFETIME) // SECOND
    kit.table.put({"pk": pk, "sk": sk, "email": email, "method": method(kit), "expires": expires})
    target = address(kit, f"/inbox/{approval_id}" if approval_id else "/inbox")
    return redirect(target, cookie(kit, "session", secret, LIFETIME))


def end(kit: Kit, request: Request) -> Response:
    kit.table.delete(_key(read_cookie(kit, request, "session")))
    return redirect(address(kit, "/sign-in"), cookie(kit, "session", "", 0))


def cookie(kit: Kit, purpose: str, value: str, lifetime: int) -> str:
    # Lax, not Strict: a link in a mail must open signed in.
    flags = f"Max-Age={lifetime // SECOND}; Path=/; HttpOnly; SameSite=Lax"
    return f"{_name(kit, purpose)}={value}; {flags}{'; Secure' if _is_secure(kit) else ''}"


def read_cookie(kit: Kit, request: Request, purpose: str) -> str:
    pairs = (each.strip().partition("=") for each in request.event.get("cookies") or [])
    return next((value for name, _, value in pairs if name == _name(kit, purpose)), "")


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def _name(kit: Kit, purpose: str) -> str:
    """The prefix stops a sibling domain from setting it; the suffix lets kits share a domain."""
    prefix = "__Host-" if _is_secure(kit) else ""
    return f"{prefix}waitpoint-{purpose}-{ids.digest(kit.settings.url)[:8]}"


def _is_secure(kit: Kit) -> bool:
    return not kit.settings.url.startswith("http://")


def _key(secret: str) -> Key:
    return f"session#{ids.digest(secret)}", "session"

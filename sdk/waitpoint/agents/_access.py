"""Access tokens for a browser: one conversation, one person, a short time."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from waitpoint._approvals import addresses
from waitpoint._approvals.policy import Answerer
from waitpoint._core import durations, ids
from waitpoint._core.clock import DAY, SECOND, to_datetime
from waitpoint._core.durations import Duration
from waitpoint._kit import Kit
from waitpoint._store import Key
from waitpoint.agents._conversations import checked_key
from waitpoint.errors import InvalidInput, NotAllowed


class NotSignedIn(NotAllowed):
    status = 401
    code = "invalid_token"


@dataclass(frozen=True)
class ChatToken:
    """`url` is the `api` of the AI SDK's transport, and `token` goes in its bearer header."""

    url: str
    expires_at: datetime
    token: str = field(repr=False)


@dataclass(frozen=True)
class Access:
    agent: str
    key: str
    who: Answerer


def mint(
    kit: Kit,
    agent: str,
    key: str,
    by: str,
    roles: str | Iterable[str] | None,
    ttl: Duration,
    identity: str,
) -> ChatToken:
    life = durations.length(ttl, "ttl")
    if life > DAY:
        raise InvalidInput(f"ttl {ttl!r} is longer than the limit of a day. Mint another later.")
    token, until = f"wpc_{secrets.token_urlsafe(32)}", kit.clock.now() + life
    pk, sk = _key(token)
    kit.table.put(
        {"pk": pk, "sk": sk, "agent": agent, "key": checked_key(key), "identity": identity}
        | {"by": addresses.person(by, "by"), "roles": addresses.roles(roles)}
        | {"until": until, "expires": until // SECOND + 1}
    )
    return ChatToken(f"{kit.settings.url}/chat", to_datetime(until), token)


def verify(kit: Kit, header: str) -> Access:
    scheme, _, token = header.strip().partition(" ")
    item = kit.table.get(_key(token.strip())) if scheme.lower() == "bearer" else None
    if item is None or kit.clock.now() >= item["until"]:
        raise NotSignedIn(
            "The chat token is missing, wrong or expired. Get a new one from your backend, and "
            "send it as `Authorization: Bearer <token>`."
        )
    who = Answerer(item["by"], "chat", memberships=item["roles"], identity=item["identity"])
    return Access(item["agent"], item["key"], who)


def _key(token: str) -> Key:
    # Only the hash is stored, so that reading the table yields no token.
    return f"chat#{ids.digest(token)}", "access"

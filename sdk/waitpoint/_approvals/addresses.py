"""Addresses, in the one spelling that is stored and compared."""

import re
from collections.abc import Iterable
from typing import TypeAlias

from waitpoint._core import ids
from waitpoint.errors import InvalidInput, TooLarge

Addresses: TypeAlias = str | Iterable[str]

SCHEMES = {"group", "linear", "role", "slack", "user"}

# ASCII only: SES takes no other, and lower-casing would let a look-alike letter match.
_EMAIL = re.compile(
    r"[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*@([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)+[a-z0-9-]{2,}",
    re.ASCII | re.IGNORECASE,
)
_NAMED = re.compile(r'(?:"[^"]*"|[^<>@"]*)\s*<([^<>]+)>')
_PREFIXED = re.compile(r"([a-z][\w.-]*)\s*:\s*([^,;<>]+)", re.ASCII | re.IGNORECASE)
_LISTED = re.compile(r'(?:"[^"]*"|[^,;\n])+')
_SLACK = re.compile(r"[UWCG][A-Z0-9]+")
_FORMS = "Use an email, or one of group:finance, slack:U123, linear:<id>, user:42, role:lead."


def normal(value: object, what: str = "The address") -> str:
    text = ids.text(value, what, 320)
    malformed = InvalidInput(f"{what} {text!r} is not an address. {_FORMS}")
    if named := _NAMED.fullmatch(text):
        text = named[1].strip()
    text = re.sub(r"^mailto:", "", text, flags=re.IGNORECASE)
    if _EMAIL.fullmatch(text):
        return text.lower()
    prefixed = _PREFIXED.fullmatch(text)
    if not prefixed or not text.isprintable():
        raise malformed
    # Only ASCII letters are folded, for the reason above.
    prefix, name = (part.encode().lower().decode() for part in prefixed.groups())
    if prefix != "slack":
        return f"{prefix}:{name}"
    if not name.isascii() or not _SLACK.fullmatch(name.upper()):
        raise InvalidInput(f"{what} {text!r} needs a Slack id, such as slack:U123 or slack:C456.")
    return f"slack:{name.upper()}"


def several(value: Addresses | None, what: str, limit: int = 100) -> list[str]:
    """One address or several, also as one text with commas between them."""
    found: dict[str, None] = {}
    for each in ids.several(value):
        for part in _LISTED.findall(ids.text(each, what, 320 * limit)):
            if part.strip():
                found[normal(part, what)] = None
        if len(found) > limit:
            raise TooLarge(f"{what} has more than the limit of {limit} addresses. Use a group.")
    return list(found)


def person(value: object, what: str) -> str:
    address = normal(value, what)
    if not is_person(address):
        raise InvalidInput(f"{what} must be one person, but {address} stands for several.")
    return address


def roles(names: Addresses | None) -> list[str]:
    found = (ids.text(name, "A role", 300).removeprefix("role:") for name in ids.several(names))
    return [normal(f"role:{name}", "A role") for name in found]


def scheme(address: str) -> str:
    return address.partition(":")[0] if ":" in address else "email"


def is_person(address: str) -> bool:
    return not address.startswith(("group:", "role:", "slack:C", "slack:G"))

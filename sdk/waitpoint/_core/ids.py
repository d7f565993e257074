"""Ids, and the checks on names that users choose."""

import re
import secrets
from collections.abc import Iterable
from hashlib import sha256

from waitpoint.errors import InvalidInput, NotFound, TooLarge

_ID = re.compile(r"[a-z]{3}_[0-9a-f]{24}")
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,79}")


def new(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


def derive(prefix: str, *parts: object) -> str:
    """The id that these parts always give."""
    return f"{prefix}_{digest(*parts)[:24]}"


def digest(*parts: object) -> str:
    return sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()


def attempt() -> str:
    """Marks a write, so that its writer knows it again if AWS reports it as failed."""
    return secrets.token_urlsafe(9)


def checked(value: object, what: str) -> str:
    """An id as someone pasted it. One that cannot exist costs no read."""
    text = value.strip().lower() if isinstance(value, str) else ""
    if not _ID.fullmatch(text):
        raise unknown(value, what)
    return text


def unknown(value: object, what: str) -> NotFound:
    return NotFound(f"There is no {what} {value!r:.100}. Check the id, and that it is this kit's.")


def name(value: object, what: str) -> str:
    if not isinstance(value, str) or not _NAME.fullmatch(value):
        raise InvalidInput(
            f"{what} {value!r:.100} must be 1 to 80 letters, digits, dots, dashes or underscores."
        )
    return value


def text(value: object, what: str, limit: int) -> str:
    """Text that must be there, without the spaces around it."""
    if not isinstance(value, str) or not value.strip():
        raise InvalidInput(f"{what} must be text that is not empty; got {value!r:.100}.")
    if len(value) > limit:
        raise TooLarge(f"{what} has {len(value):,} characters; the limit is {limit:,}.")
    if re.search(r"[\0\ud800-\udfff]", value):
        raise InvalidInput(f"{what} holds a character that is not valid text.")
    return value.strip()


def several(value: object) -> list[object]:
    """An argument that takes one value, several or none."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def tags(value: str | Iterable[str] | None) -> list[str]:
    found = list(dict.fromkeys(text(each, "A tag", 128) for each in several(value)))
    if len(found) > 20:
        raise TooLarge(f"There are {len(found)} tags; the limit is 20.")
    return found


def one_of(value: object, known: tuple[str, ...], what: str) -> str:
    """A word from a fixed set, in any letter case and with spaces or dashes for underscores."""
    word = re.sub(r"[ -]", "_", value.strip().lower()) if isinstance(value, str) else None
    if word is None or word not in known:
        raise InvalidInput(f"{what} must be one of {', '.join(known)}; got {value!r:.100}.")
    return word

"""Checks on the construct's options, so that a mistake fails the synth and not an approval."""

import re
from collections.abc import Iterable, Mapping
from email.utils import parseaddr
from urllib.parse import urlsplit

from aws_cdk import Token

from waitpoint._core import ids
from waitpoint.errors import InvalidInput

MAX_NAME = 48  # Lambda's 64 characters, less the longest function's suffix


def name(value: str) -> str:
    if not re.fullmatch(rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{MAX_NAME - 1}}}", value):
        raise InvalidInput(
            f"name={value!r} must be 1 to {MAX_NAME} letters, digits, dashes or underscores."
        )
    return value


def count(value: object, what: str, most: int) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or not 1 <= value <= most:
        raise InvalidInput(f"{what}={value!r} must be a whole number from 1 to {most:,}.")
    return value


def mailbox(value: str, what: str) -> str:
    """The bare address in "a@example.com" or "Name <a@example.com>"."""
    if Token.is_unresolved(value):
        return value
    address = parseaddr(value)[1]
    if value.count("@") != 1 or not re.fullmatch(r"[!-~]+@[\w-]+(\.[\w-]+)+", address, re.ASCII):
        raise InvalidInput(f"{what}={value!r} is not one email address, such as a@example.com.")
    return address


def https(value: str, what: str) -> str:
    value = ids.text(value, what, 500)
    if not Token.is_unresolved(value) and not re.fullmatch(r"https://[^\s/]+(/\S*)?", value):
        raise InvalidInput(f"{what} {value!r} must be a URL that starts with https://.")
    return value


def host(value: str) -> str:
    if Token.is_unresolved(value):
        return value
    plain = value.strip().lower().removeprefix("https://").rstrip("/.")
    if not re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)+", plain):
        raise InvalidInput(f"domain_name={value!r} must be a host, such as approvals.example.com.")
    return plain


def origins(values: str | Iterable[str] | None) -> list[str]:
    """Origins as a browser sends them, which is how they are compared."""
    return [_origin(ids.text(each, "An allowed origin", 300)) for each in ids.several(values)]


def _origin(value: str) -> str:
    if value == "*" or Token.is_unresolved(value):
        return value
    parts = urlsplit(value.lower())
    port = {"http": ":80", "https": ":443"}.get(parts.scheme)
    if not port or not parts.netloc or "*" in value or parts.path.strip("/") or parts.query:
        raise InvalidInput(
            f"The allowed origin {value!r} must be a scheme and a host with no path or wildcard, "
            "such as https://app.example.com."
        )
    return f"{parts.scheme}://{parts.netloc.removesuffix(port)}"


def brand(value: Mapping[str, str] | None) -> dict[str, str]:
    found = _fields(value, "brand", ("name", "logo_url"))
    if "logo_url" in found:
        https(found["logo_url"], "brand's logo_url")
    return found


def oidc(value: Mapping[str, str] | None) -> dict[str, str]:
    if value and "client_secret" in value:
        raise InvalidInput(
            "oidc's client_secret would be readable in the template. Leave it out, and store it "
            'after the deploy with client.secrets.set("oidc", ...).'
        )
    found = _fields(value, "oidc", ("issuer", "client_id"))
    if value is not None:
        if len(found) < 2:
            raise InvalidInput("oidc needs both an issuer and a client_id.")
        https(found["issuer"], "oidc's issuer")
    return found


def _fields(value: Mapping[str, str] | None, what: str, known: tuple[str, ...]) -> dict[str, str]:
    if not isinstance(value, Mapping | None) or (value and value.keys() - set(known)):
        raise InvalidInput(f"{what} must be a dict with the keys {' and '.join(known)}.")
    return {key: ids.text(text, f"{what}'s {key}", 500) for key, text in (value or {}).items()}

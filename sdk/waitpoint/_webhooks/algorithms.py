"""Keys, and the making and checking of a signature over some bytes."""

import base64
import hmac
from collections.abc import Iterable
from contextlib import suppress

from waitpoint._webhooks.extras import require
from waitpoint._webhooks.source import Source
from waitpoint.errors import InvalidInput


def uses_public_key(source: Source) -> bool:
    return source.is_signed and not source.algorithm.startswith("hmac-")


def check_secret(source: Source, secret: str) -> None:
    """Refuse a secret that could never verify a request from `source`."""
    key = _key(source, secret)
    if uses_public_key(source):
        require("cryptography", f"The webhook source {source.name!r}")
        from waitpoint._webhooks import public_keys

        public_keys.load(source.algorithm, key)


def is_genuine(source: Source, secret: str, message: bytes, offered: Iterable[str]) -> bool:
    """Whether any of the `offered` signatures is that of `message`, compared in constant time."""
    key = _key(source, secret)
    signatures = []
    for text in offered:
        with suppress(ValueError):
            signatures.append(_decode(source, text))
    if uses_public_key(source):
        from waitpoint._webhooks import public_keys

        return any(public_keys.verify(source.algorithm, key, message, s) for s in signatures)
    expected = _mac(source, key, message)
    return any(hmac.compare_digest(expected, signature) for signature in signatures)


def make_signature(source: Source, secret: str, message: bytes) -> str:
    """Sign as the provider would. For a public-key algorithm, `secret` is the private key."""
    key = _key(source, secret)
    if not source.is_signed:
        return base64.b64encode(f":{secret}".encode()).decode() if _is_basic(source) else secret
    if uses_public_key(source):
        from waitpoint._webhooks import public_keys

        raw = public_keys.sign(source.algorithm, key, message)
    else:
        raw = _mac(source, key, message)
    if source.encoding == "hex":
        return raw.hex()
    if source.encoding == "base64url":
        return base64.urlsafe_b64encode(raw).decode().rstrip("=")
    return base64.b64encode(raw).decode()


def _mac(source: Source, key: bytes, message: bytes) -> bytes:
    if not source.is_signed:
        return key
    return hmac.digest(key, message, source.algorithm.removeprefix("hmac-"))


def _is_basic(source: Source) -> bool:
    return source.layout.lower().startswith("basic ")


def _decode(source: Source, text: str) -> bytes:
    if source.is_signed:
        return bytes.fromhex(text) if source.encoding == "hex" else _from_base64(text)
    return _from_base64(text).partition(b":")[2] if _is_basic(source) else text.encode()


def _from_base64(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)


def _key(source: Source, secret: str) -> bytes:
    key = b""
    with suppress(ValueError):
        if source.key == "text":
            key = secret.encode()
        elif source.key == "hex":
            key = bytes.fromhex(secret)
        else:
            key = _from_base64(secret.removeprefix("whsec_").removeprefix("whpk_"))
    if not key:
        raise InvalidInput(
            f"A secret for the source {source.name!r} is written in {source.key}, and this one "
            "is not. Copy it again from the provider, whole."
        )
    return key

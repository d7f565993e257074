"""Plain HTTP for the channels, and files that people attach."""

import ssl
from email.message import Message
from functools import cache
from http.client import HTTPException
from string import punctuation
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import Request, urlopen

from waitpoint.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from waitpoint.agents._messages import Attachment

MAX_BYTES = 20 * 1024 * 1024
# The most that the strictest of the large model providers takes.
MAX_IMAGE_BYTES = 5 * 1024 * 1024

_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"%PDF-": "application/pdf",
}


class Response(NamedTuple):
    status: int
    headers: Message
    body: bytes


_context = cache(ssl.create_default_context)


def api_url(url: object) -> str:
    parts = urlsplit(url.strip() if isinstance(url, str) else "")
    is_local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "localhost", "::1")
    if not (is_local or (parts.scheme == "https" and parts.hostname)):
        raise InvalidInput(
            f"api_url is sent the channel's token, so it must be https or on this machine; "
            f"got {url!r:.100}."
        )
    return parts.geturl().rstrip("/")


def tls(url: str) -> ssl.SSLContext | None:
    """Kept, since loading the certificates takes longer than many a call."""
    return _context() if url.startswith("https:") else None


def request(
    url: str,
    body: bytes | None = None,
    content_type: str = "application/json",
    *,
    token: str | None = None,
    timeout: float = 10,
) -> Response:
    """Any answer but a server's error. The body stops one byte past MAX_BYTES."""
    asked = Request(url, body, {"Content-Type": content_type} if body else {})
    if token:
        asked.add_unredirected_header("Authorization", f"Bearer {token}")
    host = urlsplit(url).hostname
    try:
        try:
            answer = urlopen(asked, timeout=timeout, context=tls(url))
        except HTTPError as error:
            answer = error
        with answer:
            response = Response(answer.status, answer.headers, answer.read(MAX_BYTES + 1))
    except (OSError, HTTPException) as error:
        raise Unavailable(f"{host} did not answer. Try again.") from error
    if response.status >= 500:
        raise Unavailable(f"{host} answered {response.status}. Try again.")
    return response


def media_type(data: bytes) -> Any:
    """By content: Slack answers a token that may not read files with its sign-in page."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)


def attachment(name: str, url: str, token: str, origins: tuple[str, ...]) -> "Attachment | str":
    """A file for the model, or a line that tells it why not. The token goes to `origins` only."""
    from waitpoint.agents._messages import Attachment

    if urlsplit(url)[:2] not in [urlsplit(origin)[:2] for origin in origins]:
        return left_out(name, "it is stored somewhere else")
    try:
        status, _, data = request(quote(url, safe=punctuation), token=token)
    except Unavailable:
        status, data = 503, b""
    kind = media_type(data)
    if status != 200:
        return left_out(name, "it could not be fetched")
    if kind is None:
        return left_out(name, "it could not be read as an image or a PDF")
    if len(data) > (MAX_BYTES if kind == "application/pdf" else MAX_IMAGE_BYTES):
        return left_out(name, "it is too large")
    return Attachment(name=name, media_type=kind, data=data)


def left_out(name: str, why: str) -> str:
    return f"[The attached file {name!r:.200} was left out: {why}.]"

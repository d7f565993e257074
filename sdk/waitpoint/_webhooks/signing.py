"""Making the request that a provider would send, for tests and `waitpoint webhooks send`."""

import json
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import format_datetime
from typing import Any

from waitpoint._webhooks.algorithms import make_signature
from waitpoint._webhooks.request import Request
from waitpoint._webhooks.source import Source
from waitpoint._webhooks.verify import signed_bytes
from waitpoint.errors import InvalidInput


def sign(
    source: Source,
    secret: str,
    payload: Any,
    *,
    headers: Mapping[str, str] | None = None,
    url: str = "",
    id: str | None = None,
    at: datetime | None = None,
) -> Request:
    """The request that `source` would send for `payload`: post its `body`, `headers` and `query`.

    Args:
        source: The provider to imitate.
        secret: The endpoint's secret or, for a public-key algorithm, the private key.
        payload: Bytes, or a value to write as JSON. A timestamp or secret that the source keeps
            in the body is written into it.
        headers: More headers, such as `{"x-github-event": "push"}`.
        url: Where it will be posted, for a source that signs the URL.
        id: The provider's id for the event. An id that belongs in a header defaults to a new one.
        at: When it was signed, if not now.
    """
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    request = Request(body, {"content-type": "application/json", **(headers or {})}, url)
    if source.id and id is not None:
        _put(request, source.id[0], id)
    elif source.id and source.id[0].startswith("header.") and not request.text_at(source.id[0]):
        _put(request, source.id[0], str(uuid.uuid4()))
    timestamp = _timestamp(source, at or datetime.now(UTC))
    if source.timestamp:
        _put(request, source.timestamp[0], timestamp)
    signature = make_signature(source, secret, signed_bytes(source, request, str(timestamp)))
    text = source.layout.replace("{timestamp}", str(timestamp)).replace("{signature}", signature)
    _put(request, source.signature[0].replace("*", "1"), text)
    return Request(request.body, request.headers, url, request.query, json_field=source.json_field)


def _timestamp(source: Source, at: datetime) -> str | int:
    if source.timestamp_format == "iso8601":
        return at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    if source.timestamp_format == "http-date":
        return format_datetime(at.astimezone(UTC), usegmt=True)
    return int(at.timestamp() * (1 if source.timestamp_format == "seconds" else 1000))


def _put(request: Request, place: str, value: str | int) -> None:
    part, _, rest = place.partition(".")
    if part != "event":
        (request.headers if part == "header" else request.query)[rest] = str(value)
        return
    *parents, name = rest.split(".")
    holder = request.event
    try:
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[name] = value
    except (AttributeError, TypeError):
        raise InvalidInput(f"The payload must be a JSON object, to hold {place}.") from None
    request.body = json.dumps(request.event).encode()

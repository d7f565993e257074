"""Requests and responses, to and from API Gateway's event format 2.0."""

import base64
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

import pydantic_core

from waitpoint._core import values
from waitpoint._kit import Kit
from waitpoint.errors import InvalidInput, TooLarge, WaitpointError

MAX_FIELDS = 5000


class Request:
    def __init__(self, event: dict[str, Any]) -> None:
        self.event = event
        self.method: str = event["requestContext"]["http"]["method"]
        self.params: dict[str, str] = event.get("pathParameters") or {}
        self.query: dict[str, str] = event.get("queryStringParameters") or {}
        self.headers: dict[str, str] = event.get("headers") or {}  # names are in lower case

    @cached_property
    def body(self) -> bytes:
        """The bytes as they were sent."""
        text: str = self.event.get("body") or ""
        return base64.b64decode(text) if self.event.get("isBase64Encoded") else text.encode()

    @property
    def caller(self) -> str | None:
        """The AWS identity that signed a request to an IAM-authorised route."""
        iam = (self.event["requestContext"].get("authorizer") or {}).get("iam") or {}
        arn: str | None = iam.get("userArn")
        return arn

    def json(self) -> Any:
        return values.loads(self.body, "The request body")

    def form(self) -> list[tuple[str, str]]:
        if len(self.body) > values.MAX_BYTES:
            raise TooLarge(f"The form is larger than the limit of {values.MAX_BYTES:,} bytes.")
        try:
            return parse_qsl(
                self.body.decode(),
                keep_blank_values=True,
                errors="strict",
                max_num_fields=MAX_FIELDS,
            )
        except ValueError as error:
            raise InvalidInput(f"The form cannot be read: {error}.") from None


@dataclass
class Response:
    body: str | bytes = ""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    cookies: list[str] = field(default_factory=list)

    def to_event(self) -> dict[str, Any]:
        body = self.body
        return {
            "statusCode": self.status,
            # Links are credentials: no cache keeps them, and no other site is told of them.
            "headers": {
                "cache-control": "no-store",
                "referrer-policy": "no-referrer",
                "x-content-type-options": "nosniff",
                **self.headers,
            },
            "cookies": self.cookies,
            "body": base64.b64encode(body).decode() if isinstance(body, bytes) else body,
            "isBase64Encoded": isinstance(body, bytes),
        }


def json_response(value: Any, status: int = 200) -> Response:
    body = pydantic_core.to_json(value).decode()
    return Response(body, status, {"content-type": "application/json"})


def error_response(error: WaitpointError) -> Response:
    detail: dict[str, Any] = {"code": error.code, "message": str(error)}
    if isinstance(error, InvalidInput) and error.fields:
        detail["fields"] = error.fields
    return json_response({"error": detail}, error.status)


def cors_headers(kit: Kit, request: Request) -> dict[str, str]:
    """What lets a page on one of the kit's `allowed_origins` read the response."""
    origin = request.headers.get("origin")
    if origin is None or not {origin, "*"} & set(kit.settings.allowed_origins):
        return {"vary": "origin"}
    return {
        "vary": "origin",
        "access-control-allow-origin": origin,
        "access-control-allow-methods": "GET, POST",
        "access-control-allow-headers": "authorization, content-type",
        "access-control-max-age": "7200",
    }

"""API Gateway: turns HTTP requests into events of format 2.0, and the replies back."""

import base64
import re
import uuid
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from werkzeug.wrappers import Request, Response

from waitpoint._core.clock import Clock, to_datetime
from waitpoint._layout import ROUTES
from waitpoint_local.calls import ACCOUNT, json_reply
from waitpoint_local.services.functions import MAX_PAYLOAD, Functions, function_arn

MAX_BODY = 10 * 1024 * 1024
MAX_HEAD = 10_240

_SIGNED = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/[\w-]+/execute-api/aws4_request,")
_TEXT = re.compile(r"text/|application/(json|xml|javascript)")


class Gateway:
    """A WSGI app. It checks that an IAM route's request is signed, not who signed it."""

    def __init__(self, functions: Functions, clock: Clock, prefix: str) -> None:
        self._functions = functions
        self._clock = clock
        self._prefix = prefix

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        return self._respond(Request(environ))(environ, start_response)

    def _respond(self, request: Request) -> Response:
        raw = request.environ.get("RAW_URI") or request.path
        path = raw.partition("?")[0] if raw.startswith("/") else urlsplit(raw).path
        body = request.stream.read(MAX_BODY + 1)
        while len(body) <= MAX_BODY and (more := request.stream.read(MAX_BODY + 1 - len(body))):
            body += more
        if len(raw) + sum(len(k) + len(v) for k, v in request.headers) > MAX_HEAD:
            return _refusal(431, "Request Header Fields Too Large")
        if not path.startswith(f"{self._prefix}/"):
            return _refusal(404, "Not Found")
        path = path.removeprefix(self._prefix)
        key, params = _route(request.method, path)
        if key is None:
            return _refusal(404, "Not Found")
        event = self._event(request, key, path, params, body)
        if ROUTES[key].grant:
            signed = _SIGNED.match(request.headers.get("authorization", ""))
            if not signed or _from_outside(request):
                return _refusal(403, "Forbidden")
            user = {"accessKey": signed[1], "userArn": f"arn:aws:iam::{ACCOUNT}:user/{signed[1]}"}
            event["requestContext"]["authorizer"] = {"iam": {"accountId": ACCOUNT, **user}}
        if len(body) > MAX_BODY or len(json_reply(event).body) > MAX_PAYLOAD:
            return _refusal(413, "Request Entity Too Large")
        outcome = self._functions.invoke(function_arn("api"), event)
        if outcome.error:
            return _refusal(500, "Internal Server Error")
        return _response(outcome.result)

    def _event(
        self, request: Request, key: str, path: str, params: dict[str, str], body: bytes
    ) -> dict[str, Any]:
        headers = {name.lower(): value for name, value in request.headers}
        cookies = [each.strip() for each in headers.pop("cookie", "").split(";") if each.strip()]
        raw_query, now = request.query_string.decode("latin-1"), self._clock.now()
        query: dict[str, str] = {}
        for name, value in parse_qsl(raw_query, keep_blank_values=True):
            query[name] = f"{query[name]},{value}" if name in query else value
        is_text = not body or _TEXT.match(request.mimetype)
        optional = {
            "cookies": cookies,
            "queryStringParameters": query,
            "pathParameters": params,
            "body": body.decode(errors="replace") if is_text else base64.b64encode(body).decode(),
        }
        return {
            "version": "2.0",
            "routeKey": key,
            "rawPath": path,
            "rawQueryString": raw_query,
            "headers": headers,
            "isBase64Encoded": not is_text,
            **{name: value for name, value in optional.items() if value},
            "requestContext": {
                "accountId": ACCOUNT,
                "apiId": "sandbox",
                "domainName": request.host,
                "requestId": str(uuid.uuid4()),
                "routeKey": key,
                "stage": "$default",
                "time": f"{to_datetime(now):%d/%b/%Y:%H:%M:%S +0000}",
                "timeEpoch": now // 1000,
                "http": {
                    "method": request.method,
                    "path": path,
                    "protocol": "HTTP/1.1",
                    "sourceIp": request.remote_addr or "127.0.0.1",
                    "userAgent": headers.get("user-agent", ""),
                },
            },
        }


def _from_outside(request: Request) -> bool:
    """Any key is accepted, so these routes are closed to a tunnel and to a site's rebound DNS."""
    forwarded = any(name in request.headers for name in ("forwarded", "x-forwarded-for"))
    renamed = request.host.rpartition(":")[0] not in ("127.0.0.1", "localhost")
    return "werkzeug.socket" in request.environ and (forwarded or renamed)


def _route(method: str, path: str) -> tuple[str | None, dict[str, str]]:
    """The most specific route that matches: a fixed segment wins over a variable one."""
    for key in sorted(ROUTES, key=lambda key: ["{" in part for part in key.split("/")]):
        pattern = re.sub(r"\\\{(\w+)\\\+\\\}", r"(?P<\1>.+)", re.escape(key))
        pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", pattern)
        if match := re.fullmatch(pattern, f"{method} {path}"):
            return key, {name: unquote(value) for name, value in match.groupdict().items()}
    return None, {}


def _response(result: dict[str, Any]) -> Response:
    body = result.get("body", "")
    cookies = [("set-cookie", cookie) for cookie in result.get("cookies", [])]
    return Response(
        base64.b64decode(body) if result.get("isBase64Encoded") else body,
        result["statusCode"],
        [*result.get("headers", {}).items(), *cookies],
    )


def _refusal(status: int, message: str) -> Response:
    return Response(json_reply({"message": message}).body, status, mimetype="application/json")

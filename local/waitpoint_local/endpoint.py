"""The stand-in for AWS over HTTP, for a `Client` or the command line in another process."""

import re
import secrets
from collections.abc import Iterable
from typing import Any

from moto.core.request import Request as MotoRequest
from moto.core.routing import get_service_router
from werkzeug.exceptions import NotFound
from werkzeug.wrappers import Request, Response

from waitpoint.errors import InvalidInput
from waitpoint_local.calls import Call, Crash
from waitpoint_local.dispatcher import Dispatcher
from waitpoint_local.engine import Engine

_SCOPE = re.compile(r"/\d{8}/[\w-]+/([\w-]+)/aws4_request")
_BY_SIGNING_NAME = {"states": "stepfunctions", "ses": "sesv2"}


class Endpoint:
    """A WSGI app under a secret path, which keeps out web pages and the machine's other users."""

    def __init__(self, dispatcher: Dispatcher, engine: Engine, secret: str) -> None:
        self._dispatcher = dispatcher
        self._engine = engine
        self._secret = secret

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        return self._respond(Request(environ))(environ, start_response)

    def _respond(self, request: Request) -> Response:
        secret, _, rest = request.environ["RAW_URI"].removeprefix("/").partition("/")
        if not secrets.compare_digest(secret.encode(), self._secret.encode()):
            return Response(status=404)
        if rest == "_sandbox/clock":
            return self._clock(request)
        credential = request.headers.get("authorization") or request.args.get("X-Amz-Credential")
        if not (scope := _SCOPE.search(credential or "")):
            return Response("The request is not signed.", 403)
        service = _BY_SIGNING_NAME.get(scope[1], scope[1])
        headers = {name.lower(): value for name, value in request.headers}
        if headers.get("x-amz-target", "").startswith("DynamoDBStreams"):
            service = "dynamodbstreams"
        call = Call("remote", service, "", request.method, f"/{rest}", headers, request.get_data())
        try:
            call.operation = _operation(call)
            reply = self._dispatcher(call)
        except NotFound:
            return Response(status=404)
        except Crash:
            return Response(status=500)
        return Response(reply.body, reply.status, reply.headers)

    def _clock(self, request: Request) -> Response:
        """GET tells the time. POST skips ahead first, by the duration in its body."""
        try:
            if request.method == "POST":
                self._engine.advance(request.get_data(as_text=True))
        except InvalidInput as error:
            return Response(str(error), InvalidInput.status)
        return Response(str(self._engine.clock.now()))


def _operation(call: Call) -> str:
    if target := call.headers.get("x-amz-target"):
        return target.rpartition(".")[2]
    url = f"https://{call.service}.amazonaws.com{call.path}"
    headers = {name: value for name, value in call.headers.items() if name != "host"}
    request = MotoRequest.from_primitives(call.method, url, headers, call.body)
    return str(get_service_router(call.service).match(request)[0].name)

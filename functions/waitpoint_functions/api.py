"""The HTTP API. API Gateway has matched the route; this loads that route's handler alone."""

from typing import Any

from waitpoint._core import telemetry
from waitpoint._core.loading import load
from waitpoint._kit import Kit
from waitpoint._layout import ROUTES
from waitpoint.errors import NotAllowed, NotFound, TooLarge, Unavailable, WaitpointError
from waitpoint_functions.entry import Context, Event, entry
from waitpoint_functions.web import Request, Response, error_response

_MAX_REPLY_BYTES = 5_800_000  # Lambda returns 6 MB at most


def handle(kit: Kit, event: Event, context: Context) -> dict[str, Any]:
    request = Request(event)
    try:
        response = _respond(kit, request)
    except WaitpointError as error:
        response = error_response(error)
    except Exception as error:
        # The route's pattern is logged, not its path, which may be a link.
        telemetry.fault("request failed", error, route=event["routeKey"])
        response = error_response(Unavailable("Something went wrong on our side. Try again."))
    if len(response.body) > _MAX_REPLY_BYTES:
        response = error_response(TooLarge("The reply is too large for HTTP. Use the SDK for it."))
    if request.method == "HEAD":
        response.body = ""
    return response.to_event()


def _respond(kit: Kit, request: Request) -> Response:
    route = ROUTES.get(request.event["routeKey"])
    if route is None:
        raise NotFound("There is nothing at this address.")
    if route.grant and not request.caller:
        raise NotAllowed("This route needs a request that is signed with AWS credentials.")
    response: Response = load(route.handler)(kit, request)
    return response


handler = entry(handle)

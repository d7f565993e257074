"""A token's callback URL: the whole JSON body becomes its output."""

from waitpoint._core.values import dumps
from waitpoint._kit import Kit
from waitpoint._tokens import plain, views
from waitpoint.errors import NotAllowed, WaitpointError
from waitpoint_functions.web import Request, Response, cors_headers, error_response, json_response


def complete(kit: Kit, request: Request) -> Response:
    cors = cors_headers(kit, request)
    try:
        if "origin" in request.headers and "access-control-allow-origin" not in cors:
            # A browser sends a simple POST without asking first, so CORS alone would not stop it.
            raise NotAllowed("This origin is not among the kit's allowed_origins.", "origin")
        item = plain.open_callback(kit, request.params["id"], request.params["secret"])
        value = request.json()
        won, item = plain.complete(kit, item, dumps(value, "The output"), {"via": "callback"})
        token = views.token(kit, item)
        shown = {"id": token.id, "status": token.status, "ended_at": token.ended_at}
        # The winner knows its output. The loser is told what came first, and by which door.
        if not won:
            shown |= {"output": token.output, "via": token.via}
        response = json_response({"won": won, "token": shown}, 200 if won else 409)
    except WaitpointError as error:
        response = error_response(error)
    response.headers |= cors
    return response


def preflight(kit: Kit, request: Request) -> Response:
    return Response(status=204, headers=cors_headers(kit, request))

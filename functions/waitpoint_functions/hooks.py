"""The routes that providers post to."""

from waitpoint._kit import Kit
from waitpoint._webhooks import intake
from waitpoint._webhooks import request as webhook
from waitpoint_functions.web import Request, Response, json_response


def receive(kit: Kit, request: Request) -> Response:
    params = request.params
    own = (params["waiter"], params["secret"]) if "waiter" in params else None
    sent = webhook.Request(
        request.body, request.headers, query=request.query, method=request.method
    )
    reply = intake.receive(kit, params["endpoint"], sent, own)
    if reply.body is None or isinstance(reply.body, str):
        return Response(reply.body or "", reply.status, {"content-type": "text/plain"})
    return json_response(reply.body, reply.status)

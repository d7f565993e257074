"""The page that shows a sandbox's mail and skips its time ahead."""

import re
from collections.abc import Callable
from email.message import EmailMessage
from typing import Any

from flask import Flask, Response, abort, redirect, render_template, request

from waitpoint.errors import WaitpointError
from waitpoint_local import Sandbox

SHOWN = 200

_OWN = "default-src 'self'; img-src data:; frame-ancestors 'none'"
# An email runs no script, and its links open in a tab of their own.
_EMAIL = (
    "sandbox allow-popups allow-popups-to-escape-sandbox; default-src 'none'; "
    "style-src 'unsafe-inline'; img-src https: data:; frame-ancestors 'self'"
)


def part(message: EmailMessage, kind: str) -> str:
    body = message.get_body((kind,))
    return str(body.get_content()) if body else ""


def link_in(box: Sandbox, message: EmailMessage) -> str | None:
    """The kit's link, from the HTML, where an address quoted in the details is not a link."""
    found = re.search(f'href="({re.escape(box.settings.url)}/[^"]+)"', part(message, "html"))
    return found[1] if found else None


def create_app(box: Sandbox, name: str, changed: Callable[[], list[str]]) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 10_000

    def message_at(number: int) -> EmailMessage:
        return box.mail[number - 1] if 1 <= number <= len(box.mail) else abort(404)

    @app.get("/status")
    def status() -> dict[str, Any]:
        version = f"{len(box.mail)} {len(box.errors)} {len(changed())}"
        return {"version": version, "now": f"{box.now:%a %d %b %Y, %H:%M} UTC"}

    @app.get("/")
    @app.get("/mail/<int:number>")
    def mailbox(number: int | None = None, problem: str | None = None) -> str:
        number = len(box.mail) if number is None else number
        message = message_at(number) if number else None
        return render_template(
            "mailbox.html",
            name=name,
            status=status(),
            mail=list(enumerate(box.mail, 1))[: -SHOWN - 1 : -1],
            number=number,
            message=message,
            link=message and link_in(box, message),
            text=message and ("text" in request.args or not part(message, "html")),
            plain=message and part(message, "plain"),
            changed=changed(),
            errors=box.errors,
            problem=problem,
        )

    @app.get("/mail/<int:number>/html")
    def html(number: int) -> Response:
        body = part(message_at(number), "html") + '<base target="_blank">'
        headers = {"content-security-policy": _EMAIL, "x-frame-options": "SAMEORIGIN"}
        return Response(body, headers=headers)

    @app.post("/skip")
    def skip() -> Any:
        try:
            box.advance(request.form.get("by", ""))
        except WaitpointError as error:
            return mailbox(problem=str(error)), 400
        return redirect("/", 303)

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.setdefault("content-security-policy", _OWN)
        return response

    return app

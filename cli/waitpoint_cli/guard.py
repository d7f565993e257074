"""Keeps pages on loopback to the person who started them."""

import secrets
from collections.abc import Iterable
from typing import Any

from werkzeug.utils import redirect
from werkzeug.wrappers import Request, Response

_HEADERS = {
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


class Guard:
    """A WSGI app around another. Opening `url`, which holds a key, lets that browser in."""

    def __init__(self, app: Any, port: int, key: str | None = None) -> None:
        self._app = app
        self._key = key or secrets.token_urlsafe(16)
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
        # A cookie is shared by all ports of a host.
        self._cookie = f"waitpoint-{port}"
        self.url = f"http://127.0.0.1:{port}/?key={self._key}"

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        def start(status: str, headers: list[tuple[str, str]], *rest: Any) -> Any:
            given = {name.lower() for name, _ in headers}
            added = [header for header in _HEADERS.items() if header[0] not in given]
            return start_response(status, [*headers, *added], *rest)

        app = self._intercept(Request(environ)) or self._app
        return app(environ, start)

    def _intercept(self, request: Request) -> Response | None:
        # Another name for this address means that a site has pointed its DNS here.
        if request.headers.get("host") not in self._hosts:
            return Response("Open this page at 127.0.0.1 or localhost.", 403)
        if request.method == "GET" and self._is_key(request.args.get("key")):
            response = redirect("/" + request.path.lstrip("/\\"), 303)
            response.set_cookie(self._cookie, self._key, httponly=True, samesite="Lax")
            return response
        if not self._is_key(request.cookies.get(self._cookie)):
            return Response("Open the address that waitpoint printed, with its key.", 403)
        if request.method not in ("GET", "HEAD") and not _from_own_page(request):
            return Response("Another site cannot use this page.", 403)
        return None

    def _is_key(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), self._key.encode())


def _from_own_page(request: Request) -> bool:
    """SameSite is not enough: a page on another port of this machine is the same site."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    return request.headers.get("origin") in (None, f"http://{request.host}")

"""Serves the mailbox and the console, on a port apart from the API's, which may be tunnelled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from werkzeug.middleware.dispatcher import DispatcherMiddleware

from waitpoint._core.loading import load
from waitpoint_cli.dev import mailbox
from waitpoint_cli.guard import Guard
from waitpoint_local import Sandbox
from waitpoint_local.server import Server

PORT = 8025


@contextmanager
def serve(
    box: Sandbox,
    name: str,
    *,
    port: int | None = None,
    key: str | None = None,
    changed: Callable[[], list[str]] = list,
) -> Iterator[str]:
    """Gives the address to open."""
    mounts = {}
    if find_spec("waitpoint_cli.console"):
        mounts["/console"] = load("waitpoint_cli.console:create_app")(box.kit)
    pages = DispatcherMiddleware(mailbox.create_app(box, name, changed, bool(mounts)), mounts)
    server = Server(port, prefer=PORT)
    try:
        guard = Guard(pages, server.port, key)
        server.serve(guard)
        yield guard.url
    finally:
        server.close()

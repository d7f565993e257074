"""Serves the mailbox and the console, on a port apart from the API's, which may be tunnelled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from werkzeug.middleware.dispatcher import DispatcherMiddleware

from waitpoint_cli import console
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
    pages = DispatcherMiddleware(
        mailbox.create_app(box, name, changed), {"/console": console.create_app(box.kit)}
    )
    server = Server(port, prefer=PORT)
    try:
        guard = Guard(pages, server.port, key)
        server.serve(guard)
        yield guard.url
    finally:
        server.close()

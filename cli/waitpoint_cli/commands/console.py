"""Open the operator's console, on this machine only."""

import signal
import sys
import threading
from contextlib import closing, suppress

import click

from waitpoint._kit import Kit
from waitpoint_cli.connect import with_kit
from waitpoint_cli.console import create_app
from waitpoint_cli.guard import Guard
from waitpoint_cli.output import say
from waitpoint_local.server import Server

PORT = 8026


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help=f"[default: {PORT} if free]")
@click.option("--open", "launch", is_flag=True, help="Open it in your browser.")
@with_kit
def command(kit: Kit, port: int | None, launch: bool) -> None:
    """Serve pages for runs, approvals, conversations and deliveries, with your AWS credentials.

    Only a browser that has opened the address which is printed can use them.
    """
    identity = kit.identity  # fails here, and not on a page, if the credentials are no good
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with closing(Server(port, prefer=PORT)) as server, suppress(KeyboardInterrupt):
        guard = Guard(create_app(kit), server.port)
        server.serve(guard)
        say(f"The console of {kit.settings.name}, as {identity}. Ctrl-C stops it.", style="bold")
        say(f"  {guard.url}")
        if launch:
            click.launch(guard.url)
        threading.Event().wait()

"""Run an app on this machine, with a mailbox and a clock that skips."""

import dataclasses
import json
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from waitpoint._core import ids
from waitpoint.errors import NotFound
from waitpoint_cli.connect import SETTINGS, STATE
from waitpoint_cli.dev import mailbox, pages
from waitpoint_cli.dev.project import Project
from waitpoint_cli.output import cell, say
from waitpoint_local import Sandbox

_PORT = click.IntRange(0, 65535)


@click.command()
@click.argument("app", required=False)
@click.option(
    "--source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that APP is imported from [default: src, then this one].",
)
@click.option("--no-app", is_flag=True, help="Serve tokens and approvals only.")
@click.option(
    "--state",
    type=click.Path(path_type=Path),
    default=STATE,
    show_default=True,
    help="Where runs, mail and the clock are kept. Delete it to start afresh.",
)
@click.option("--port", type=_PORT, help=f"The mailbox's port [default: {pages.PORT} if free].")
@click.option("--api-port", type=_PORT, help="The HTTP API's port [default: as last time].")
@click.option("--public-url", default="", help="The address in links, such as a tunnel's.")
@click.option("--allowed-origin", multiple=True, help="A web origin that may call the API.")
@click.option("--sender", default="approvals@example.com", show_default=True)
def command(
    app: str | None,
    source: Path | None,
    no_app: bool,
    state: Path,
    port: int | None,
    api_port: int | None,
    public_url: str,
    allowed_origin: tuple[str, ...],
    sender: str,
) -> None:
    """Run APP on this machine. Waiting runs outlast a restart, and mail reaches nobody.

    APP is a file, a folder or module:attribute. The default is `app` in src/app.py or app.py.
    """
    if no_app and (app or source):
        raise click.UsageError("Give an app or --no-app, not both.")
    project = None if no_app else Project(app, source)
    changed = project.changed if project else list
    loaded = project.app if project else None
    name = loaded.name if loaded else "waitpoint"
    options: dict[str, Any] = {
        "allowed_origins": allowed_origin,
        "port": api_port,
        "sender": sender,
        "url": public_url,
    }
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with (
        suppress(KeyboardInterrupt),
        Sandbox(loaded, state=state, live=True, record=False, **options) as box,
    ):
        # Derived from a secret of the state, so that an open tab still works after a restart.
        key = ids.digest("pages", str(box.settings.endpoint).rpartition("/")[2])[:24]
        with pages.serve(box, name, port=port, key=key, changed=changed) as url:
            settings = state.expanduser() / SETTINGS
            settings.touch(mode=0o600)
            settings.write_text(json.dumps(dataclasses.asdict(box.settings)), "utf-8")
            _greet(box, name, url)
            _watch(box, changed)


def _greet(box: Sandbox, name: str, url: str) -> None:
    say(f"{name} is running. Ctrl-C stops it; waiting runs are kept.", style="bold")
    say(f"  Mailbox    {url}")
    say(f"  HTTP API   {box.url}")
    if box.clock.offset:
        say(f"  Clock      {box.now:%d %b %Y, %H:%M} UTC, after the skips so far")
    if waiting := sum(execution.status == "RUNNING" for execution in box.executions):
        say(f"  Open runs  {waiting}, which go on with the code as it is now")


def _watch(box: Sandbox, changed: Callable[[], list[str]]) -> None:
    sent = len(box.mail)
    known: list[str] = []
    ended = {execution.arn for execution in box.executions if execution.status != "RUNNING"}
    while True:
        time.sleep(0.25)
        for message in box.mail[sent:]:
            sent += 1
            say(f"Mail to {message['To']}: {message['Subject']}")
            if link := mailbox.link_in(box, message):
                say(f"  {link}")
        for execution in box.executions:
            if execution.status != "RUNNING" and execution.arn not in ended:
                ended.add(execution.arn)
                _tell_ending(box, json.loads(execution.input)["run"])
        if (files := changed()) != known:
            known = files
            say(f"{', '.join(files)} changed. Restart to run the new code.", style="yellow")


def _tell_ending(box: Sandbox, run_id: str) -> None:
    # A long skip may end a run and delete it; a run may also pass to a new execution.
    with suppress(NotFound):
        run = box.client.runs.get(run_id)
        if run.ended_at:
            outcome = cell(run.error or run.result).plain[:200]
            say(f"Run {run.id} ({run.workflow}) {run.status}" + (outcome and f": {outcome}"))

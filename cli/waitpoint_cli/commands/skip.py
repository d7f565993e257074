"""Move the dev server's clock ahead, firing its timers."""

import click

from waitpoint._core.clock import spell
from waitpoint._kit import Kit
from waitpoint.errors import InvalidInput
from waitpoint_cli.connect import with_kit
from waitpoint_cli.output import say
from waitpoint_local.remote import RemoteClock


@click.command()
@click.argument("duration", nargs=-1, required=True)
@with_kit
def command(kit: Kit, duration: tuple[str, ...]) -> None:
    """Skip DURATION ahead on the dev server, such as 24h or 2 days."""
    if not isinstance(kit.clock, RemoteClock):
        raise InvalidInput("Only the dev server's time can be skipped. Name it with --state.")
    say(f"It is now {spell(kit.clock.advance(' '.join(duration)))}.")

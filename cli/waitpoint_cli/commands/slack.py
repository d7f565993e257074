"""Print the manifest of the Slack app."""

import click

from waitpoint._core import ids
from waitpoint._kit import Kit
from waitpoint._webhooks import endpoints
from waitpoint.channels._slack.manifest import build
from waitpoint.errors import InvalidInput, NotFound
from waitpoint_cli.connect import with_kit
from waitpoint_cli.output import print_json, say


@click.group()
def command() -> None:
    """Set up Slack."""


@command.command()
@click.argument("channel", required=False)
@click.option("--name", help="What the app is called in Slack [default: your app's name].")
@with_kit
def manifest(kit: Kit, channel: str | None, name: str | None) -> None:
    """Print the app manifest, with this kit's URL. Name the CHANNEL if there are several."""
    declared = kit.manifest("channels").values()
    found = {each["id"]: each for each in declared if each.get("prefix") == "slack"}
    if not found:
        raise NotFound('The app has no Slack channel. Add app.channel(Slack("slack")), and deploy.')
    if channel is None and len(found) > 1:
        raise InvalidInput(f"The app has several Slack channels. Name one: {', '.join(found)}.")
    chosen = found.get(channel.strip().lower() if channel else next(iter(found)))
    if chosen is None:
        raise NotFound(f"There is no Slack channel {channel!r}. There are: {', '.join(found)}.")
    url = endpoints.url(kit, chosen["id"])
    shown = chosen["app"][:35] if name is None else ids.text(name, "The name", 35)
    print_json(build(shown, url, chosen["agent"]))
    if not url.startswith("https://"):
        say(f"Slack cannot reach {url}. Use a deployed stack, or a tunnel.", err=True)

"""Channels: approve and converse where the work happens."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from waitpoint.channels._card import Card as Card
    from waitpoint.channels._channel import Channel as Channel
    from waitpoint.channels._channel import Click as Click
    from waitpoint.channels._channel import Message as Message
    from waitpoint.channels._channel import Person as Person
    from waitpoint.channels._channel import Reply as Reply
    from waitpoint.channels._channel import Step as Step
    from waitpoint.channels._channel import Stop as Stop
    from waitpoint.channels._errors import ChannelRefused as ChannelRefused
    from waitpoint.channels._errors import RateLimited as RateLimited
    from waitpoint.channels._linear.channel import Linear as Linear
    from waitpoint.channels._slack.blocks import Button as Button
    from waitpoint.channels._slack.channel import Slack as Slack

# Loaded on first use, since every `App` imports this package.
_HOMES = {
    **dict.fromkeys(("Channel", "Click", "Message", "Person", "Reply", "Step", "Stop"), "_channel"),
    **dict.fromkeys(("ChannelRefused", "RateLimited"), "_errors"),
    "Button": "_slack.blocks",
    "Card": "_card",
    "Linear": "_linear.channel",
    "Slack": "_slack.channel",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted(_HOMES)

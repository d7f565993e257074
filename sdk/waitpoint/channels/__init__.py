"""Channels: approve and converse where the work happens."""

from typing import TYPE_CHECKING

from waitpoint._core.loading import exports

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
if not TYPE_CHECKING:
    __getattr__, __dir__ = exports(
        __name__,
        {
            "_card": "Card",
            "_channel": "Channel Click Message Person Reply Step Stop",
            "_errors": "ChannelRefused RateLimited",
            "_linear.channel": "Linear",
            "_slack.blocks": "Button",
            "_slack.channel": "Slack",
        },
    )

"""The channels of an app."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from waitpoint.agents._app import Agents
from waitpoint.errors import InvalidInput

if TYPE_CHECKING:
    from waitpoint.channels._channel import Channel

C = TypeVar("C", bound="Channel")


class Channels(Agents):
    @cached_property
    def channels(self) -> dict[str, "Channel"]:
        return {}

    def channel(self, channel: C) -> C:
        """Declare a channel. It gets a webhook endpoint with the same id."""
        from waitpoint.channels._channel import Channel

        if not isinstance(channel, Channel):
            raise InvalidInput(
                f'app.channel takes a channel, such as Slack("slack"); got {channel!r:.100}.'
            )
        self.webhook(channel.id, channel.source).subscribe(
            "channel",
            "waitpoint.channels._inbound:receive",
            config={"channel": channel.id, **channel._inline_settings()},
            in_courier=True,
            inline=channel._inline,
        )
        self.channels[channel.id] = channel
        channel._declared = True
        return channel

    def manifest(self) -> dict[str, Any]:
        sections = super().manifest()
        by_id = {
            id: {"id": id, "prefix": each.prefix, "agent": each.agent, "app": self.name}
            | {"secrets": each._secrets()}
            for id, each in self.channels.items()
        }
        # The keys are what an address may start with. A shared prefix goes to the first declared.
        by_prefix = {each["prefix"]: each for each in reversed(by_id.values())}
        sections["channels"] = by_prefix | by_id | ({"thread": {}} if by_id else {})
        sections["extras"] += [extra for each in self.channels.values() for extra in each._extras]
        return sections

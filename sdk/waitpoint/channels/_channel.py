"""The interface of a channel: what a surface says to Waitpoint, and what it is asked to show."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from waitpoint.channels import _text
from waitpoint.errors import InvalidInput, NotConfigured

if TYPE_CHECKING:
    from waitpoint._webhooks.delivery import Delivery
    from waitpoint._webhooks.source import Source
    from waitpoint.agents._messages import Attachment
    from waitpoint.channels._card import Card

State = Literal["working", "waiting", "idle", "stopped"]

_RESERVED = ("email", "group", "link", "mailto", "role", "thread", "user")


@dataclass(frozen=True)
class Message:
    """Someone said something. Messages with the same `id` in one thread give one turn."""

    thread: str
    id: str
    by: str | None  # a user's id on this surface
    text: str
    addressed: bool = True  # if not, it counts only in a thread that the agent is in already
    private: bool = False  # nobody else can see this thread
    # Read only if the message is taken. Text stands for a file that could not be fetched.
    files: Iterable["Attachment | str"] = field(default=(), repr=False)
    at: datetime | None = None


@dataclass(frozen=True)
class Click:
    """Someone answered a card. With no `decision` they only opened it."""

    approval: str
    version: int  # of the card that they saw
    by: str
    decision: str | None
    place: str  # where to tell them, if the answer is not taken
    choice: int | None = None  # the option's position, from 0
    note: str | None = None
    edits: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Stop:
    """Someone pressed stop. A turn that began after `at` is left alone."""

    thread: str
    by: str
    at: datetime | None = None


@dataclass(frozen=True)
class Person:
    """Give an `email` only if the surface has verified it: it answers for that address."""

    id: str
    email: str | None = None


@dataclass(frozen=True)
class Reply:
    """One message from the agent. `text` is all of it so far, and has been through `escape`."""

    id: str
    text: str
    kind: Literal["text", "answer", "stopped", "error"] = "answer"  # "text" has more to follow
    done: bool = True
    added: str | None = None  # what is new since the last send, if that is known for certain
    to: str | None = None  # who last spoke in the thread
    again: bool = False  # the last try may have worked, though it was not confirmed


@dataclass(frozen=True)
class Step:
    """A tool call, for a surface that shows progress."""

    id: str
    tool: str
    arguments: dict[str, Any]
    state: str  # running, done, failed or refused


class Channel(ABC):
    """A surface on which people talk to an agent and answer approvals.

    Methods run in the courier, at least once. One that raises is tried again for some hours,
    unless it raises `ChannelRefused`. A `ref` is any JSON, and is handed back as it was given.
    """

    #: Whether `send` is also called with unfinished text.
    streams = False
    #: Longer replies are sent as several.
    max_text = 10_000
    #: Whether `post` takes a user's id as its place.
    direct = True

    _declared = False
    _extras: tuple[str, ...] = ()
    _inline: str | None = None

    def __init__(self, id: str, source: "Source") -> None:
        """`source` says how the surface signs its events. The secret has the channel's id."""
        if not isinstance(id, str) or not re.fullmatch(r"[a-z][a-z0-9_.-]{0,39}", id):
            raise InvalidInput(
                f"A channel's id starts its addresses, so {id!r:.100} must be up to 40 lower-case "
                "letters, digits, dots, dashes or underscores, starting with a letter."
            )
        if id in _RESERVED:
            raise InvalidInput(f"{id!r} means something else in an address. Choose another id.")
        self.id = self.prefix = id
        self.source = source
        self.agent: str | None = None

    @abstractmethod
    def read(self, delivery: "Delivery") -> Message | Click | Stop | None:
        """What a verified event means. None ignores it."""

    @abstractmethod
    def post(self, place: str, card: "Card") -> Any:
        """Show a card with its controls, in a thread or at an address. Gives a ref."""

    @abstractmethod
    def collapse(self, ref: Any, card: "Card") -> None:
        """Replace the controls with how the approval ended."""

    def take_down(self, ref: Any, card: "Card") -> None:
        """As `collapse`, after a stop or any other cancel."""
        self.collapse(ref, card)

    def send(self, thread: str, reply: Reply, ref: Any) -> Any:
        """Post a reply, or edit the one at `ref`. Gives its ref. Only agents need this."""
        raise NotConfigured(f"{type(self).__name__} has no send method, so it cannot reply.")

    def identify(self, user: str) -> Person:
        """Who this is. Raise `NotAllowed` to turn them away."""
        return Person(user)

    def includes(self, name: str, person: Person) -> bool:
        """Whether `<id>:<name>` stands for several people, of whom this is one."""
        return False

    def escape(self, text: str) -> str:
        """A model's Markdown, made unable to mention anyone or to disguise a link."""
        return _text.defuse(text)

    def find(self, place: str, card: "Card") -> Any:
        """The card's ref, if a `post` that was not confirmed did work."""
        return None

    def update(self, ref: Any, card: "Card") -> None:  # noqa: B027
        """Show a vote, an edit or a reassignment on a card that is still open."""

    def remind(self, ref: Any, card: "Card") -> None:  # noqa: B027
        """Draw attention to an open card again."""

    def tell(self, place: str, user: str, text: str, card: "Card | None") -> None:  # noqa: B027
        """Say why something was not taken, in private if the surface can. `text` is plain."""

    def progress(self, thread: str, step: Step) -> None:  # noqa: B027
        """Show that a tool call began or ended."""

    def status(self, thread: str, state: State) -> None:  # noqa: B027
        """Show what the agent is doing. "stopped" answers a stop that found nothing to stop."""

    def serve(self, agent: str) -> None:
        """Called by `app.agent(..., channels=[...])`."""
        if not self._declared:
            raise InvalidInput(f"Declare the channel {self.id!r} first, with app.channel(...).")
        if self.agent not in (None, agent):
            raise InvalidInput(
                f"The channel {self.id!r} already speaks for the agent {self.agent!r}. "
                f"Give {agent!r} a channel of its own."
            )
        if type(self).send is Channel.send:
            raise InvalidInput(f"{type(self).__name__} needs a send method to serve an agent.")
        self.agent = agent

    def _secrets(self) -> list[str]:
        """The secrets that it cannot do without, beside its endpoint's."""
        return []

    def _inline_settings(self) -> dict[str, Any]:
        """What `_inline` needs, since the API function has none of the app's code."""
        return {}

"""What Waitpoint needs from an agent framework."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from waitpoint.agents._messages import Message
from waitpoint.agents._turn import Turn, this_turn


@dataclass(frozen=True)
class Reply:
    """Where a framework came to rest: finished, or paused on the calls that the turn holds."""

    state: Any
    text: str = ""
    output: Any = None


class Adapter(ABC):
    """Runs a framework until it finishes or pauses. `state` is JSON, and is all that is kept."""

    #: Whether a call can run with arguments other than the model's.
    edits = False
    #: The extra of the waitpoint distribution that a deploy must bundle.
    extra = ""

    def tools(self) -> Collection[str]:
        """The tools that are known before a run. A `Gate` for any other must be `dynamic`."""
        return ()

    def validate(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        """What the tool would make of edited arguments. None leaves it to their JSON schema.

        Raises pydantic's ValidationError, which the approver is shown.
        """
        return None

    @abstractmethod
    async def start(self, turn: Turn, state: Any, messages: list[Message]) -> Reply:
        """Add `messages` to the history in `state` (None at first) and answer the last of them."""

    @abstractmethod
    async def resume(self, turn: Turn, state: Any) -> Reply:
        """Make each paused call again. The turn now has an answer for every one."""

    async def delegate(self, text: str) -> Any:
        """Run this agent from inside another agent's tool, and return its output.

        If it pauses, so does the outer agent, and the tool is later run again from its first line.
        """
        turn = this_turn()

        async def run(state: Any) -> tuple[Any, Any]:
            if state is None:
                reply = await self.start(turn, None, [Message(role="user", text=text)])
            else:
                reply = await self.resume(turn, state)
            return reply.state, reply.text if reply.output is None else reply.output

        return await turn.nested(run)

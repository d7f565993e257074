"""The client's conversations."""

from __future__ import annotations

from typing import TYPE_CHECKING

from waitpoint._tokens.door import Door

if TYPE_CHECKING:
    from waitpoint.agents._client import Conversations


class AgentClient(Door):
    @property
    def conversations(self) -> Conversations:
        from waitpoint.agents._client import Conversations

        return Conversations(self._kit, self._via, self._identity)

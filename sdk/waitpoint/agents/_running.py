"""`run.agent`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from waitpoint._approvals.asking import Asking

if TYPE_CHECKING:
    from waitpoint.agents._messages import Attachment
    from waitpoint.agents._workflow import AgentResult


class RunningAgents(Asking):
    def agent(
        self, name: str, text: str, *, by: str | None = None, attachments: Iterable[Attachment] = ()
    ) -> AgentResult:
        """Have one of the app's agents answer a message. The run pauses on its gated calls."""
        from waitpoint.agents._workflow import run_agent

        return run_agent(self, name, text, by, attachments)

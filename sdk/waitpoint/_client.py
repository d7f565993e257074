"""`Client`: the kit from any Lambda handler or script."""

from waitpoint._approvals.api import Approvals, Audit
from waitpoint._kit import Kit, from_stack
from waitpoint._runs.api import Runs
from waitpoint._secrets import Secrets
from waitpoint._tokens.api import Tokens
from waitpoint._tokens.door import Door
from waitpoint._webhooks.api import WebhookClient
from waitpoint.agents._api import AgentClient


class Client(WebhookClient, AgentClient, Door):
    def __init__(
        self,
        stack: str | Kit | None = None,
        *,
        kit: str | None = None,
        region: str | None = None,
        via: str = "sdk",
    ) -> None:
        """With no arguments, the kit that granted this Lambda, or the open sandbox.

        Elsewhere give the `stack`'s name, and the construct's id as `kit` if it has several.
        `via` is how the record names this door.
        """
        super().__init__(from_stack(stack, kit, region) if isinstance(stack, str) else stack, via)

    @property
    def runs(self) -> Runs:
        return Runs(self._found, self._via)

    @property
    def tokens(self) -> Tokens:
        return Tokens(self._found, self._via)

    @property
    def approvals(self) -> Approvals:
        return Approvals(self._found, self._via)

    @property
    def audit(self) -> Audit:
        return Audit(self._found, self._via)

    @property
    def secrets(self) -> Secrets:
        return Secrets(self._found, self._via)

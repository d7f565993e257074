"""The agents of an app."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from waitpoint._approvals.app import People
from waitpoint._core import ids
from waitpoint._webhooks.app import Endpoints
from waitpoint.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from waitpoint._webhooks.endpoints import Endpoint
    from waitpoint.agents._adapter import Adapter
    from waitpoint.agents._driver import Declared
    from waitpoint.agents._gates import Approvers, ByArguments, Gate, Timeout


class Surface(Protocol):
    """A channel, as far as an agent knows it."""

    def serve(self, agent: str, /) -> None: ...


class Agents(People, Endpoints):
    @cached_property
    def agents(self) -> dict[str, Declared]:
        return {}

    def agent(
        self,
        name: str,
        adapter: Adapter,
        *,
        approvers: ByArguments[Approvers] | None = None,
        timeout: ByArguments[Timeout] = "7d",
        gates: Mapping[str, Gate] | None = None,
        channels: Iterable[Surface] = (),
    ) -> None:
        """Declare an agent. `approvers` and `timeout` serve each tool whose `Gate` names none."""
        from waitpoint.agents import _conversations, _driver, _workflow

        if ids.name(name, "An agent's name") in self.agents:
            raise InvalidInput(f"The app has two agents named {name!r}. Rename one.")
        surfaces: list[Any] = ids.several(channels)
        if not all(hasattr(channel, "serve") for channel in surfaces):
            raise InvalidInput(f"channels of agent {name!r} must be what app.channel(...) gave.")
        self.agents[name] = _driver.declare(name, adapter, approvers, timeout, gates or {})
        self._add_workflow(_conversations.WORKFLOW + name, _workflow.take_turn)
        for channel in surfaces:
            channel.serve(name)

    def route(
        self,
        endpoint: Endpoint | str,
        *,
        to: str,
        key: str,
        filter: str | None = None,
        show: str = "event",
        reply: bool = True,
        create: bool = True,
    ) -> None:
        """Send an endpoint's deliveries into the conversation with that key or alias.

        `key`, `filter` and `show` (what the model sees) are CEL. Without `reply`, the model sees
        the event at its next turn. Without `create`, an event for no conversation is skipped.
        """
        from waitpoint._webhooks import filters

        self._agent(to)
        filters.check(key, f"The key of the route to {to!r}")
        filters.check(show, f"`show` of the route to {to!r}")
        config = {"agent": to, "key": key, "show": show, "reply": reply, "create": create}
        name = f"agent:{to}:{ids.digest(key, filter)[:8]}"
        self._endpoint(endpoint).subscribe(
            name, "waitpoint.agents._routes:deliver", config=config, filter=filter
        )

    def manifest(self) -> dict[str, Any]:
        manifest = super().manifest()
        extras = {each.adapter.extra for each in self.agents.values()} - {""}
        return manifest | {"extras": sorted({*manifest["extras"], *extras})}

    def _agent(self, name: str) -> Declared:
        if name not in self.agents:
            known = ", ".join(self.agents) or "none so far"
            raise NotFound(f"There is no agent named {name!r:.100}. The app has: {known}.")
        return self.agents[name]

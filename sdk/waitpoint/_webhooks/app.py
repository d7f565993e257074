"""The webhook endpoints of an app, and the workflows that they start."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, overload

from waitpoint._core import ids
from waitpoint._runs.workflows import F, Workflow, Workflows
from waitpoint._webhooks import endpoints
from waitpoint._webhooks.delivery import Delivery
from waitpoint._webhooks.endpoints import Endpoint
from waitpoint._webhooks.source import Source
from waitpoint.errors import InvalidInput

_START_RUN = "waitpoint._webhooks.subscribers:start_run"


class _Subscribed(Workflow):
    """Its input is a `Delivery` even if it is not annotated as one."""

    @cached_property
    def takes(self) -> Any:
        declared = Workflow(self.name, self.fn).takes
        return Delivery if declared is Any else declared


class Endpoints(Workflows):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.endpoints: dict[str, Endpoint] = {}

    def webhook(self, id: str, source: Source) -> Endpoint:
        """Host a URL for one provider. It refuses everything until the secret `id` is set."""
        endpoint = endpoints.declare(id, source)
        if endpoint.id in self.endpoints:
            raise InvalidInput(f"The app has two endpoints with the id {id!r}. Rename one.")
        self.endpoints[endpoint.id] = endpoint
        return endpoint

    @overload
    def workflow(self, fn: F, /) -> F: ...
    @overload
    def workflow(
        self, /, *, on: Endpoint | str | list[Endpoint] | None = None, filter: str | None = None
    ) -> Callable[[F], F]: ...
    def workflow(
        self,
        fn: F | None = None,
        /,
        *,
        on: Endpoint | str | list[Endpoint] | None = None,
        filter: str | None = None,
    ) -> F | Callable[[F], F]:
        """Declare a workflow: a function of its `Run` and one input, known by its own name.

        With `on`, each delivery to that endpoint which passes the CEL `filter` starts a run.
        """
        sources = [self._endpoint(each) for each in ids.several(on)]
        if filter is not None and not sources:
            raise InvalidInput("A workflow's filter= needs on=, the endpoint that it filters.")

        def declare(fn: F) -> F:
            Workflows.workflow(self, fn)
            name = fn.__name__
            for endpoint in sources:
                endpoint.subscribe(name, _START_RUN, config={"workflow": name}, filter=filter)
                self.workflows[name] = _Subscribed(name, fn)
            return fn

        return declare if fn is None else declare(fn)

    def manifest(self) -> dict[str, Any]:
        sections = super().manifest()
        sections[endpoints.SECTION] = {id: e.to_manifest() for id, e in self.endpoints.items()}
        if self.endpoints:  # Any waiter may bring a filter.
            sections["extras"].append("webhooks")
        return sections

    def _endpoint(self, given: object) -> Endpoint:
        """This app's endpoint, given itself or its id."""
        id = given.id if isinstance(given, Endpoint) else given
        if not isinstance(id, str) or id not in self.endpoints:
            raise InvalidInput(
                f"{id!r:.100} is no endpoint of the app {self.name!r}. Declare it first, with "
                "app.webhook(id, source)."
            )
        return self.endpoints[id]

"""Stop, ask a person, and carry on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from waitpoint import sources as sources
    from waitpoint._app import App as App
    from waitpoint._approvals.agenda import Tier as Tier
    from waitpoint._approvals.options import Option as Option
    from waitpoint._approvals.record import AuditEntry as AuditEntry
    from waitpoint._approvals.views import Approval as Approval
    from waitpoint._approvals.views import Decision as Decision
    from waitpoint._client import Client as Client
    from waitpoint._run import Run as Run
    from waitpoint._runs.api import RunInfo as RunInfo
    from waitpoint._runs.options import idempotency_key as idempotency_key
    from waitpoint._runs.options import step as step
    from waitpoint._secrets import secret as secret
    from waitpoint._tokens.views import Result as Result
    from waitpoint._tokens.views import Token as Token
    from waitpoint._webhooks.delivery import Delivery as Delivery

from waitpoint.errors import Conflict as Conflict
from waitpoint.errors import DoNotRetry as DoNotRetry
from waitpoint.errors import InvalidInput as InvalidInput
from waitpoint.errors import NotAllowed as NotAllowed
from waitpoint.errors import NotConfigured as NotConfigured
from waitpoint.errors import NotFound as NotFound
from waitpoint.errors import ReplayError as ReplayError
from waitpoint.errors import StaleVersion as StaleVersion
from waitpoint.errors import StepFailed as StepFailed
from waitpoint.errors import TooLarge as TooLarge
from waitpoint.errors import Unavailable as Unavailable
from waitpoint.errors import WaitpointError as WaitpointError

# Loaded on first use, so that each Lambda function imports only the parts that it runs.
_HOMES = {
    "App": "_app",
    "Approval": "_approvals.views",
    "AuditEntry": "_approvals.record",
    "Client": "_client",
    "Decision": "_approvals.views",
    "Delivery": "_webhooks.delivery",
    "Option": "_approvals.options",
    "Result": "_tokens.views",
    "Run": "_run",
    "RunInfo": "_runs.api",
    "Tier": "_approvals.agenda",
    "Token": "_tokens.views",
    "idempotency_key": "_runs.options",
    "secret": "_secrets",
    "step": "_runs.options",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "sources":
            return import_module("waitpoint.sources")
        if name not in _HOMES:
            raise AttributeError(f"module 'waitpoint' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"waitpoint.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES, "sources"})

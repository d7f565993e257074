"""Stop, ask a person, and carry on."""

from typing import TYPE_CHECKING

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

from waitpoint._core.loading import exports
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
if not TYPE_CHECKING:
    __getattr__, __dir__ = exports(
        __name__,
        {
            "_app": "App",
            "_approvals.agenda": "Tier",
            "_approvals.options": "Option",
            "_approvals.record": "AuditEntry",
            "_approvals.views": "Approval Decision",
            "_client": "Client",
            "_run": "Run",
            "_runs.api": "RunInfo",
            "_runs.options": "idempotency_key step",
            "_secrets": "secret",
            "_tokens.views": "Result Token",
            "_webhooks.delivery": "Delivery",
        },
    )

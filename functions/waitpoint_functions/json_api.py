"""The IAM-authorised JSON API: the SDK's own calls, for other languages."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from itertools import islice
from typing import Any, TypeVar, get_type_hints

from pydantic import ValidationError

from waitpoint._approvals.agenda import Tier
from waitpoint._approvals.api import Approvals, Audit
from waitpoint._approvals.record import AuditEntry
from waitpoint._approvals.views import Answered, Approval
from waitpoint._core import values
from waitpoint._kit import Kit
from waitpoint._runs.api import RunInfo, Runs
from waitpoint._tokens.api import Tokens
from waitpoint._tokens.door import Door
from waitpoint._tokens.views import Completion, Token
from waitpoint.errors import InvalidInput
from waitpoint_functions import bodies
from waitpoint_functions.web import Request, Response, json_response

D = TypeVar("D", bound=Door)

PAGE = 25
LIST_FILTERS = ("status", "to", "run", "tag", "since", "until")
# Lambda returns 6 MB at most, and quoting a JSON body can double its size.
_PAGE_BYTES = 2 * 1024 * 1024


@dataclass(frozen=True)
class ApprovalPage:
    """For the next page, repeat the request with `until` set to `next_until`."""

    approvals: list[Approval]
    next_until: str | None


@dataclass(frozen=True)
class Call:
    kit: Kit
    request: Request

    @property
    def id(self) -> str:
        return self.request.params["id"]

    def door(self, kind: type[D]) -> D:
        return kind(self.kit, "api", self.request.caller)


def operation(fn: Callable[..., Any]) -> Callable[[Kit, Request], Response]:
    """A route from a function of a `Call` and maybe a `body`. Its annotations are the OpenAPI."""

    @wraps(fn)
    def handler(kit: Kit, request: Request) -> Response:
        arguments = []
        if model := get_type_hints(fn).get("body"):
            try:
                arguments.append(model.model_validate(request.json() if request.body else {}))
            except ValidationError as error:
                raise values.misfit(error, "The request body") from None
        result = fn(Call(kit, request), *arguments)
        return json_response(result, 200 if getattr(result, "won", True) else 409)

    return handler


@operation
def create_token(call: Call, body: bodies.NewToken) -> Token:
    """Create a token. Only this gives its callback URL."""
    return call.door(Tokens).create(**body.given())


@operation
def get_token(call: Call) -> Token:
    """Read a token."""
    return call.door(Tokens).get(call.id)


@operation
def complete_token(call: Call, body: bodies.Output) -> Completion:
    """Complete a token. If something else came first, the status is 409."""
    return call.door(Tokens).complete(call.id, body.output)


@operation
def cancel_token(call: Call) -> Token:
    """Cancel a token."""
    return call.door(Tokens).cancel(call.id)


@operation
def create_approval(call: Call, body: bodies.NewApproval) -> Approval:
    """Ask for an approval."""
    given = body.given()
    given["schema"] = given.pop("details_schema", None)
    given["escalate"] = [Tier(tier.to, tier.timeout) for tier in body.escalate or ()]
    return call.door(Approvals).create(**given)


@operation
def list_approvals(call: Call) -> ApprovalPage:
    """List approvals, newest first. `status` is pending unless it is given, and may be `all`."""
    filters: dict[str, Any] = dict(call.request.query)
    if unknown := filters.keys() - set(LIST_FILTERS):
        raise InvalidInput(f"There is no filter {min(unknown)!r}. Use: {', '.join(LIST_FILTERS)}.")
    if status := filters.get("status"):
        filters["status"] = None if status == "all" else status.split(",")
    page: list[Approval] = []
    size = 0
    for approval in islice(call.door(Approvals).list(**filters), PAGE + 1):
        size += len(values.dumps(approval, "The approval"))
        if page and (len(page) == PAGE or size > _PAGE_BYTES):
            return ApprovalPage(page, f"{approval.created_at:%Y-%m-%dT%H:%M:%S.%fZ}")
        page.append(approval)
    return ApprovalPage(page, None)


@operation
def get_approval(call: Call) -> Approval:
    """Read an approval."""
    return call.door(Approvals).get(call.id)


@operation
def get_record(call: Call) -> list[AuditEntry]:
    """Read the record of an approval. Details come with the first entry of each version."""
    entries, shown = [], set()
    for entry in call.door(Audit).list(call.id):
        entries.append(replace(entry, details=None if entry.version in shown else entry.details))
        shown.add(entry.version)
    return entries


@operation
def decide_approval(call: Call, body: bodies.Verdict) -> Answered:
    """Answer for a person. If the approval had ended, the status is 409."""
    return call.door(Approvals).decide(call.id, **body.given())


@operation
def cancel_approval(call: Call, body: bodies.Cancellation) -> Approval:
    """Withdraw an approval."""
    return call.door(Approvals).cancel(call.id, **body.given())


@operation
def start_run(call: Call, body: bodies.NewRun) -> RunInfo:
    """Start a run."""
    return call.door(Runs).start(body.workflow, body.input, idempotency_key=body.idempotency_key)


@operation
def get_run(call: Call) -> RunInfo:
    """Read a run."""
    return call.door(Runs).get(call.id)

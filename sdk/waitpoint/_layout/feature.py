"""What a feature declares. Handlers are named, not imported, so a function loads only its own."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Route:
    """One route of the HTTP API. A GET route also answers HEAD."""

    method: str
    path: str  # in API Gateway's syntax: /a/{id}/{secret}
    handler: str  # "module:function", taking (kit, request) and giving a Response
    grant: Literal["read", "ask", "answer"] | None = None  # IAM-authorised, under this grant

    @property
    def keys(self) -> list[str]:
        """API Gateway's route keys."""
        methods = ["GET", "HEAD"] if self.method == "GET" and not self.grant else [self.method]
        return [f"{method} {self.path}" for method in methods]


@dataclass(frozen=True)
class Feature:
    routes: tuple[Route, ...] = ()
    # By an item's kind: what the relay calls, as (kit, old or None, new), after each write to it.
    changes: dict[str, str] = field(default_factory=dict)
    # By an item's kind: what the relay calls, as (kit, old), after it expires or is deleted.
    removals: dict[str, str] = field(default_factory=dict)
    # By a job's name: what the courier calls, as (kit, job).
    jobs: dict[str, str] = field(default_factory=dict)

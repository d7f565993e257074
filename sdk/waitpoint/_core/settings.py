"""Where one kit's resources are. The construct and the sandbox each fill this in."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, Self

# The environment variable, and the prefix of the stack output, that hold settings as JSON.
VARIABLE = "WAITPOINT_CONFIG"
OUTPUT = "WaitpointConfig"


@dataclass(frozen=True)
class Settings:
    name: str  # unique in the account and Region
    region: str
    table: str
    bucket: str
    machine: str  # the state machine's ARN
    link_key: str  # the ARN of the secret that links are derived from
    url: str  # the HTTP API as the public reaches it, with any path prefix
    app: str | None = None  # "module:attribute"
    sender: str | None = None
    mail_configuration_set: str | None = None
    queue: str | None = None  # the URL of the courier's queue
    dead_letters: str | None = None  # the URL of the dead-letter queue
    bus: str = "default"
    archive_bucket: str | None = None
    schedule_group: str | None = None
    timer_function: str | None = None  # an ARN
    timer_role: str | None = None  # an ARN
    timer_dead_letters: str | None = None  # a queue's ARN
    allowed_origins: list[str] = field(default_factory=list)
    retention_days: int = 30
    brand: dict[str, str] = field(default_factory=dict)  # name, logo_url
    oidc: dict[str, str] = field(default_factory=dict)  # issuer, client_id
    endpoint: str | None = None  # the sandbox's stand-in for AWS

    @property
    def secrets_path(self) -> str:
        """The kit's secrets are SecureString parameters under this path."""
        return f"/waitpoint/{self.name}/"

    @classmethod
    def from_json(cls, text: str) -> Self:
        # A client may be older than the kit that it talks to.
        known = {each.name for each in fields(cls)}
        values: dict[str, Any] = json.loads(text)
        return cls(**{name: value for name, value in values.items() if name in known})

"""The request bodies of the JSON API. A field that is misspelt is refused, not ignored."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Addresses = Annotated[
    str | list[str], Field(description="An email, group:finance, slack:U123, user:42, role:lead.")
]
Timeout = Annotated[
    str | None, Field(description='"90s", "24 hours", "P2D" or an ISO time. null waits for ever.')
]
Texts = str | list[str] | None


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    def given(self) -> dict[str, Any]:
        """The fields that were sent, as arguments for the SDK."""
        return self.model_dump(exclude_unset=True, by_alias=True)


class NewToken(Body):
    timeout: Timeout = "7d"
    idempotency_key: str | None = None
    idempotency_key_ttl: str | None = None
    tags: Texts = None


class Output(Body):
    output: Any


class NewOption(Body):
    value: Any
    label: str | None = None
    image: str | None = None


class NewTier(Body):
    to: Addresses
    timeout: Timeout = "same"


class NewApproval(Body):
    title: str
    to: Addresses
    details: Any = None
    editable: Texts = None
    details_schema: dict[str, Any] | None = Field(None, description="What edits must fit.")
    options: list[str | NewOption] | None = None
    timeout: Timeout = "7d"
    quorum: int = 1
    requested_by: str | None = None
    allow_self_approval: bool = False
    remind: Texts = None
    escalate: list[NewTier] | None = None
    post_to: Texts = None
    notify: bool = True
    sign_in: bool = False
    tags: Texts = None
    idempotency_key: str | None = None


class Verdict(Body):
    decision: Literal["approve", "reject", "request_changes"]
    by: str = Field(description="The person who answers. The caller vouches for them.")
    roles: Texts = None
    note: str | None = None
    edits: dict[str, Any] | None = None
    choice: Any = None
    version: int | None = Field(None, description="Needed once someone has edited the details.")


class Cancellation(Body):
    by: str | None = None
    note: str | None = None


class NewRun(Body):
    workflow: str
    input: Any = None
    idempotency_key: str | None = None

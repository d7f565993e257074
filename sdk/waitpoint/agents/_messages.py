"""What is said in a conversation, in a form that belongs to no framework."""

import json
from base64 import b64encode
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_jsonable_python

Outcome = Literal[
    "approved", "rejected", "changes_requested", "timed_out", "cancelled", "superseded"
]


def to_json(value: Any) -> Any:
    return to_jsonable_python(value, bytes_mode="base64", serialize_unknown=True)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(to_json(value), ensure_ascii=False)


class Stored(BaseModel):
    """Keeps the fields that newer code wrote, since a paused turn stays on its own version."""

    model_config = ConfigDict(
        extra="allow", ser_json_bytes="base64", val_json_bytes="base64", defer_build=True
    )

    def dump(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


class Attachment(Stored):
    """An image or a PDF for the model to look at."""

    name: str
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"]
    data: bytes = Field(repr=False)

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{b64encode(self.data).decode()}"


class TextPart(Stored):
    """The text of one model response. It grows until `done`."""

    type: Literal["text"] = "text"
    id: str
    text: str = ""
    done: bool = False


class ToolPart(Stored):
    """One tool call, and how far it has come."""

    type: Literal["tool"] = "tool"
    id: str
    tool: str
    arguments: dict[str, Any]
    state: Literal["waiting", "approved", "running", "done", "failed", "refused"]
    result: str = ""
    question: bool = False
    approval: str | None = None
    outcome: Outcome | None = None
    by: str | None = None
    note: str | None = None


Part = Annotated[TextPart | ToolPart, Field(discriminator="type")]


class Message(Stored):
    """One side of a turn. An assistant's `calls` came before its `text`."""

    role: Literal["user", "assistant"]
    text: str
    by: str | None = None
    attachments: list[Attachment] = Field(default_factory=list)
    calls: list[ToolPart] = Field(default_factory=list)

    @classmethod
    def of_parts(cls, parts: list[Part]) -> Self:
        return cls(
            role="assistant",
            text="\n\n".join(p.text for p in parts if isinstance(p, TextPart) and p.text),
            calls=[p for p in parts if isinstance(p, ToolPart)],
        )


class Answer(BaseModel):
    """What a person made of one call. Only an approved answer is truthy."""

    model_config = ConfigDict(defer_build=True)

    outcome: Outcome
    by: str | None = None
    note: str | None = None
    details: dict[str, Any] = {}
    value: Any = None

    @property
    def approved(self) -> bool:
        return self.outcome == "approved"

    def __bool__(self) -> bool:
        return self.approved

"""A delivery, as a workflow or a waiter receives it."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


class Headers(dict[str, str]):
    """Names are kept in lower case, and found in any."""

    def __missing__(self, name: str) -> str:
        if name.lower() == name:
            raise KeyError(name)
        return self[name.lower()]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name.lower() if isinstance(name, str) else name)

    def get(self, name: str, default: Any = None, /) -> Any:
        return super().get(name.lower(), default)


class Delivery(BaseModel):
    """One verified request. `event` is its body; `headers` holds no credential or signature."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    endpoint: str
    event: Any = Field(repr=False)
    headers: Annotated[dict[str, str], AfterValidator(Headers)] = Field(repr=False)
    received_at: datetime
    provider_id: str | None = None
    replay_of: str | None = None

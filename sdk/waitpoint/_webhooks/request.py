"""A provider's HTTP request: its limits, its parsed body, and the values at its places."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal
from urllib.parse import parse_qs

from waitpoint.errors import WaitpointError

MAX_BODY_BYTES = 4 * 1024 * 1024  # In base64 this still fits Lambda's 6 MB.
MAX_DEPTH = 64
MAX_FORM_FIELDS = 10_000

Reason = Literal[
    "no_secret",
    "missing_signature",
    "wrong_signature",
    "bad_timestamp",
    "stale_timestamp",
    "too_large",
    "bad_body",
    "wrong_method",
    "unknown_waiter",
]
_STATUS = {"too_large": 413, "bad_body": 400, "wrong_method": 405, "unknown_waiter": 404}


class Refused(WaitpointError):
    """A request that makes no delivery. The message goes to the sender, so it holds no secret."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.code = reason
        self.status = _STATUS.get(reason, 401)


@dataclass
class Request:
    """What arrived, byte for byte. `url` is the address that the provider was given."""

    body: bytes
    headers: dict[str, str]
    url: str = ""
    query: dict[str, str] = field(default_factory=dict)
    method: str = "POST"
    json_field: str | None = None

    def __post_init__(self) -> None:
        self.headers = {name.lower(): value for name, value in self.headers.items()}

    @cached_property
    def event(self) -> Any:
        """The body, parsed on first use so that a forged request is refused before it."""
        too_deep = Refused("bad_body", f"The body is nested more than {MAX_DEPTH} levels deep.")
        try:
            # Through UTF-8 and back: JavaScript sends half of an emoji where it cuts a string,
            # and nothing downstream could store that.
            text = json.dumps(self._parse(), ensure_ascii=False, allow_nan=False)
            event = json.loads(text.encode(errors="replace"))
        except RecursionError:
            raise too_deep from None
        except ValueError as error:
            message = f"The body is neither JSON nor a URL-encoded form: {error}."
            raise Refused("bad_body", message) from None
        if _deeper_than(event, MAX_DEPTH):
            raise too_deep
        return event

    def _parse(self) -> Any:
        start = self.body.lstrip()[:1]
        if not start:
            return {}
        is_form = "x-www-form-urlencoded" in self.headers.get("content-type", "").lower()
        if not is_form or start in b"{[":  # `curl -d` calls any body a form.
            return json.loads(self.body)
        form = parse_qs(self.body.decode(), keep_blank_values=True, max_num_fields=MAX_FORM_FIELDS)
        if self.json_field in form:
            return json.loads(form[self.json_field][0])
        return {name: values[0] if len(values) == 1 else values for name, values in form.items()}

    def text_at(self, *places: str) -> str | None:
        """The value at the first of `places` that has one."""
        for place in places:
            part, _, name = place.partition(".")
            if part == "query":
                text = self.query.get(name)
            else:
                text = text_at(place, self.event if part == "event" else None, self.headers)
            if text:
                return text
        return None


def text_at(path: str, event: Any, headers: Mapping[str, str]) -> str | None:
    """The value at `event.a.0.b` or `header.x-y` as text, or None unless it is a single value."""
    part, _, rest = path.partition(".")
    if part == "header":
        return headers.get(rest.lower())
    value = event
    for name in rest.split("."):
        if isinstance(value, dict):
            value = value.get(name)
        elif isinstance(value, list) and name.isdecimal() and int(name) < len(value):
            value = value[int(name)]
        else:
            return None
    return as_text(value)


def as_text(value: object) -> str | None:
    """One spelling for `42`, `42.0` and `"42"`, as providers and forms disagree about types."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int | float):
        return json.dumps(value)
    return value if isinstance(value, str) else None


def _deeper_than(value: object, limit: int) -> bool:
    level: list[Any] = [value]
    for _ in range(limit + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return False
        level = [v for item in level for v in (item.values() if isinstance(item, dict) else item)]
    return True

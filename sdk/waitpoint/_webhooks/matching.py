"""Turning a waiter's `match`, and a delivery's values at the same paths, into one lookup key."""

import json
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from enum import Enum
from uuid import UUID

from waitpoint._core import ids
from waitpoint._webhooks.delivery import Delivery
from waitpoint._webhooks.request import as_text, text_at
from waitpoint.errors import InvalidInput

MAX_PATHS = 10
MAX_PATH_LENGTH = 200
MAX_VALUE_LENGTH = 1_000

MatchValue = str | int | float | bool | Decimal | UUID | Enum

_PATH = re.compile(r"event(\.[^.\[\]]+)+|header\.[\w-]+")


def normalise(match: Mapping[str, MatchValue]) -> dict[str, str]:
    """`match` with its paths in order and its values as text."""
    if not isinstance(match, Mapping) or not 0 < len(match) <= MAX_PATHS:
        raise InvalidInput(
            f"match must map 1 to {MAX_PATHS} paths to values, like {{'event.number': 42}}. "
            "Leave it out to give the waiter a URL of its own."
        )
    normal = {}
    for path, value in match.items():
        if not isinstance(path, str) or len(path) > MAX_PATH_LENGTH or not _PATH.fullmatch(path):
            raise InvalidInput(
                f"The match path {path!r:.100} is not like 'event.items.0.id' or 'header.x-name'."
            )
        text = as_text(_plain(value))
        if text is None or len(text) > MAX_VALUE_LENGTH:
            raise InvalidInput(
                f"The match value for {path!r} must be a number, a boolean or text of at most "
                f"{MAX_VALUE_LENGTH:,} characters. Use filter= for null, a list or an object."
            )
        ids.text(f"{path}={text}", "The match", MAX_PATH_LENGTH + MAX_VALUE_LENGTH + 1)
        normal[path.lower() if path.startswith("header.") else path] = text
    return dict(sorted(normal.items()))


def lookup(endpoint: str, values: Mapping[str, str | None]) -> str:
    """The partition of the waiters that want exactly these values at these paths."""
    return "waiters#" + ids.digest(endpoint, json.dumps(values, sort_keys=True))[:32]


def lookup_for(delivery: Delivery, paths: Iterable[str]) -> str | None:
    """The same for a delivery, unless it lacks one of the paths."""
    values = {path: text_at(path, delivery.event, delivery.headers) for path in paths}
    return None if None in values.values() else lookup(delivery.endpoint, values)


def _plain(value: object) -> object:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal) and value.is_finite():
        return format(value.to_integral(), "f") if value == value.to_integral() else float(value)
    return str(value) if isinstance(value, UUID) else value

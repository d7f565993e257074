"""The options of `run.choose`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from waitpoint._core import ids, values
from waitpoint.errors import InvalidInput, TooLarge

MAX_OPTIONS = 50


@dataclass(frozen=True)
class Option:
    """One thing to choose. `value` is JSON; `image` is an https or s3 URL."""

    value: Any
    label: str | None = None
    image: str | None = None


def read_options(given: Iterable[Any]) -> list[Option]:
    if isinstance(given, Mapping):
        given = [Option(value, label) for value, label in given.items()]
    found = []
    for each in ids.several(given):
        if (
            isinstance(each, dict)
            and "value" in each
            and each.keys() <= {"value", "label", "image"}
        ):
            each = Option(**each)
        option = each if isinstance(each, Option) else Option(each)
        if option.value is None:
            raise InvalidInput("An option cannot be None, which stands for no choice.")
        text = values.dumps(option.value, "An option")
        values.check_room(text, "An option")
        plain = json.loads(text)
        label = option.label or (plain if isinstance(plain, str) else text)
        if option.image is not None and not str(option.image).startswith(("https://", "s3://")):
            raise InvalidInput(f"The image of option {label!r:.80} must be an https or s3 URL.")
        found.append(Option(option.value, ids.text(label, "An option's label", 500), option.image))
    if not found:
        raise InvalidInput("There must be at least one option to choose.")
    if len(found) > MAX_OPTIONS:
        raise TooLarge(f"There are {len(found)} options; the limit is {MAX_OPTIONS}.")
    for part in ("value", "label"):
        if len({values.dumps(getattr(each, part), "An option") for each in found}) < len(found):
            raise InvalidInput(f"Two options have the same {part}, so a choice would be unclear.")
    return found

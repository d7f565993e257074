"""JSON in and out, within the limits of size and nesting."""

import dataclasses
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Any

# pydantic loads each name at its first use, which a click, a timer and the relay never reach.
import pydantic
import pydantic_core
from pydantic_core import ValidationError

from waitpoint.errors import InvalidInput, TooLarge

MAX_BYTES = 5 * 1024 * 1024

_SCALARS = {bool, int, float, str, Decimal}


def loads(text: str | bytes, what: str, limit: int = MAX_BYTES) -> Any:
    """Parse JSON from outside. pydantic's parser stops at 200 levels of nesting."""
    if len(text) > limit:
        raise TooLarge(
            f"{what} is {len(text):,} bytes of JSON; the limit is {limit:,}. "
            "Put large data in S3 and pass its key."
        )
    try:
        return pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError as error:
        fault = str(error).replace(
            "recursion limit exceeded", "nested past the limit of 180 levels"
        )
        raise InvalidInput(f"{what} is not valid JSON: {fault}.") from None


def dumps(value: Any, what: str, annotation: Any = Any, limit: int = MAX_BYTES) -> str:
    """JSON text that is sure to load again."""
    try:
        if annotation is Any:
            # A subclass shows its own fields, so that an approver sees all that the run will use.
            data = pydantic_core.to_json(
                value, by_alias=False, round_trip=True, polymorphic_serialization=True
            )
        else:
            data = adapter(annotation).dump_json(
                value, by_alias=False, round_trip=True, warnings=False
            )
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"{what} cannot be stored as JSON: {error}") from None
    loads(data, what, limit)
    return data.decode()


def in_order(value: Any, text: str) -> str:
    """A value's JSON with each set sorted, since a set has another order in each process."""

    def sort(value: Any, plain: Any) -> bool:
        if isinstance(value, set | frozenset) and isinstance(plain, list):
            plain.sort(key=repr)
            return True
        value = _fields(value) or value
        if isinstance(value, dict) and isinstance(plain, dict):
            return sum(sort(each, plain.get(name)) for name, each in value.items()) > 0
        if isinstance(value, list | tuple) and isinstance(plain, list):
            return sum(map(sort, value, plain)) > 0
        return False

    plain = pydantic_core.from_json(text)
    return pydantic_core.to_json(plain).decode() if sort(value, plain) else text


def check_room(text: str, what: str) -> None:
    """Refuse JSON that is nested so deep that a reply or an event could not hold it."""
    loads("[" * 20 + text + "]" * 20, what, 2 * MAX_BYTES)


def check_intact(value: Any, rebuilt: Any, what: str, in_model: bool = False) -> None:
    """Refuse a model that came back from JSON as another class, or with other values."""
    pairs: Iterable[tuple[Any, Any]] = ()
    if (fields := _fields(value)) is not None and (others := _fields(rebuilt)) is not None:
        if not isinstance(value, type(rebuilt)):
            raise InvalidInput(
                f"{what} is a {type(value).__name__}, but comes back from JSON as a "
                f"{type(rebuilt).__name__}. Give each class a Literal field that tells them apart."
            )
        pairs, in_model = [(fields, others)], True
    elif isinstance(value, dict) and isinstance(rebuilt, dict):
        pairs = ((each, rebuilt[name]) for name, each in value.items() if name in rebuilt)
    elif isinstance(value, list | tuple) and isinstance(rebuilt, list | tuple):
        pairs = zip(value, rebuilt, strict=False)
    elif in_model and type(value) is type(rebuilt) and _is_scalar(value) and value != rebuilt:
        raise InvalidInput(
            f"{what} comes back changed from JSON. Leave out secret and excluded fields, and "
            "validators that change a value each time they run."
        )
    for one, other in pairs:
        check_intact(one, other, what, in_model)


def _is_scalar(value: Any) -> bool:
    return type(value) in _SCALARS or type(value) is pydantic.SecretStr


def _fields(value: Any) -> dict[str, Any] | None:
    if isinstance(value, pydantic.BaseModel):
        return {name: getattr(value, name, None) for name in type(value).model_fields}
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    return None


def has_factory(annotation: Any) -> bool:
    return annotation is not Any and _has_factory(adapter(annotation))


@lru_cache(maxsize=512)
def _has_factory(typed: "pydantic.TypeAdapter[Any]") -> bool:
    return bool(
        re.search(r"'default_factory': (?!<class '(list|dict|set)'>)", repr(typed.core_schema))
    )


def plain(value: Any, what: str) -> Any:
    """A value as the dicts, lists and scalars that its JSON gives."""
    return pydantic_core.from_json(dumps(value, what))


def rebuild(text: str, what: str, annotation: Any = Any, *, aliases: bool = False) -> Any:
    """The value that JSON stands for. `dumps` writes fields by name; others may use `aliases`."""
    if annotation is Any:
        return pydantic_core.from_json(text)
    try:
        return adapter(annotation).validate_json(text, by_name=True, by_alias=aliases)
    except ValidationError as error:
        raise misfit(error, what) from None


def misfit(error: ValidationError, what: str) -> InvalidInput:
    """Name each field at fault, without repeating its value, which may be private."""
    fields: dict[str, str] = {}
    for fault in error.errors(include_url=False, include_input=False)[:50]:
        path = ".".join(map(str, fault["loc"]))
        fields.setdefault(path, fault["msg"].removeprefix("Value error, "))
    return by_field(fields, what)


def by_field(fields: dict[str, str], what: str) -> InvalidInput:
    faults = "; ".join(f"{path}: {fault}" if path else fault for path, fault in fields.items())
    return InvalidInput(f"{what} is not valid. {faults}", fields)


def adapter(annotation: Any) -> "pydantic.TypeAdapter[Any]":
    # Unions that differ only in order are equal, but do not validate alike.
    return _adapter(annotation, repr(annotation))


@lru_cache(maxsize=512)
def _adapter(annotation: Any, spelling: str) -> "pydantic.TypeAdapter[Any]":
    try:
        return pydantic.TypeAdapter(annotation)
    except pydantic.PydanticUserError:
        raise InvalidInput(
            f"{spelling} cannot be stored as JSON. Use a pydantic model, a dataclass or JSON types."
        ) from None


def changed_paths(before: Any, after: Any, path: str = "") -> list[str]:
    """The dotted paths at which two JSON values differ. 1, 1.0 and true are all different."""
    below = f"{path}." if path else ""
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return [] if type(before) is type(after) and before == after else [path]
    return [
        found
        for name in before | after
        for found in changed_paths(before.get(name, ...), after.get(name, ...), f"{below}{name}")
    ]

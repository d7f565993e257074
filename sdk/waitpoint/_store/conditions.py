"""Conditions on a write: `when={"status": "pending", "woken": Below(3)}`. All must hold."""

from dataclasses import dataclass
from typing import Any

from waitpoint._store.items import Item, encode

ABSENT = object()


@dataclass(frozen=True)
class Above:
    value: int | str


@dataclass(frozen=True)
class Below:
    value: int | str


@dataclass(frozen=True)
class Fewer:
    """A set or list is missing, or has fewer members than this."""

    count: int


@dataclass(frozen=True)
class OneOf:
    values: tuple[int | str, ...]


class Expression:
    """Collects the placeholders of one request."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._values: dict[str, Any] = {}

    def name(self, name: str) -> str:
        return self._names.setdefault(name, f"#n{len(self._names)}")

    def value(self, value: Any) -> str:
        placeholder = f":v{len(self._values)}"
        self._values[placeholder] = encode(value)
        return placeholder

    def condition(self, when: Item) -> dict[str, Any]:
        if not when:
            return {}
        tests = [self._test(self.name(field), test) for field, test in when.items()]
        return {
            # DynamoDB refuses brackets that are not needed around a whole expression's only term.
            "ConditionExpression": " AND ".join(
                f"({test})" if " OR " in test and len(tests) > 1 else test for test in tests
            ),
            "ReturnValuesOnConditionCheckFailure": "ALL_OLD",
        }

    def placeholders(self) -> dict[str, Any]:
        names = {placeholder: name for name, placeholder in self._names.items()}
        both = {"ExpressionAttributeNames": names, "ExpressionAttributeValues": self._values}
        return {part: found for part, found in both.items() if found}

    def _test(self, name: str, test: Any) -> str:
        match test:
            case Above(value):
                return f"{name} > {self.value(value)}"
            case Below(value):
                return f"{name} < {self.value(value)}"
            case Fewer(count):
                return f"attribute_not_exists({name}) OR size({name}) < {self.value(count)}"
            case OneOf(values):
                return f"{name} IN ({', '.join(map(self.value, values))})"
        return f"attribute_not_exists({name})" if test is ABSENT else f"{name} = {self.value(test)}"

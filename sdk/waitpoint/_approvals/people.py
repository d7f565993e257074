"""The groups, and which addresses are one person. Every door reads them afresh."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from waitpoint._approvals import addresses
from waitpoint._approvals.addresses import Addresses
from waitpoint._kit import Kit, manifest_key, manifest_of
from waitpoint._store import Item
from waitpoint.errors import InvalidInput

KEY = manifest_key("people")


class Directory:
    def __init__(self, declared: Mapping[str, Any]) -> None:
        self.groups: dict[str, list[str]] = declared.get("groups", {})
        self._same = {each: set(person) for person in declared.get("people", []) for each in person}

    @classmethod
    def read(cls, kit: Kit) -> Self:
        return cls.of(kit.table.get(KEY))

    @classmethod
    def of(cls, item: Item | None) -> Self:
        return cls(manifest_of(item))

    def names(self, known: Iterable[str]) -> set[str]:
        """Every address of the person who has these."""
        return {name for address in known for name in self._same.get(address, (address,))}

    def reach(self, known: Iterable[str]) -> set[str]:
        """Every address that reaches the person who has these, their groups included."""
        names = self.names(known)
        return names | {group for group, them in self.groups.items() if not names.isdisjoint(them)}

    def expand(self, to: Iterable[str]) -> list[str]:
        """Addresses with each group replaced by its members."""
        members = (
            self.groups.get(each, []) if each.startswith("group:") else [each] for each in to
        )
        return list(dict.fromkeys(member for some in members for member in some))

    def distinct(self, found: Iterable[str]) -> list[str]:
        """The first address of each person."""
        first: dict[str, str] = {}
        for address in found:
            first.setdefault(min(self.names([address])), address)
        return list(first.values())


def declare(groups: Mapping[str, Addresses], people: Mapping[str, Addresses]) -> dict[str, Any]:
    """The manifest's section for `App(groups=, people=)`."""
    members: dict[str, list[str]] = {}
    for name, found in groups.items():
        group = addresses.normal(f"group:{name}".replace("group:group:", "group:"), "The group")
        if group in members:
            raise InvalidInput(f"{group} is declared twice. Names match whatever their case.")
        members[group] = addresses.several(found, f"A member of {group}", limit=1000)
        if inner := [each for each in members[group] if each.startswith("group:")]:
            raise InvalidInput(f"{group} holds {inner[0]}. Groups do not nest: list its members.")
    persons: list[list[str]] = []
    seen: set[str] = set()
    for first, rest in people.items():
        what = f"An address of {first}"
        known = {addresses.person(each, what) for each in (first, *addresses.several(rest, what))}
        if twice := known & seen:
            raise InvalidInput(f"{min(twice)} is given for two people. Declare each person once.")
        seen |= known
        persons.append(sorted(known))
    return {"groups": members, "people": persons}

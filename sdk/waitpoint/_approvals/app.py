"""The people of an app."""

from collections.abc import Mapping
from typing import Any

from waitpoint._approvals import people as directory
from waitpoint._approvals.addresses import Addresses
from waitpoint._runs.workflows import Workflows


class People(Workflows):
    def __init__(
        self,
        name: str,
        *,
        groups: Mapping[str, Addresses] | None = None,
        people: Mapping[str, Addresses] | None = None,
    ) -> None:
        """`people` maps one address of a person to their others, so that they count once."""
        super().__init__(name)
        self._people = directory.declare(groups or {}, people or {})

    def manifest(self) -> dict[str, Any]:
        return super().manifest() | {"people": self._people}

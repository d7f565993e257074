"""What the parts of `Client` share: the kit, and who is calling."""

from collections.abc import Callable
from typing import TypeVar

from waitpoint._core.aws import together
from waitpoint._kit import Kit, current
from waitpoint._store import Item

T = TypeVar("T")


class Door:
    def __init__(self, kit: Kit | None, via: str = "sdk", identity: str | None = None) -> None:
        self._found = kit
        self._via = via
        self._identity = identity

    # Looked up at each use, so that a client at the top of a module follows the open sandbox.
    @property
    def _kit(self) -> Kit:
        return self._found or current()

    def _who(self) -> Item:
        """The caller, as the record names it."""
        return {"via": self._via, "identity": self._identity or self._kit.identity}

    def _read_as_caller(self, read: Callable[[], T]) -> tuple[T, Item]:
        # The first call of a process asks STS who it is, beside the read.
        return together(read, self._who)

"""Imports that are put off until they are needed, which keeps cold starts short."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def load(path: str) -> Any:
    """The object that "module:attribute" names."""
    module, _, attribute = path.partition(":")
    return getattr(import_module(module), attribute)


def exports(
    package: str, homes: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, from its modules and the names that each gives."""
    paths = {name: f"{package}.{home}:{name}" for home in homes for name in homes[home].split()}

    def find(name: str) -> Any:
        if name not in paths:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return load(paths[name])

    return find, lambda: sorted({*paths, *vars(import_module(package))})

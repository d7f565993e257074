"""Imports that are put off until they are needed, which keeps cold starts short."""

from importlib import import_module
from typing import Any


def load(path: str) -> Any:
    """The object that "module:attribute" names."""
    module, _, attribute = path.partition(":")
    return getattr(import_module(module), attribute)

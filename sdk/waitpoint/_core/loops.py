"""Event loops that outlast an invocation."""

import asyncio
import atexit
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")

_idle: list[asyncio.AbstractEventLoop] = []


def run(work: Awaitable[T]) -> T:
    """An async client keeps its connections open, and they work only on the loop that made them."""
    try:
        loop = _idle.pop()
    except IndexError:
        loop = asyncio.new_event_loop()
        atexit.register(loop.close)
    try:
        return loop.run_until_complete(work)
    finally:
        _idle.append(loop)

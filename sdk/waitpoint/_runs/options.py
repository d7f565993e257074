"""`@waitpoint.step(...)`, and what a step can read while it runs."""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, TypeVar, overload
from weakref import WeakKeyDictionary

from waitpoint._core import durations, ids, values
from waitpoint._core.clock import HOUR, SECOND
from waitpoint._core.durations import Duration
from waitpoint._runs.replay import current_step
from waitpoint.errors import InvalidInput, ReplayError

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Options:
    name: str = ""
    retries: int = 0
    backoff: int = SECOND
    max_backoff: int = HOUR
    at_most_once: bool = False
    returns: Any = Any


@overload
def step(fn: F, /) -> F: ...
@overload
def step(
    *,
    name: str | None = None,
    retries: int = 0,
    backoff: Duration = "1s",
    max_backoff: Duration = "1h",
    at_most_once: bool = False,
) -> Callable[[F], F]: ...
def step(
    fn: Any = None,
    /,
    *,
    name: str | None = None,
    retries: int = 0,
    backoff: Duration = "1s",
    max_backoff: Duration = "1h",
    at_most_once: bool = False,
) -> Any:
    """Set a step's options. The wait before a retry starts at `backoff`, and doubles."""
    if type(retries) is not int or not 0 <= retries <= 100:
        raise InvalidInput(f"retries must be a whole number from 0 to 100; got {retries!r}.")
    if retries and at_most_once:
        raise InvalidInput("A step cannot have retries and also run at most once.")
    options = Options(
        "" if name is None else ids.name(name, "The step's name"),
        retries,
        durations.length(backoff, "backoff", zero=True),
        durations.length(max_backoff, "max_backoff", zero=True),
        at_most_once,
    )

    def mark(fn: Any) -> Any:
        # A copy, so that one function can serve as two steps with different options.
        def call(*args: Any, **kwargs: Any) -> Any:
            return fn(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await fn(*args, **kwargs)

        marked: Any = wraps(fn)(call_async if inspect.iscoroutinefunction(fn) else call)
        marked.__waitpoint_step__ = options
        return marked

    return mark if fn is None else mark(fn)


def idempotency_key() -> str:
    """In a step: a key that is the same on every try of that step, and for no other."""
    running = current_step.get()
    if running is None:
        raise ReplayError("idempotency_key() works only inside a step. Call it from one.")
    return ids.digest(*running)[:32]


_known: WeakKeyDictionary[Callable[..., Any], Options] = WeakKeyDictionary()


def options_of(fn: Callable[..., Any]) -> Options:
    if not inspect.isfunction(fn):
        return _work_out(fn)
    if fn not in _known:
        _known[fn] = _work_out(fn)
    return _known[fn]


def _work_out(fn: Any) -> Options:
    options: Options | None = None
    while True:
        options = options or getattr(fn, "__waitpoint_step__", None)
        inner = fn.func if isinstance(fn, partial) else getattr(fn, "__wrapped__", None)
        if inner is None:
            break
        fn = inner
    if not callable(fn):
        raise InvalidInput(
            f"A step must be a function, not a {type(fn).__name__}. "
            "Write run.step(pay, order), not run.step(pay(order))."
        )
    options, returns = options or Options(), annotation(fn, "return")
    values.adapter(returns)  # a type that cannot be stored is refused before the step's effect
    name = options.name or getattr(fn, "__name__", type(fn).__name__)
    return replace(options, name=name, returns=returns)


def annotation(fn: Any, name: str) -> Any:
    """One annotation of a function. The others need not be importable."""
    if not inspect.isroutine(fn) and not inspect.isclass(fn):
        fn = type(fn).__call__
    hint = getattr(fn, "__annotations__", {}).get(name, Any)
    holder = type("Holder", (), {"__annotations__": {name: hint}})
    try:
        scope = getattr(inspect.unwrap(fn), "__globals__", {})
        return typing.get_type_hints(holder, scope, {}, include_extras=True)[name]
    except NameError as error:
        raise InvalidInput(
            f"The annotation {hint!r} of {fn.__name__} cannot be resolved: {error}. "
            "Define that type at the top level of a module."
        ) from None

"""Hooks with which a test fails, crashes, delays or watches the kit. This is `box.faults`."""

import threading
import time
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from waitpoint._kit import active
from waitpoint._layout import FUNCTIONS
from waitpoint._layout.tasks import ON_DEMAND
from waitpoint.errors import InvalidInput
from waitpoint_local.calls import AwsError, Call, Crash
from waitpoint_local.invocation import invocation, nested

Source = Literal["stream", "queue", "timers", "machines", "ttl"]
Hook = Callable[[Call], object]
Where = Callable[[Call], object]

_CALLERS = (*FUNCTIONS, *ON_DEMAND, "client", "machine", "remote")


@dataclass(eq=False)
class Rule:
    """One hook. It ends when it has run `times` times, is removed, or its `with` block ends."""

    point: str
    action: Callable[[Any], Any]
    matches: Callable[[Any], object] = lambda subject: True
    times: int | None = None
    hits: int = 0

    @property
    def spent(self) -> bool:
        return self.times is not None and self.hits >= self.times

    def remove(self) -> None:
        self.times = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


class Faults:
    def __init__(self) -> None:
        self._rules: list[Rule] = []
        self._lock = threading.Lock()
        self._failed: list[AssertionError] = []

    def on(
        self,
        hook: Hook,
        service: str | None = None,
        operation: str | None = None,
        *,
        function: str | None = None,
        where: Where | None = None,
        after: bool = False,
        times: int | None = None,
    ) -> Rule:
        """Call `hook(call)` before each matching call takes effect, or after.

        The hook holds no lock: it may block, use the client, settle, or raise `AwsError` or
        `Crash`. The state machine's own calls match only with `function="machine"`.
        """
        if function and function not in _CALLERS:
            raise InvalidInput(f"Nothing is called {function!r}. Use: {', '.join(_CALLERS)}.")

        def matches(call: Call) -> object:
            return (
                service in (None, call.service)
                and operation in (None, call.operation)
                and (call.function == function if function else call.function != "machine")
                and (where is None or where(call))
            )

        return self._add(Rule("after" if after else "before", hook, matches, times))

    def fail(
        self,
        service: str | None = None,
        operation: str | None = None,
        *,
        code: str = "InternalServerError",
        status: int | None = None,
        times: int | None = 1,
        **match: Any,
    ) -> Rule:
        """Answer with an error. With `after=True` the call takes effect all the same."""

        def hook(call: Call) -> None:
            raise AwsError(code, status or (500 if code == "InternalServerError" else 400))

        return self.on(hook, service, operation, times=times, **match)

    def crash(
        self,
        service: str | None = None,
        operation: str | None = None,
        *,
        times: int | None = 1,
        **match: Any,
    ) -> Rule:
        """End the caller as if its process had died. The test's own client raises `Crash`."""

        def hook(call: Call) -> None:
            raise Crash(f"{call.function} died at {call.service} {call.operation}")

        return self.on(hook, service, operation, times=times, **match)

    def delay(
        self, seconds: float, service: str | None = None, operation: str | None = None, **match: Any
    ) -> Rule:
        """Make each matching call take this much longer, in real time."""
        return self.on(lambda call: time.sleep(seconds), service, operation, **match)

    def throttle(self, times: int | None = None) -> Rule:
        """Have Lambda refuse to invoke the worker. Without `times`, retries wait for the clock."""

        def hook(call: Call) -> None:
            raise AwsError("TooManyRequestsException", 429, "Rate Exceeded.")

        def matches(call: Call) -> bool:
            return call.operation == "Invoke" and "-worker" in call.path

        return self._add(Rule("throttle", hook, matches, times))

    def deliver(
        self,
        source: Literal["stream", "queue", "timers"],
        change: Callable[[list[Any]], list[Any]],
        *,
        times: int | None = None,
    ) -> Rule:
        """Deliver `change(batch)` in place of each batch, to drop, repeat or reorder its items."""
        _check(source, ("stream", "queue", "timers"))
        return self._add(Rule(source, change, times=times))

    def hold(self, source: Source) -> Rule:
        """Leave all that this source has to do undone, until the rule is removed."""
        _check(source, get_args(Source))
        return self._add(Rule(f"hold {source}", lambda subject: None))

    def clear(self) -> None:
        self._rules = []

    def lasting(self, point: str) -> bool:
        """Whether a rule with no end is in force at this point."""
        return any(rule.point == point and rule.times is None for rule in self._rules)

    def run(self, point: str, call: Call) -> None:
        for rule in self._rules:
            self._apply(rule, point, call)

    def changed(self, source: str, batch: list[Any]) -> list[Any]:
        for rule in self._rules:
            batch = list(self._apply(rule, source, batch))
        return batch

    def raise_failed(self) -> None:
        """Raise the first assertion that has failed in a hook since the last look."""
        if self._failed and not nested.get():
            failed, self._failed = self._failed, []
            raise failed[0]

    def _add(self, rule: Rule) -> Rule:
        with self._lock:
            self._rules = [*(each for each in self._rules if not each.spent), rule]
        return rule

    def _apply(self, rule: Rule, point: str, subject: Any) -> Any:
        if rule.point != point or rule.spent or not rule.matches(subject):
            return subject
        with self._lock:
            if rule.spent:
                return subject
            rule.hits += 1
        try:
            return copy_context().run(_as_the_test, rule.action, subject)
        except AssertionError as error:
            # A function would take this for a fault to recover from, and the test would pass.
            if invocation.get():
                self._failed.append(error)
            raise


def _as_the_test(action: Callable[[Any], Any], subject: Any) -> Any:
    """A hook runs on its caller's thread, but is no part of the caller's invocation."""
    invocation.set(None)
    active.set(None)
    nested.set(True)
    return action(subject)


def _check(source: str, known: tuple[str, ...]) -> None:
    if source not in known:
        raise InvalidInput(f"There is no source {source!r}. Use: {', '.join(known)}.")

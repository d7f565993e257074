"""The sandbox's clock: real time plus an offset that only grows."""

from waitpoint._core import durations
from waitpoint._core.clock import Clock
from waitpoint._core.durations import Duration
from waitpoint_local.invocation import invocation
from waitpoint_local.state import State


class MovableClock(Clock):
    def __init__(self, state: State, *, live: bool) -> None:
        self.offset: int = state.read("clock").get("offset", 0)  # microseconds
        self._state = state
        self._live = live

    def now(self) -> int:
        return super().now() + self.offset

    def sleep(self, micros: int) -> None:
        # In a live sandbox, a function that polls would otherwise spin the clock forward.
        if self._live:
            super().sleep(micros)
        else:
            self._skip(micros)

    def move(self, duration: Duration) -> None:
        """Jump ahead and fire nothing. In a step, this counts against the worker's time limit."""
        self._skip(self.distance(duration))

    def distance(self, duration: Duration) -> int:
        now = self.now()
        return max(0, durations.ahead(duration, now, "The time to skip", past=True) - now)

    def raise_offset(self, offset: int) -> None:
        with self._state.change():
            if offset > self.offset:
                self.offset = offset
                self._state.write("clock", "offset", offset)

    def offset_at(self, moment: int) -> int:
        """The offset that would make it this moment now."""
        return moment - super().now()

    def _skip(self, micros: int) -> None:
        with self._state.change():
            self.raise_offset(self.offset + micros)
            if running := invocation.get():
                running.skipped += micros

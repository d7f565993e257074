"""Decides what happens next. Each service keeps what it has to do, by time, in a lane."""

import heapq
import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from waitpoint._core.clock import SECOND
from waitpoint._core.durations import Duration
from waitpoint.errors import WaitpointError
from waitpoint_local.clock import MovableClock
from waitpoint_local.faults import Faults
from waitpoint_local.invocation import nested
from waitpoint_local.state import State

# The order in which things that are due together are done.
ORDER = ("machines", "lambda", "stream", "queue", "timers", "ttl")
# `settle` moves the clock this far at most, to deliver messages that are nearly due.
GRACE = 10 * SECOND
MAX_JOBS = 100_000
MAX_THREADS = 16

Job = Callable[[], None]


@dataclass
class Lane:
    """Keys by the time at which they are due. Call its methods under the state's lock."""

    source: str
    run: Callable[[list[str]], None]
    changed: threading.Condition
    batch: int = 1
    # Whether `settle` does this work ahead of its time, as it does the retries of a crash.
    eager: Callable[[], bool] = lambda: False
    _entries: dict[str, tuple[int, int, str]] = field(default_factory=dict)
    _heap: list[tuple[int, int, str]] = field(default_factory=list)
    _order: "itertools.count[int]" = field(default_factory=itertools.count)

    def set(self, key: str, due: int = 0) -> None:
        self._entries[key] = entry = (due, next(self._order), key)
        heapq.heappush(self._heap, entry)
        self.changed.notify_all()

    def discard(self, key: str) -> None:
        self._entries.pop(key, None)

    def next_due(self) -> int | None:
        while self._heap and self._entries.get(self._heap[0][2]) != self._heap[0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def take(self, until: float) -> Job | None:
        keys: list[str] = []
        while len(keys) < self.batch and (due := self.next_due()) is not None and due <= until:
            keys.append(heapq.heappop(self._heap)[2])
            del self._entries[keys[-1]]
        return partial(self.run, keys) if keys else None


class Engine:
    """Work is taken under the lock and done outside it, so a hook may settle in its turn."""

    def __init__(self, state: State, report: Callable[[str, BaseException], None], live: bool):
        self.state = state
        self.clock = MovableClock(state, live=live)
        self.faults = Faults()
        self.report = report
        self.closed = False
        self._changed = threading.Condition(state.lock)
        self._lanes: list[Lane] = []
        self._pumping = 0

    def lane(
        self,
        source: str,
        run: Callable[[list[str]], None],
        *,
        batch: int = 1,
        eager: Callable[[], bool] = lambda: False,
    ) -> Lane:
        lane = Lane(source, run, self._changed, batch, eager)
        self._lanes = sorted([*self._lanes, lane], key=lambda each: ORDER.index(each.source))
        return lane

    def settle(self) -> None:
        horizon = self.clock.offset + GRACE
        self._drain()
        while self._move_on(horizon, only="queue"):
            self._drain()

    def advance(self, duration: Duration) -> None:
        target = self.clock.offset + self.clock.distance(duration)
        self._drain()
        while self._move_on(target):
            self._drain()
        self.clock.raise_offset(target)
        self._drain()

    def start_pump(self) -> None:
        threading.Thread(target=self._pump, name="waitpoint-pump", daemon=True).start()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    def _open_lanes(self) -> list[Lane]:
        lanes = [] if self.closed else self._lanes
        return [lane for lane in lanes if not self.faults.lasting(f"hold {lane.source}")]

    def _take(self, *, eagerly: bool) -> Job | None:
        lanes, now = self._open_lanes(), self.clock.now()
        jobs = itertools.chain(
            (lane.take(now) for lane in lanes),
            (lane.take(float("inf")) for lane in lanes if eagerly and lane.eager()),
        )
        return next(filter(None, jobs), None)

    def _drain(self) -> None:
        for _ in range(MAX_JOBS):
            with self._changed:
                while not (job := self._take(eagerly=True)):
                    if not self._pumping or nested.get():
                        return
                    self._changed.wait()
            job()
            self.faults.raise_failed()
        raise WaitpointError(f"The sandbox is still busy after {MAX_JOBS:,} jobs: something loops.")

    def _move_on(self, limit: int, only: str | None = None) -> bool:
        """Move to the next thing that is due, unless that would take the offset past the limit."""
        with self._changed:
            dues = [lane.next_due() for lane in self._open_lanes() if only in (None, lane.source)]
            due = min((each for each in dues if each is not None), default=None)
            if due is None or (offset := self.clock.offset_at(due)) > limit:
                return False
            self.clock.raise_offset(offset)
            return True

    def _pump(self) -> None:
        with self._changed:
            while not self.closed:
                if self._pumping < MAX_THREADS and (job := self._take(eagerly=False)):
                    self._pumping += 1
                    threading.Thread(target=self._do, args=(job,), daemon=True).start()
                else:
                    self._changed.wait(0.1)

    def _do(self, job: Job) -> None:
        try:
            job()
        except Exception as error:
            self.report("sandbox", error)
        finally:
            with self._changed:
                self._pumping -= 1
                self._changed.notify_all()

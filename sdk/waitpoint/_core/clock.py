"""The one clock. Stored times are whole microseconds since 1970, in UTC."""

import time
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


class Clock:
    """Real time. The sandbox has a subclass that can be moved."""

    def now(self) -> int:
        return time.time_ns() // 1000

    def sleep(self, micros: int) -> None:
        time.sleep(micros / SECOND)


def to_datetime(micros: int) -> datetime:
    return _EPOCH + micros * _TICK


def maybe_datetime(micros: int | None) -> datetime | None:
    return None if micros is None else to_datetime(micros)


def to_micros(value: datetime | timedelta) -> int:
    return (value - _EPOCH if isinstance(value, datetime) else value) // _TICK


def spell(micros: int) -> str:
    """A time as it appears in a message for people."""
    moment = to_datetime(micros)
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"

"""Durations and moments, as people write them."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TypeAlias

from waitpoint._core.clock import DAY, HOUR, MINUTE, SECOND, to_micros
from waitpoint.errors import InvalidInput

Duration: TypeAlias = timedelta | datetime | str

LONGEST = 100 * 366 * DAY

_UNITS = {
    name: size
    for names, size in {
        "ms msec msecs millisecond milliseconds": 1000,
        "s sec secs second seconds": SECOND,
        "m min mins minute minutes": MINUTE,
        "h hr hrs hour hours": HOUR,
        "d day days": DAY,
        "w wk wks week weeks": 7 * DAY,
    }.items()
    for name in names.split()
}
_PART = re.compile(r"(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)(?:[\s,]+(?:and\s+)?)?")
# Months and years have no fixed length, so the date part takes weeks and days only.
_ISO = re.compile(r"p((?:[\d.]+[wd])*)(?:t((?:[\d.]+[hms])+))?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_EXAMPLES = 'Write it as "90s", "1h30m", "24 hours", "2 weeks" or "P2D".'


def read(value: Duration, what: str) -> timedelta | datetime:
    """Check a duration or a moment without reference to the present."""
    if isinstance(value, str):
        value = _read_text(value, what)
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise InvalidInput(f"{what} {value} has no time zone. Add one, such as UTC or +00:00.")
    elif not isinstance(value, timedelta):
        raise InvalidInput(f"{what} {value!r} is not a duration: it has no unit. {_EXAMPLES}")
    return value


def length(value: Duration, what: str, *, zero: bool = False) -> int:
    """A span of time in microseconds."""
    span = read(value, what)
    if isinstance(span, datetime):
        raise InvalidInput(f"{what} must be a length of time, not a date. {_EXAMPLES}")
    micros = to_micros(span)
    if micros < (0 if zero else 1):
        raise InvalidInput(f"{what} {value!r} must be longer than zero.")
    if micros > LONGEST:
        raise InvalidInput(f"{what} {value!r} is longer than the limit of 100 years.")
    return micros


def ahead(value: Duration, now: int, what: str, *, past: bool = False) -> int:
    """The moment that a duration from now, or a date, stands for."""
    parsed = read(value, what)
    if isinstance(parsed, timedelta):
        return now + length(value, what, zero=past)
    moment = to_micros(parsed)
    if moment <= now and not past:
        raise InvalidInput(f"{what} {parsed} is in the past. Give a later time.")
    if moment > now + LONGEST:
        raise InvalidInput(f"{what} {parsed} is further off than the limit of 100 years.")
    return moment


def behind(value: Duration | None, now: int, what: str) -> int | None:
    """The moment that a duration ago, or a date, stands for."""
    if value is None:
        return None
    parsed = read(value, what)
    if isinstance(parsed, datetime):
        return to_micros(parsed)
    return now - length(value, what, zero=True)


def deadline(timeout: Duration | None, now: int) -> int | None:
    return None if timeout is None else ahead(timeout, now, "The timeout")


def _read_text(value: str, what: str) -> timedelta | datetime:
    unreadable = InvalidInput(f"{what} {value[:100]!r} is not a duration. {_EXAMPLES}")
    text = value.strip().lower()
    if _DATE.match(text):
        try:
            return datetime.fromisoformat(text.upper())
        except ValueError:
            raise unreadable from None
    if len(text) > 100:
        raise unreadable
    if iso := _ISO.fullmatch(text):
        text = "".join(iso.groups(""))
    elif re.search(r"\dM(?![a-zA-Z])", value) and not re.search(r"\d\s*[hs]", text):
        raise InvalidInput(f"{what} {value!r} could be minutes or months. Write min, or days.")
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _UNITS for _, unit in parts):
        raise unreadable
    # Capped so that an absurd number reaches the message about the limit.
    total = min(sum(Decimal(count) * _UNITS[unit] for count, unit in parts), LONGEST + 1)
    return timedelta(microseconds=int(total))

"""Tells the current time from other values.

Two requests within one second show the same time, so repeating a request does not expose it.
"""

from __future__ import annotations

import contextlib
import re
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime

TOLERANCE = 90.0

_EPOCH = re.compile(r"\d{10,19}(\.\d+)?")
_DATE = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d)[T ](?P<time>\d\d:\d\d(?::\d\d)?)(?:[.,]\d+)?"
    r"(?:Z| ?(?P<hours>[+-]\d\d)(?::?(?P<minutes>\d\d))?)?"
    r"|[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d (?:GMT|[+-]\d{4})",
    re.A,
)


def is_now(value: object, now: float) -> bool:
    """Whether a value is the time, as an ISO or HTTP date or counted from the epoch."""
    if isinstance(value, str):
        if date := _DATE.fullmatch(value):
            return _date_is_now(date, now)
        value = float(value) if _EPOCH.fullmatch(value) else None
    if not isinstance(value, (int, float)):
        return False
    units = (1, 1e3, 1e6, 1e9)
    return any((now - TOLERANCE) * unit <= value <= (now + TOLERANCE) * unit for unit in units)


def without_now(text: str, now: float) -> str:
    """The text with a fixed mark wherever it shows the current date and time."""
    return _DATE.sub(lambda date: "\0now" if _date_is_now(date, now) else date[0], text)


def _date_is_now(date: re.Match[str], now: float) -> bool:
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if date["day"]:
            zone = f"{date['hours']}:{date['minutes'] or '00'}" if date["hours"] else ""
            moment = datetime.fromisoformat(f"{date['day']}T{date['time']}{zone}")
        else:
            moment = parsedate_to_datetime(date[0])
        # Without a zone it is either local time or UTC.
        readings = [moment] if moment.tzinfo else [moment.replace(tzinfo=timezone.utc), moment]
        return any(abs(reading.timestamp() - now) <= TOLERANCE for reading in readings)
    return False

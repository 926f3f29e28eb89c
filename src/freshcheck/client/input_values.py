"""The value that a browser keeps of an `<input>`'s `value` attribute, by the input's type.

These are HTML's value sanitization algorithms. A date in a local format, for one, is sent as
nothing, which is a common bug that a probe has to meet as a user would.
"""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping
from decimal import ROUND_FLOOR, Decimal

Attributes = Mapping[str, str | None]

_NUMBER = r"-?(\d+|\d*\.\d+)([eE][-+]?\d{1,3})?"
_TIME = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,3})?)?"
_AS_WRITTEN = ("hidden", "submit", "image")


def cleaned(kind: str, attributes: Attributes) -> str:
    value = attributes.get("value") or ""
    if kind in _AS_WRITTEN:
        return value
    if kind == "number":
        return value if _number(value) is not None else ""
    if kind == "range":
        return _in_range(value, attributes)
    if kind == "color":
        return _color(value)
    if kind in ("date", "month", "week", "time"):
        return value if _is_valid(kind, value) else ""
    if kind == "datetime-local":
        return _local_time(value)
    value = re.sub(r"[\r\n]", "", value)
    if kind == "email" and "multiple" in attributes:
        return ",".join(each.strip(" \t\f") for each in value.split(","))
    return value.strip(" \t\f") if kind in ("email", "url") else value


def _number(text: str | None) -> Decimal | None:
    return Decimal(text) if text and re.fullmatch(_NUMBER, text, re.ASCII) else None


def _in_range(value: str, attributes: Attributes) -> str:
    """The middle if there is no number, held within the bounds, at the nearest step."""
    given, least, most = (
        _number(value),
        _number(attributes.get("min")),
        _number(attributes.get("max")),
    )
    start = least if least is not None else given or Decimal(0)
    least = least or Decimal(0)
    most = max(least, Decimal(100) if most is None else most)
    number = (least + most) / 2 if given is None else min(max(given, least), most)
    if (attributes.get("step") or "").lower() != "any":
        step = max(_number(attributes.get("step")) or 0, 0) or Decimal(1)
        steps = ((number - start) / step + Decimal("0.5")).to_integral_value(ROUND_FLOOR)
        number = start + steps * step
        if number > most:
            number -= step
        elif number < least:
            number += step
    return f"{number.normalize():f}"


def _color(value: str) -> str:
    if re.fullmatch(r"#[0-9a-fA-F]{3}", value):
        value = "#" + "".join(digit * 2 for digit in value[1:])
    return value.lower() if re.fullmatch(r"#[0-9a-fA-F]{6}", value) else "#000000"


def _is_valid(kind: str, value: str) -> bool:
    if kind == "time":
        return bool(re.fullmatch(_TIME, value, re.ASCII))
    shape = {
        "date": r"(\d{4})-(\d\d)-(\d\d)",
        "month": r"(\d{4})-(\d\d)",
        "week": r"(\d{4})-W(\d\d)",
    }
    match = re.fullmatch(shape[kind], value, re.ASCII)
    if match is None:
        return False
    year, second, third = [*map(int, match.groups()), 1][:3]
    try:
        (datetime.date.fromisocalendar if kind == "week" else datetime.date)(year, second, third)
    except ValueError:
        return False
    return True


def _local_time(value: str) -> str:
    """With a `T`, and without the seconds or their fraction where those are zero."""
    date, _, time = value.replace(" ", "T").partition("T")
    if not (_is_valid("date", date) and _is_valid("time", time)):
        return ""
    if "." in time:
        time = time.rstrip("0").rstrip(".")
    return f"{date}T{time[:5] if time[5:] == ':00' else time}"

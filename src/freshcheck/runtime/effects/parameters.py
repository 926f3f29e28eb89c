"""Turns a statement's parameters into JSON, and runs none of the app's code to do so."""

from __future__ import annotations

import math
import zlib
from typing import Any

_LONGEST, _MOST_ITEMS, _DEEPEST = 500, 50, 4
# Their `str` is the value, and is written in the standard library.
_PRINTABLE = {"datetime", "decimal", "uuid", "ipaddress", "fractions", "pathlib"}


def plain(value: Any, depth: int = 0) -> Any:
    """A long value is cut, and ends in a checksum so that two of them still differ."""
    kind = type(value)  # `isinstance` would make a lazy object, such as Django's user, load itself
    if value is None or kind is bool:
        return value
    if issubclass(kind, int):
        return int(value)
    if issubclass(kind, float):
        return float(value) if math.isfinite(value) else str(float(value))
    if issubclass(kind, str):
        text = str.__str__(value)
        if len(text) <= _LONGEST:
            return text
        return f"{text[:_LONGEST]}… {zlib.crc32(text.encode(errors='replace')):08x}"
    if issubclass(kind, (bytes, bytearray, memoryview)):
        return f"<{len(value)} bytes, {zlib.crc32(value):08x}>"
    library = kind.__module__.partition(".")[0]
    if library in _PRINTABLE:
        return str(value)
    if depth < _DEEPEST:
        if kind in (list, tuple):
            return [plain(item, depth + 1) for item in value[:_MOST_ITEMS]]
        if kind is dict:
            items = list(value.items())[:_MOST_ITEMS]
            return {str(plain(key)): plain(item, depth + 1) for key, item in items}
        if library in ("psycopg", "psycopg2", "django"):
            return _unwrapped(value, depth)
    return f"<{kind.__name__}>"


def _unwrapped(wrapper: Any, depth: int) -> Any:
    """The content of a driver's wrapper, such as `Jsonb` or `Binary`."""
    for name in ("obj", "adapted"):
        try:
            return plain(object.__getattribute__(wrapper, name), depth + 1)
        except AttributeError:
            continue
    return f"<{type(wrapper).__name__}>"

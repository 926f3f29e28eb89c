"""JSON values under strict types: `1`, `"1"`, `true`, `null` and a missing field all differ."""

from __future__ import annotations

import itertools
import json
import marshal
import math
import re
from collections.abc import Iterator
from typing import Any

DEPTH_LIMIT = 100

# A label ("$", "status", "body", "header Location"), then the keys and indexes below it.
Location = tuple[str | int, ...]

_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", type(None): "null"}
_TYPES |= {list: "array", dict: "object"}
_WORD = re.compile(r"[\w.~+/=%-]{0,200}")


def load(text: str | bytes) -> Any:
    """Parse JSON, without Python's extensions. A ValueError gives the reason for a refusal."""
    too_deep = ValueError(f"it is nested deeper than the limit of {DEPTH_LIMIT} levels")
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise too_deep from None
    level = [value] if isinstance(value, (list, dict)) else []
    for _ in range(DEPTH_LIMIT):
        level = _containers_in(level)
    if level:
        raise too_deep
    return value


def _containers_in(parents: list[Any]) -> list[Any]:
    """The arrays and objects that are one level further down."""
    children = itertools.chain.from_iterable(map(_children, parents))
    return [child for child in children if type(child) in (list, dict)]


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def _children(value: list[Any] | dict[str, Any]) -> Any:
    return value.values() if isinstance(value, dict) else value


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, dict)):
        for child in _children(value):
            yield from leaves(child)
    else:
        yield value


def type_of(value: object) -> str:
    """The JSON type's name. Whatever is not a JSON value stands for a missing one."""
    return _TYPES.get(type(value), "missing")


def equal(left: Any, right: Any) -> bool:
    """Python's `==`, except that `True` is not `1`, at any depth."""
    if left is right:
        return True
    if type_of(left) != type_of(right) or left != right:
        return False
    # Far quicker than the walk below, which is left for `1` against `1.0` and for key order.
    if not isinstance(left, (dict, list)) or marshal.dumps(left, 2) == marshal.dumps(right, 2):
        return True
    if isinstance(left, dict):
        return all(equal(left[key], right[key]) for key in left)
    return all(map(equal, left, right))


def path_of(location: Location) -> str:
    """A location as a subject that selects it, such as `$.items[0]['odd key']`."""
    return str(location[0]) + "".join(map(_segment, location[1:]))


def _segment(key: str | int) -> str:
    if isinstance(key, int):
        return f"[{key}]"
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key):
        return f".{key}"
    return "['" + "".join(map(_escaped, key)) + "']"


def _escaped(character: str) -> str:
    """Control characters are escaped, so that a key from the server cannot steer a terminal."""
    if character in "'\\":
        return "\\" + character
    if character == "\x7f":
        return "\\u007f"
    return character if character.isprintable() else json.dumps(character)[1:-1]


def excerpt(text: str, position: int = 0, reach: int = 60) -> str:
    """The text round a position, widened to whole words: half a token would escape redaction."""
    start = max(position - reach, 0)
    end = start + 2 * reach
    start -= _word_length(text[max(start - 200, 0) : start][::-1])
    end += _word_length(text[end : end + 200])
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


def _word_length(text: str) -> int:
    word = _WORD.match(text)
    return word.end() if word else 0

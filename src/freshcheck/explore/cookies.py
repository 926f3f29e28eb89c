"""How the cookies that two sides set differ: in their attributes, never in their values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from email.utils import parsedate_to_datetime

from .. import clock
from ..client.response import Response
from ..expect.diff import Difference

#: The path of such a difference is this, the cookie's name, and an attribute's name.
PREFIX = "cookie "

_SPELLINGS = {"httponly": "HttpOnly", "samesite": "SameSite"}
_PROTECTIONS = ("Secure", "HttpOnly", "SameSite")

_Attributes = dict[str, str | int | bool]


def attributes_by_cookie(response: Response) -> dict[str, _Attributes]:
    """`Expires` is given in seconds from now, and only where `Max-Age` does not override it."""
    found = {}
    for header, text in response.headers:
        if header.lower() != "set-cookie":
            continue
        pair, *parts = text.split(";")
        attributes: _Attributes = {}
        for part in filter(None, map(str.strip, parts)):
            name, equals, value = part.partition("=")
            name = _SPELLINGS.get(name.strip().lower(), name.strip().title())
            attributes[name] = value.strip() if equals else True
        expires = attributes.pop("Expires", None)
        if expires and "Max-Age" not in attributes:
            attributes["Expires"] = _seconds_until(str(expires), response.received)
        found[pair.partition("=")[0].strip()] = attributes
    return found


def _seconds_until(date: str, now: float) -> int | str:
    try:
        return max(round(parsedate_to_datetime(date).timestamp() - now), 0)
    except (ValueError, OverflowError):
        return date


def cookie_diff(before: Sequence[Response], after: Sequence[Response]) -> Iterator[Difference]:
    """Only what all the answers of a side agree on counts."""
    olds, news = ([*map(attributes_by_cookie, side)] for side in (before, after))
    for name in dict.fromkeys((*olds[0], *news[0])):
        had, has = ({name in each for each in side} for side in (olds, news))
        if (had, has) == ({False}, {True}):
            yield Difference(PREFIX + name, "added", after=news[0][name])
        elif (had, has) == ({True}, {False}):
            yield Difference(PREFIX + name, "removed", before=olds[0][name])
        elif had == has == {True}:
            yield from _attribute_diff(name, [c[name] for c in olds], [c[name] for c in news])


def _attribute_diff(
    cookie: str, olds: Sequence[_Attributes], news: Sequence[_Attributes]
) -> Iterator[Difference]:
    for name in dict.fromkeys((*olds[0], *news[0])):
        old, new = olds[0].get(name), news[0].get(name)
        is_steady = all(_same(each.get(name), old) for each in olds)
        is_steady &= all(_same(each.get(name), new) for each in news)
        if not is_steady or _same(old, new):
            continue
        path = f"{PREFIX}{cookie} {name}"
        if old is None:
            yield Difference(path, "added", after=new)
        elif new is None:
            yield Difference(path, "removed", before=old)
        else:
            yield Difference(path, "changed", old, new)


def _same(one: object, other: object) -> bool:
    if type(one) is int and type(other) is int:
        return abs(one - other) <= clock.TOLERANCE
    return one == other


def drops_a_protection(difference: Difference) -> bool:
    is_gone = difference.kind == "removed" and difference.path.startswith(PREFIX)
    return is_gone and difference.path.split()[2:] in ([name] for name in _PROTECTIONS)

"""Fills a route's parameters with values that the app has shown."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from .. import redaction
from ..protocol import Route
from ..verify.route_table import PARAMETER, RouteTable

_KEPT = 8  # values for one name
_NODES = 2000  # of one answer
_COMBINATIONS = 200
_IDENTIFIERS = ("id", "pk", "uuid", "slug", "key", "code", "username", "name")
_GUESSES = ("1", "a", "00000000-0000-4000-8000-000000000000")
_USABLE = re.compile(r"[^\s?#]{1,100}")


class Parameters:
    def __init__(self, table: RouteTable) -> None:
        self._table = table
        #: By what comes before the parameter: `/users/{}` and `/users/{}/posts` share their values.
        self._by_prefix: dict[str, list[str]] = defaultdict(list)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._in_answers: dict[tuple[str, str], list[str]] = defaultdict(list)

    def learn_path(self, route: Route, values: Mapping[str, str]) -> None:
        for name, value in values.items():
            _keep(self._by_prefix[prefix_of(route, name)], name, value)
            _keep(self._by_name[name], name, value)

    def learn_answer(self, pattern: str, document: Any) -> None:
        """`pattern` is that of the route which answered, or else the path."""
        collection = _plain(pattern).rstrip("/")
        for name, value in itertools.islice(_fields(document), _NODES):
            _keep(self._in_answers[collection, name], name, value)
            _keep(self._by_name[name], name, value)

    def paths(self, route: Route, hints: Sequence[str], *, may_guess: bool) -> Iterator[str]:
        """The likeliest first. `hints` are values that its handler's source names."""
        names = PARAMETER.findall(route.pattern)
        guesses = _GUESSES if may_guess else _GUESSES[:1]
        choices = [[*dict.fromkeys((*self._values(route, n, hints), *guesses))] for n in names]
        ranks = itertools.product(*(range(len(each)) for each in choices))
        for rank in sorted(itertools.islice(ranks, _COMBINATIONS), key=sum):
            path = route.pattern
            for name, values, position in zip(names, choices, rank, strict=True):
                path = path.replace(f"{{{name}}}", values[position])
            path = quote(path, safe="/:@+,=", errors="replace")
            if self._table.fits(route, path):
                yield path

    def for_other_rows(self, method: str, target: str) -> Iterator[str]:
        """The same target, with one parameter taken from a table's oldest or newest row."""
        route, values = self._table.find(method, target) or (None, {})
        _, mark, query = target.partition("?")
        for name, value in route.ends if route else ():
            if route and values.get(name, value) != value and _is_usable(name, value):
                path = route.pattern
                for key, text in (values | {name: value}).items():
                    path = path.replace(f"{{{key}}}", text)
                path = quote(path, safe="/:@+,=", errors="replace")
                if self._table.fits(route, path):
                    yield path + mark + query

    def has_rows_for(self, route: Route) -> bool:
        """Whether the database or a link has given a value for each of its parameters."""
        in_rows = {name for name, _ in route.rows}
        names = PARAMETER.findall(route.pattern)
        return all(n in in_rows or self._by_prefix.get(prefix_of(route, n)) for n in names)

    def _values(self, route: Route, name: str, hints: Sequence[str]) -> list[str]:
        prefix = prefix_of(route, name)
        keys = (name, name.rpartition("_")[2], *_IDENTIFIERS, "")
        # One of each kind in turn, since only the app knows whether it takes an id or a slug.
        listed = _in_turn(self._in_answers.get((prefix.rstrip("/"), key), ()) for key in keys)
        rows = [value for key, value in route.rows if key == name and _is_usable(name, value)]
        elsewhere = [value for key in keys[:2] for value in self._by_name.get(key, ())]
        elsewhere += _in_turn(self._by_name.get(key, [])[:1] for key in _IDENTIFIERS)
        seen = [*self._by_prefix.get(prefix, ()), *listed[: 2 * _KEPT], *rows]
        return [*seen[:2], *hints, *seen, *elsewhere]


def _in_turn(lists: Iterable[Sequence[str]]) -> list[str]:
    rounds = itertools.zip_longest(*lists)
    return list(dict.fromkeys(value for each in rounds for value in each if value is not None))


def prefix_of(route: Route, name: str) -> str:
    return _plain(route.pattern.partition(f"{{{name}}}")[0])


def _plain(pattern: str) -> str:
    return PARAMETER.sub("{}", pattern)


def _is_usable(name: str, value: str) -> bool:
    is_plain = _USABLE.fullmatch(value) and ".." not in value
    return bool(is_plain) and not redaction.is_secret(name, value)


def _keep(values: list[str], name: str, value: str) -> None:
    if len(values) < _KEPT and value not in values and _is_usable(name, value):
        values.append(value)


def _fields(document: Any) -> Iterator[tuple[str, str]]:
    """Breadth first. The items of a plain list and the keys of a table of rows have no name."""
    pending = [("", document)]
    for name, value in pending:
        if isinstance(value, dict):
            if all(isinstance(row, dict) for row in value.values()):
                yield from (("", key) for key in value)
            pending += itertools.islice(value.items(), 100)
        elif isinstance(value, list):
            is_secret = redaction.is_secret(name, "x1")
            pending += [(name if is_secret else "", item) for item in value[:_KEPT]]
        elif type(value) in (str, int):
            yield name, str(value)

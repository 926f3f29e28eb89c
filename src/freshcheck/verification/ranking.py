"""Puts the tests that lead to a place in order, the nearest first.

A test leads to a place if it names it, or a function that calls it, or a route that is served by
one. Among those, the words of the changed lines decide, and a rare word counts for more. This only
says what is run first. Whether a test reached the place is for canaries to say.
"""

from __future__ import annotations

import itertools
import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from ..change.leads import Handler, Leads
from ..change.place import Place
from ..protocol import Route
from ..system import disk
from ..verify.route_table import FAR, PARAMETER, RouteTable, distance
from .suite import HOLE, Case

_WORD = re.compile(r"[A-Za-z_]\w{2,}")
# The distance of a test that only imports the place's module, or stands beside a changed test.
_BY_ITS_FILE = 4
# What more than this share of a large suite mentions, such as `get`, leads nowhere in particular.
_COMMON_SHARE, _LARGE_SUITE = 0.25, 40
# A word that one test in a hundred has brings that test one call nearer.
_CALLS_FOR_A_WORD = 1 / math.log(100)
# The conditions that lead to a line stand above it.
_LINES_ABOVE = 4


class Ranking:
    def __init__(self, root: Path, cases: Sequence[Case], table: RouteTable) -> None:
        self._cases, self._leads, self._table = cases, Leads(root), table
        self._lines_of = cache(lambda path: disk.read_text(str(root / path)).splitlines())
        self._words = {case: _words_in((*case.names, *case.strings)) for case in cases}
        self._counts = Counter(word for words in self._words.values() for word in words)
        self._distances: dict[str, dict[Case, int]] = {}
        routes_for = cache(self._routes_for)
        self._routes = {c: {r for text in c.strings for r in routes_for(text)} for c in cases}

    def for_places(self, places: Iterable[Place]) -> list[Case]:
        """Each place's nearest test, then each one's second, and so on."""
        rows = itertools.zip_longest(*map(self.for_place, places))
        return list(dict.fromkeys(case for row in rows for case in row if case))

    def for_place(self, place: Place) -> list[Case]:
        """To rank for some of its lines, leave the place only their canaries."""
        if place.key not in self._distances:
            self._distances[place.key] = self._distances_to(place)
        distances, weights = self._distances[place.key], self._weights(place)

        def cost(case: Case) -> float:
            shared = sorted(weights[word] for word in weights.keys() & self._words[case])
            return distances[case] - sum(shared[-3:])

        return sorted(distances, key=cost)

    def _distances_to(self, place: Place) -> dict[Case, int]:
        """In calls, for each test that leads there."""
        handlers = self._leads.to(place)
        steps = {route: distance(route, handlers) for route in self._table.routes}
        by_name = self._by_name(place, handlers)
        distances = {}
        for case in self._cases:
            found = [by_name[name] for name in by_name.keys() & (case.names | case.strings)]
            found += [steps[route] + 1 for route in self._routes[case] if steps[route] < FAR]
            if case.is_in_a_changed_file or _is_about_its_module(case, place):
                found.append(_BY_ITS_FILE)
            if found:
                distances[case] = min(found)
        return distances

    def _weights(self, place: Place) -> dict[str, float]:
        """By how many calls each word of the changed lines, or above them, brings a test nearer."""
        lines = self._lines_of(place.path) if place.canaries else []
        above = (lines[max(c.line - _LINES_ABOVE - 1, 0) : c.end_line] for c in place.canaries)
        words = _words_in((place.name, *place.names, *itertools.chain.from_iterable(above)))
        counts = {word: self._counts[word] for word in words if self._counts[word]}
        return {w: math.log(len(self._cases) / n) * _CALLS_FOR_A_WORD for w, n in counts.items()}

    def one_of_each_file(self) -> list[Case]:
        """For a place that no test is known to lead to, as with a setting or a middleware."""
        return list({case.path: case for case in reversed(self._cases)}.values())[::-1]

    def _by_name(self, place: Place, handlers: Mapping[Handler, int]) -> dict[str, int]:
        """The distance of a test that has such a name or string."""
        found = dict.fromkeys((_stem(place.path), *_endings(place.path)), 2)
        for (_, name), steps in sorted(handlers.items(), key=lambda pair: -pair[1]):
            found[name] = steps
        most = max(_LARGE_SUITE, len(self._cases)) * _COMMON_SHARE
        return {n: steps if self._counts[n] <= most else FAR for n, steps in found.items()}

    def _routes_for(self, text: str) -> list[Route]:
        """Those that the string may be the path or the name of."""
        routes = self._table.routes
        path = text.removeprefix(HOLE).partition("?")[0]  # a constant may hold the prefix
        if not path.startswith("/"):
            return [r for r in routes if r.name and r.name in (text, text.rpartition(":")[2])]
        found = [route for route in routes if route.regex and self._fits(route, path)]
        if text.startswith(HOLE) and not found:
            return [route for route in routes if _shape(route).endswith(path)]
        return found

    def _fits(self, route: Route, path: str) -> bool:
        return _shape(route) == path or self._table.fits(route, path.replace(HOLE, "1"))


@cache
def _shape(route: Route) -> str:
    return PARAMETER.sub(HOLE, route.pattern)


def _words_in(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(_WORD.findall(" ".join(texts)))


def _stem(path: str) -> str:
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    return posixpath.basename(folder) if name == "__init__" else name


def _endings(path: str) -> Iterator[str]:
    """As a template or a data file may be named."""
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def _is_about_its_module(case: Case, place: Place) -> bool:
    stem = _stem(place.path)
    return stem in case.modules or _stem(case.path) in (f"test_{stem}", f"{stem}_test")

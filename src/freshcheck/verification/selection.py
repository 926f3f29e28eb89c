"""Chooses the tests that belong to the change."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from ..change.place import Place, PlaceKind
from ..evidence.records import Failure
from ..system import disk, names
from ..verify.route_table import RouteTable
from ..verify.target import Target
from .ranking import Ranking
from .suite import read_cases

_REMEMBERED = 10  # for each place, of the tests that reached it before
_NEAREST, _SPARE = 10, 100


class Selection:
    """A test goes by its id. `table` has the routes that tests may ask for."""

    def __init__(self, target: Target, table: RouteTable) -> None:
        self._target, self._root = target, target.config.root
        self._cases = read_cases(self._root, target.change)
        self._ranking = Ranking(self._root, self._cases, table)
        self.changed = [case.id for case in self._cases if case.is_changed]
        self.chosen: set[str] = set()  # so far

    @property
    def has_tests(self) -> bool:
        """False if the project has no test in Python."""
        return bool(self._cases)

    def first(self) -> tuple[list[str], list[str]]:
        """Those that have to run, and the next nearest, to run if there is time.

        The first are the changed and the failed ones, the doctests of the changed modules, those
        that reached a place, and the nearest.
        """
        target = self._target
        self.chosen.update(self.changed, (_function_of(each.key) for each in self._failures()))
        modules = filter(names.is_python, {place.path for place in target.places})
        self.chosen.update(path for path in modules if ">>> " in self._text_of(path))
        for place in target.places if target.store else ():
            assert target.store
            remembered = target.store.branch.tests.get(place.label, [])[:_REMEMBERED]
            self.chosen.update(map(_function_of, remembered))
        self.further(target.places, _NEAREST)
        needed = sorted(self.chosen)
        return (needed, self.further(target.places, _SPARE)) if self.has_tests else ([], [])

    def further(self, places: Sequence[Place], count: int) -> list[str]:
        """The nearest to these places, of those that have not been chosen."""
        places = [place for place in places if place.kind is not PlaceKind.MIGRATION]
        cases = self._ranking.for_places(places)
        if not all(map(self._ranking.for_place, {p.key: p for p in places}.values())):
            cases += self._ranking.one_of_each_file()
        found = [case.id for case in dict.fromkeys(cases) if case.id not in self.chosen][:count]
        self.chosen.update(found)
        return found

    def nearest_among(self, tests: Collection[str], places: Sequence[Place]) -> list[str]:
        """Those of the tests that lead to the places, the nearest first, or else all of them."""
        known = set(map(_function_of, tests))
        found = [case.id for case in self._ranking.for_places(places) if case.id in known]
        return found or sorted(known)

    def file_for(self, place: Place) -> str:
        """Where a new test of the place would go. Empty if no test is near it."""
        return next((case.path for case in self._ranking.for_place(place)), "")

    def gone(self) -> list[Failure]:
        """The failures of tests that have since been deleted or renamed."""
        found = []
        for failure in self._failures():
            path, *parts = _function_of(failure.key).split("::")
            words = set(re.findall(r"\w+", self._text_of(path)))
            own_names = (part.rpartition(".")[2] for part in parts)  # a doctest's is dotted
            if not ((self._root / path).exists() and words.issuperset(own_names)):
                found.append(failure)
        return found

    def replaced(self, collected: Collection[str]) -> list[Failure]:
        """The failures of cases whose function now has other parameters.

        Another command may give a test other cases, so its failure ends only with an edit there.
        """
        functions = set(map(_function_of, collected))
        edited = {file.path for file in self._target.change.differences}
        return [
            failure
            for failure in self._failures()
            if failure.key not in collected and _function_of(failure.key) in functions
            if failure.again == ("verify",) or failure.key.partition("::")[0] in edited
        ]

    def _text_of(self, path: str) -> str:
        return (disk.read(str(self._root / path)) or b"").decode(errors="replace")

    def _failures(self) -> list[Failure]:
        failures = self._target.book.failures() if self._target.book else ()
        return [each for each in failures if each.is_a_test and self._can_be_chosen(each.key)]

    def _can_be_chosen(self, test: str) -> bool:
        """Whether the id begins with a module, or is a folder whose `conftest.py` failed."""
        path = test.partition("::")[0]
        is_a_folder = (self._root / path).is_dir() or ("/" in path and not names.suffix(path))
        return path.endswith(".py") or is_a_folder


def _function_of(test: str) -> str:
    return test.partition("[")[0]

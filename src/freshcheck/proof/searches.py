"""What `diff` and `verify` have tried for each place, so that advice names only what is left."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .. import codec, state
from ..change.place import Place
from ..errors import UsageError

_FILE = "reached.json"
_KEPT = 500


@dataclass(frozen=True)
class Known:
    """Of one place. Only `path` and `access` outlast an edit to it."""

    digest: str = ""
    path: str = ""  # a GET of it has reached the place
    access: tuple[str, ...] = ()  # the `--as` and `--sandbox` that this took
    probe: tuple[str, ...] = ()  # the words of a printed probe that reaches it, until that is run
    was_searched: bool = False
    step: str = ""  # what would let a search get further, such as a login
    route: str = ""  # the nearest one, as the arguments of a probe
    was_tested: bool = False
    test_file: str = ""  # that of the nearest test
    step_for_tests: str = ""  # what would let them count, such as more time


class Searches:
    """A damaged file counts as empty: the next search finds the requests again."""

    def __init__(self, root: Path) -> None:
        self._known: dict[str, Known] = {}
        with contextlib.suppress(UsageError, LookupError, codec.MisfitError):
            stored = state.load(state.location(root) / _FILE)["places"]
            self._known = codec.decode(dict[str, Known], stored)

    @classmethod
    @contextlib.contextmanager
    def editing(cls, root: Path) -> Iterator[Searches]:
        searches = cls(root)
        before = dict(searches._known)
        yield searches
        if searches._known != before:
            latest = dict(list(searches._known.items())[-_KEPT:])
            with contextlib.suppress(OSError):
                state.save(state.folder(root) / _FILE, {"places": codec.encode(latest)})

    def of(self, place: Place) -> Known:
        known = self._known.get(_key(place), Known())
        if known.digest == place.digest:
            return known
        return Known(place.digest, known.path, known.access)

    def paths(self) -> list[str]:
        """The latest first."""
        return [known.path for known in reversed(self._known.values()) if known.path]

    def _put(self, place: Place, known: Known) -> None:
        self._known.pop(_key(place), None)
        self._known[_key(place)] = known

    def note_search(self, place: Place, route: str, step: str) -> None:
        """A probe from an earlier search is dropped, since this one has the better word."""
        known = replace(self.of(place), probe=(), was_searched=True)
        self._put(place, replace(known, route=route, step=step))

    def note_probe(self, place: Place, path: str, probe: Sequence[str]) -> None:
        """`path` is empty unless a GET of it is enough."""
        access = [word for pair in itertools.pairwise(probe) if pair[0] == "--as" for word in pair]
        access += [word for word in probe if word in ("--sandbox", "--empty")]
        self._put(place, replace(self.of(place), path=path, access=(*access,), probe=(*probe,)))

    def note_tests(self, place: Place, test_file: str, step: str = "") -> None:
        known = replace(self.of(place), was_tested=True, test_file=test_file)
        self._put(place, replace(known, step_for_tests=step))

    def forget_probes(self, was_run: Callable[[Sequence[str]], bool]) -> None:
        for key, known in self._known.items():
            if known.probe and was_run(known.probe):
                self._known[key] = replace(known, probe=())


def _key(place: Place) -> str:
    return f"{place.path} {place.name}"

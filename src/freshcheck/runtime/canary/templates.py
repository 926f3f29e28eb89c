"""The templates that a plan marks, in the form that each engine's adapter needs.

A template is watched only if what the engine holds of it is what the file on disk compiles to.
"""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import NamedTuple

from ...protocol import Anchor, Mark, When
from ...system import disk
from .. import guard
from ..zones import Zones


class Spot(NamedTuple):
    """A mark, as offsets into the template's text."""

    number: int  # what its canary passes to `tracing.fire`
    start: int
    end: int
    anchor: Anchor
    when: When


class MarkedTemplate:
    """One file of the plan."""

    def __init__(self, text: str | None, marks: Mapping[int, Mark]) -> None:
        self.text = text  # None if the file has changed since the plan was made
        self.numbers = set(marks)
        self.spots = [] if text is None else list(_spots(text, marks))
        #: The canaries that could not fire, even if rendering passed them.
        self.lost = self.numbers - {spot.number for spot in self.spots}
        self.inspected: list[CodeType] = []  # code that lost its canaries to `inspection`
        self.is_known = False  # an engine has loaded it

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """If the block fails, the app keeps its own template and the file is not watched."""
        self.is_known = True
        was_busy, guard.thread.busy = guard.thread.busy, True
        try:
            yield
        except Exception:
            self.lost |= self.numbers
        finally:
            guard.thread.busy = was_busy


class MarkedTemplates:
    """The plan's templates, by the file names that the engines know them by."""

    def __init__(self, marks: Mapping[int, Mark], digests: Mapping[str, str], zones: Zones) -> None:
        self.by_path: dict[str, MarkedTemplate] = {}
        self._by_real_path: dict[str, MarkedTemplate] = {}
        self._by_name: dict[str, MarkedTemplate | None] = {}
        for path in {mark.path for mark in marks.values()}:
            content, text = disk.read(zones.absolute(path)), None
            if content is not None and disk.digest(content) == digests.get(path):
                text = content.decode().replace("\r\n", "\n").replace("\r", "\n")
            own = {number: mark for number, mark in marks.items() if mark.path == path}
            self.by_path[path] = MarkedTemplate(text, own)
            self._by_real_path[os.path.realpath(zones.absolute(path))] = self.by_path[path]

    def find(self, filename: object) -> MarkedTemplate | None:
        name = str(filename)
        if name not in self._by_name:
            was_busy, guard.thread.busy = guard.thread.busy, True
            try:
                self._by_name[name] = self._by_real_path.get(os.path.realpath(name))
            except (OSError, ValueError):
                self._by_name[name] = None
            finally:
                guard.thread.busy = was_busy
        return self._by_name[name]


def _spots(text: str, marks: Mapping[int, Mark]) -> Iterator[Spot]:
    starts = [0, *itertools.accumulate(len(line) + 1 for line in text.split("\n"))]
    for number, mark in marks.items():
        line, column, end_line, end_column = mark.span
        if When(mark.block) is not When.UNKNOWN:
            start, end = starts[line - 1] + column, starts[end_line - 1] + end_column
            yield Spot(number, start, end, mark.anchor, When(mark.block))

"""Puts a plan's marks into the live functions for one request, and takes them out again.

Each function gets a twin of its code, compiled in memory with a call at every mark. That needs no
trace hook, so it works the same on every Python and beside a debugger or coverage.py. A function
is touched only if its code equals what the file on disk compiles to.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import gc
import itertools
import os
import warnings
from _thread import RLock
from collections.abc import Iterator
from types import CodeType, FunctionType

from ..protocol import Mark, Plan
from . import bytecode, disk, instrument, names, trail
from .imports import Imports
from .places import Places, Zone

# A generator from an earlier probe may still be running, so no two plans share a number.
_numbers = itertools.count()
# Python freezes a few hundred objects by itself. More than that is the app's doing.
_FROZEN_BY_THE_APP = 2000

_lock = RLock()
_armed: Canaries | None = None


@contextlib.contextmanager
def armed(plan: Plan, places: Places, imports: Imports) -> Iterator[dict[int, int]]:
    """Gives the position in the plan of each number that can fire.

    A request can outlive its answer, and a function can hold only one twin. So requests with the
    same plan, such as the hops of a redirect, share the twins, and a newer plan displaces an older.
    """
    global _armed
    with contextlib.ExitStack() as undo:
        with _lock:
            if _armed and _armed.plan != plan:
                _armed.disarm()
                _armed = None
            canaries = _armed = _armed or Canaries(plan, places, imports)
            canaries.users += 1
            undo.callback(_leave, canaries)
            if canaries.users == 1:
                canaries.arm()
        yield canaries.positions


def _leave(canaries: Canaries) -> None:
    global _armed
    with _lock:
        canaries.users -= 1
        if canaries is _armed and not canaries.users:
            _armed = None
            canaries.disarm()


class Canaries:
    def __init__(self, plan: Plan, places: Places, imports: Imports) -> None:
        self.plan, self._places, self._imports = plan, places, imports
        self.users = 0
        self.positions = {next(_numbers): position for position in range(len(plan.marks))}
        self._marks: dict[str, dict[int, Mark]] = {}
        for number, position in self.positions.items():
            mark = plan.marks[position]
            self._marks.setdefault(mark.path, {})[number] = mark
        self._names = {names.base(path) for path in self._marks}
        self._twins: dict[str, dict[CodeType, CodeType]] = {}
        self._originals: dict[int, CodeType] = {}  # by the id of the twin
        self._swapped: list[FunctionType] = []
        self._spreads = False  # a twin makes functions of other twins, as a module or a closure

    def arm(self) -> None:
        setattr(builtins, instrument.FIRE, trail.fire)
        self._imports.rewrite = self.twin
        for function in self._candidates():
            code = function.__code__
            if (twin := self.twin(code)) is not code:
                function.__code__ = twin
                self._swapped.append(function)

    def disarm(self) -> None:
        self._imports.rewrite = None
        for function in self._candidates() if self._spreads else self._swapped:
            if original := self._originals.get(id(function.__code__)):
                function.__code__ = original

    def _candidates(self) -> list[FunctionType]:
        """All functions but the libraries'. Each look at `__code__` would call the audit hook."""
        is_a_library = functools.cache(self._is_a_library)
        homes = ((f, dict.get(f.__globals__, "__file__")) for f in _functions())
        return [f for f, home in homes if type(home) is not str or not is_a_library(home)]

    def _is_a_library(self, file: str) -> bool:
        installed = self._places.zone(file) in (Zone.DEPENDENCY, Zone.SYSTEM)
        return installed and os.path.isabs(file) and os.path.basename(file) not in self._names

    def twin(self, code: CodeType) -> CodeType:
        twins = self._twins.get(code.co_filename)
        if twins is None:
            twins = self._twins.setdefault(code.co_filename, self._compile(code.co_filename))
        if not twins or code not in twins:
            return code
        self._remember(code, twins)
        return twins[code]

    def _remember(self, code: CodeType, twins: dict[CodeType, CodeType]) -> None:
        """An equal object would not do: a debugger hangs its breakpoints on this very one."""
        self._originals[id(twins[code])] = code
        for nested in code.co_consts:
            if isinstance(nested, CodeType) and nested in twins:
                self._spreads = True
                self._remember(nested, twins)

    def _compile(self, filename: str) -> dict[CodeType, CodeType]:
        path = os.path.abspath(filename)
        if not self._may_lead_to_a_mark(path):
            return {}
        relative = self._places.relative(path)
        if relative not in self._marks:
            relative = self._places.relative(os.path.realpath(path))
        source = disk.read(path) if relative in self._marks else None
        if source is None or disk.digest(source) != self.plan.sources.get(relative):
            return {}
        if bytecode.compile_quietly(source, filename) is None:
            return {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return instrument.counterparts(source, filename, self._marks[relative])

    def _may_lead_to_a_mark(self, path: str) -> bool:
        """By its name or as a link. Resolving every module's path would be slow."""
        if os.path.basename(path) in self._names:
            return True
        return self._places.zone(path) in (Zone.PROJECT, Zone.OUTSIDE) and os.path.islink(path)


def _functions() -> list[FunctionType]:
    frozen = gc.get_freeze_count() > _FROZEN_BY_THE_APP
    if frozen:
        gc.unfreeze()
    everything = gc.get_objects()
    if frozen:
        gc.freeze()
    return [thing for thing in everything if type(thing) is FunctionType]

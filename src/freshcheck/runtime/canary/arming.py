"""Puts a plan's marks into the live functions for one request, and takes them out again.

Each function gets a twin of its code, compiled in memory with a call at every mark. That needs no
trace hook, so it works the same on every Python and beside a debugger or coverage.py. A function
is touched only if its code equals what the file on disk compiles to. `inspection` keeps the twins
out of the app's sight. A mark that could not have fired, had its line run, is *unwatched*.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import itertools
import os
import warnings
from _thread import RLock
from collections.abc import Iterator
from types import CodeType, FunctionType

from ...protocol import BY_A_FRAMEWORK, FILE, TEMPLATE, Mark, Plan
from ...system import disk, names
from ..ledger import bytecode
from ..ledger.ledger import Ledger
from ..observe.imports import Imports
from ..zones import Zone
from . import heap, inspection, instrument, jit, raises, reads, tracing
from .template_engines import TemplateCanaries

# A generator from an earlier probe may still be running, so no two plans share a number.
_numbers = itertools.count()

_lock = RLock()
_armed: Canaries | None = None


@contextlib.contextmanager
def armed(plan: Plan, ledger: Ledger, imports: Imports) -> Iterator[Canaries]:
    """Keep the plan's canaries in place during the block.

    A request can outlive its answer, and a function can hold only one twin. So requests with the
    same plan, such as the hops of a redirect, share the twins, and a newer plan displaces an older.
    """
    global _armed
    with contextlib.ExitStack() as undo:
        with _lock:
            if _armed and _armed.plan != plan:
                _armed.disarm()
                _armed = None
            canaries = _armed = _armed or Canaries(plan, ledger, imports)
            canaries.users += 1
            undo.callback(_leave, canaries)
            if canaries.users == 1:
                canaries.arm()
        yield canaries


def _leave(canaries: Canaries) -> None:
    global _armed
    with _lock:
        canaries.users -= 1
        if canaries is _armed and not canaries.users:
            _armed = None
            canaries.disarm()


def _last_line(code: CodeType) -> int:
    lines = [line for each in instrument.family(code) for _, _, line in each.co_lines() if line]
    return max(lines, default=0)


class Canaries:
    """The canaries of one plan. Each has a number, which its call passes to `tracing.fire`.

    `positions` gives each number's position in the plan's marks.
    """

    def __init__(self, plan: Plan, ledger: Ledger, imports: Imports) -> None:
        self.plan, self._zones, self._imports = plan, ledger.zones, imports
        self.users = 0
        self.positions = {next(_numbers): position for position in range(len(plan.marks))}
        self._marks: dict[str, dict[int, Mark]] = {}
        in_templates: dict[int, Mark] = {}
        numbered = {number: plan.marks[position] for number, position in self.positions.items()}
        for number, mark in numbered.items():
            if mark.node == TEMPLATE:
                in_templates[number] = mark
            elif mark.node not in (FILE, *BY_A_FRAMEWORK):
                self._marks.setdefault(mark.path, {})[number] = mark
        self._reads = reads.ReadCanaries(numbered, ledger.zones)
        self._templates = TemplateCanaries(in_templates, plan.sources, ledger)
        self._names = {names.base(path) for path in self._marks}
        self._twins: dict[str, dict[CodeType, CodeType]] = {}
        self._paths: dict[str, str] = {}  # of the marked files, by their `co_filename`
        self._plain: set[CodeType] = set()  # all that the marked files compile to
        self._lost: list[CodeType] = []  # code that may run with no canary in it
        self._unplaced: set[int] = set()
        self._swapped: list[FunctionType] = []
        self._spreads = False  # a twin makes functions of other twins, as a module or a closure

    def arm(self) -> None:
        setattr(builtins, instrument.FIRE, tracing.fire)
        setattr(builtins, instrument.READ, reads.read)
        setattr(builtins, instrument.BEGIN, raises.begin)
        setattr(builtins, instrument.RAISED, raises.raised)
        self._templates.arm()
        self._reads.arm()
        if not self._marks:
            return
        self._imports.rewrite = self.twin
        compiled = jit.compiled_functions()
        for function in self._candidates():
            code = function.__code__
            if (twin := self.twin(code)) is not code:
                inspection.swap(function, twin)
                self._swapped.append(function)
                if function in compiled:
                    self._lost.append(code)

    def disarm(self) -> None:
        self._templates.disarm()
        self._reads.disarm()
        self._imports.rewrite = None
        for function in self._candidates() if self._spreads else self._swapped:
            inspection.restore(function)

    def unwatched(self) -> set[Mark]:
        """The marks that could not have fired, had their lines run."""
        numbers = self._unplaced | self._templates.unwatched()
        found = {self.plan.marks[self.positions[number]] for number in numbers}
        for code in {id(code): code for code in list(self._lost)}.values():
            last = _last_line(code)
            marks = self._marks[self._paths[code.co_filename]].values()
            found.update(mark for mark in marks if code.co_firstlineno <= mark.span[0] <= last)
        return found

    def _candidates(self) -> list[FunctionType]:
        """All functions but the libraries'. Each look at `__code__` would call the audit hook."""
        is_a_library = functools.cache(self._is_a_library)
        found = []
        for function in heap.instances(FunctionType):
            file = dict.get(function.__globals__, "__file__")
            if type(file) is not str or not is_a_library(file):
                found.append(function)
        return found

    def _is_a_library(self, file: str) -> bool:
        installed = self._zones.zone(file) in (Zone.DEPENDENCY, Zone.SYSTEM)
        return installed and os.path.isabs(file) and os.path.basename(file) not in self._names

    def twin(self, code: CodeType) -> CodeType:
        """The code with its canaries in it, or as it is if it has none or can get none."""
        twins = self._twins.get(code.co_filename)
        if twins is None:
            twins = self._twins.setdefault(code.co_filename, self._compile(code.co_filename))
        if code.co_filename not in self._paths:
            return code
        if code not in twins:
            if code not in self._plain:
                self._lost.append(code)  # old, or rewritten by an import hook
            return code
        if any(map(inspection.reads_its_own_bytecode, instrument.family(code))):
            self._lost.append(code)
            return code
        # The original is this very object, not an equal one: a debugger hangs breakpoints on it.
        for original in filter(twins.__contains__, instrument.family(code)):
            inspection.register(twins[original], original, self._lost)
            self._spreads |= original is not code
        return twins[code]

    def _compile(self, filename: str) -> dict[CodeType, CodeType]:
        """The twin of each code object that the marks alter, in the file with this name."""
        path = os.path.abspath(filename)
        if not self._may_lead_to_a_mark(path):
            return {}
        relative = self._zones.relative(path)
        if relative not in self._marks:
            relative = self._zones.relative(os.path.realpath(path))
        if relative not in self._marks:
            return {}
        self._paths[filename] = relative
        source = disk.read(path)
        if source is None or disk.digest(source) != self.plan.sources.get(relative):
            return {}
        if (plain := bytecode.compile_quietly(source, filename)) is None:
            return {}
        self._plain.update(instrument.family(plain))
        self._unplaced |= instrument.unplaced(source, self._marks[relative])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return instrument.counterparts(source, filename, self._marks[relative])
            except SyntaxError:  # with the canaries' own blocks, it is nested too deeply
                self._unplaced.update(self._marks[relative])
                return {}

    def _may_lead_to_a_mark(self, path: str) -> bool:
        """Whether the file has a marked file's name or is a link. Resolving every path is slow."""
        if os.path.basename(path) in self._names:
            return True
        return self._zones.zone(path) in (Zone.PROJECT, Zone.OUTSIDE) and os.path.islink(path)

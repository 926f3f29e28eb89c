"""Gives a function its own code back before anything reads it, so that nothing sees a canary.

A JIT compiler, cloudpickle, dill and `marshal` all start by reading `function.__code__`. Python
raises an audit event just before that read, and the hook here takes the twin out in time. The
canaries in that function are then lost, and are reported as not watched.
"""

from __future__ import annotations

import dis
import functools
import sys
import weakref
from types import CodeType, FrameType, FunctionType
from typing import Any

# A twin has the same values for these, so reading one of them reveals nothing.
_SHARED = frozenset({
    "co_argcount", "co_cellvars", "co_filename", "co_firstlineno", "co_flags", "co_freevars",
    "co_kwonlyargcount", "co_name", "co_posonlyargcount", "co_qualname", "co_varnames",
})  # fmt: skip
# Frameworks ask these for a view's signature, source or kind on every request.
_READERS_OF_SHARED = ("freshcheck", "inspect", "asyncio", "typing")
_BUT_FOR = ("getclosurevars", "getmembers", "_getmembers")

# By the id of each twin that is still alive: its original, and where to note its loss.
_twins: dict[int, tuple[CodeType, list[CodeType]]] = {}
_swaps = 0


def register(twin: CodeType, original: CodeType, lost: list[CodeType]) -> None:
    """Note a twin's original, and the list in which to enter that if the twin is taken out.

    This holds for as long as the twin lives: a generator may make closures of it after the probe.
    """
    _add_hook()
    if id(twin) not in _twins:
        weakref.finalize(twin, _twins.pop, id(twin), None)
    _twins[id(twin)] = original, lost


def swap(function: FunctionType, twin: CodeType) -> None:
    global _swaps
    function.__code__ = twin
    _swaps += 1


def restore(function: FunctionType) -> None:
    """Give the function its own code back, if it has a twin."""
    if known := _twins.get(id(function.__code__)):
        function.__code__ = known[0]


def reads_its_own_bytecode(code: CodeType) -> bool:
    """Whether it looks through a frame or a generator, whose code cannot be swapped back."""
    names = set(code.co_names)
    has_code = names & {"f_code", "gi_code", "cr_code", "ag_code"}
    return bool(has_code and names & {"co_code", "co_consts", "co_names", "dis", "marshal"})


@functools.cache
def _add_hook() -> None:
    sys.addaudithook(_before_a_read)


def _before_a_read(event: str, arguments: tuple[Any, ...]) -> None:
    if not _twins or event != "object.__getattr__" or arguments[1] != "__code__":
        return
    function, reader = arguments[0], sys._getframe().f_back
    if type(function) is not FunctionType or (reader and reader.f_globals is globals()):
        return
    swaps = None
    while swaps != _swaps:  # another thread may put the twin in while this runs
        swaps = _swaps
        known = _twins.get(id(function.__code__))
        if known and not (reader and _reveals_nothing(reader)):
            function.__code__ = known[0]
            known[1].append(known[0])


def _reveals_nothing(reader: FrameType) -> bool:
    """Whether the frame that reads `__code__` wants only what a twin has the same."""
    package = str(reader.f_globals.get("__name__")).partition(".")[0]
    if package in _READERS_OF_SHARED:
        return reader.f_code.co_name not in _BUT_FOR
    return _takes_a_shared_attribute(reader.f_code, reader.f_lasti)


@functools.lru_cache(maxsize=256)
def _takes_a_shared_attribute(code: CodeType, offset: int) -> bool:
    """Whether the instruction at `offset` is the first half of, say, `f.__code__.co_name`."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    names = [step.argval if step.opname == "LOAD_ATTR" else None for step in steps]
    position = sum(step.offset <= offset for step in steps)
    return names[position - 1] == "__code__" and names[position] in _SHARED

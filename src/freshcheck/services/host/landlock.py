"""Linux's Landlock: a thread, and every process that it starts, may write only to given paths.

It needs no privileges, and holds for C code and for any program. See landlock(7).
"""

from __future__ import annotations

import ctypes
import functools
import os
import stat
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

from .syscalls import call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH = 1, 1

_WRITE_FILE = 1 << 1
_REMOVE_AND_MAKE = 0b111111111 << 4  # each kind of entry in a folder
_REFER = 1 << 13  # move or link into another folder; since version 2
_TRUNCATE = 1 << 14  # since version 3
_OWN_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11  # since version 6


@functools.cache
def version() -> int:
    """The kernel's version of Landlock, or 0 if it has none."""
    if sys.platform != "linux":
        return 0
    try:
        return call(_CREATE_RULESET, 0, 0, _ASK_VERSION)
    except OSError:
        return 0


def restrict_this_thread(writable: Iterable[Path]) -> None:
    """From now on it writes only beneath `writable`, and signals only what it has started."""
    rights = _WRITE_FILE | _REMOVE_AND_MAKE
    if version() >= 2:
        rights |= _REFER
    if version() >= 3:
        rights |= _TRUNCATE
    scopes = _OWN_ABSTRACT_SOCKETS_AND_SIGNALS if version() >= 6 else 0
    attributes = struct.pack("=QQQ", rights, 0, scopes)
    ruleset = call(_CREATE_RULESET, ctypes.c_char_p(attributes), len(attributes), 0)
    try:
        for path in writable:
            _allow(ruleset, path, rights)
        call(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: Path, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH)
    try:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _WRITE_FILE | _TRUNCATE
        rule = struct.pack("=Qi", rights, descriptor)
        call(_ADD_RULE, ruleset, _PATH_BENEATH, ctypes.c_char_p(rule), 0)
    finally:
        os.close(descriptor)

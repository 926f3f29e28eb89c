"""Puts each write outside the sandbox's own folders to the sandbox first.

On Linux the kernel would refuse it anyway, but with no word of the sandbox or of the remedy.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

from ...system import disk
from .. import guard
from ..observe.lookups import beneath
from .line import SandboxError, ask

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_EXCLUSIVE = os.O_CREAT | os.O_EXCL
#: For each event: what it does, and where it has each name and that name's `dir_fd`.
_EVENTS: dict[str, tuple[Any, ...]] = {
    "open": ("change", (0, None)),
    "os.truncate": ("change", (0, None)),
    "os.chmod": ("change", (0, 2)),
    "os.chown": ("change", (0, 3)),
    "os.utime": ("change", (0, 3)),
    "os.chflags": ("change", (0, None)),
    "os.setxattr": ("change", (0, None)),
    "os.removexattr": ("change", (0, None)),
    "os.rename": ("replace", (0, 2), (1, 3)),
    "os.link": ("replace", (0, 2), (1, 3)),
    "os.symlink": ("replace", (1, 2)),
    "os.remove": ("remove", (0, 1)),
    "os.rmdir": ("remove", (0, 1)),
    "os.mkdir": ("mkdir", (0, 2)),
}
_own_folders: list[str] = []


def guard_writes(own_folders: Sequence[str]) -> None:
    _own_folders.extend(folder + os.sep for folder in own_folders)
    sys.addaudithook(_audit)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (event == "open" and not args[2] & _WRITING) or guard.thread.busy:
        return
    action, *places = _EVENTS[event]
    if event == "open" and args[2] & _EXCLUSIVE == _EXCLUSIVE:
        action = "create"
    for name, descriptor in places:
        guard.thread.busy = True  # what is looked up here is no input of the app's
        try:
            path = _written(beneath(args[name], descriptor and args[descriptor]), action)
        finally:
            guard.thread.busy = False
        if path is None or (path + os.sep).startswith(tuple(_own_folders)):
            continue
        if "__pycache__" in path.split(os.sep):  # which would be asked for each import
            raise SandboxError("freshcheck: the sandbox writes no bytecode here.")
        ask("write", path=path, action=action)


def _written(name: object, action: str) -> str | None:
    if not isinstance(name, (str, bytes, os.PathLike)):
        return None
    return disk.written_path(os.fsdecode(name), ".", follows=action == "change")

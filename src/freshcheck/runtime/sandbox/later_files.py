"""Asks before the old code reads a file outside its copy that was written during this run.

The new code may have written it, as it does a cache in /tmp. The old code would then give the new
code's answer, and the two would seem to be the same.
"""

from __future__ import annotations

import os
import stat
import sys
import time
from collections.abc import Sequence
from typing import Any

from ...system import disk
from .. import guard
from .line import SandboxError, ask

_REPLACING = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
_THE_KERNELS = ("/proc/", "/sys/")  # their files always have the present time


def guard_reads(since: float, harmless_folders: Sequence[str]) -> None:
    harmless = (*_THE_KERNELS, *(folder + os.sep for folder in harmless_folders))

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(args[0], int) or args[2] & _REPLACING or guard.thread.busy:
            return
        guard.thread.busy = True  # what is looked up here is no input of the app's
        try:
            path = _if_written_since(os.fsdecode(args[0]), since)
        finally:
            guard.thread.busy = False
        if path is None or path.startswith(harmless):
            return
        if path.endswith(".pyc"):  # Python then reads the source
            raise SandboxError("freshcheck: this bytecode is newer than the run.")
        ask("later_file", path=path)

    sys.addaudithook(audit)


def _if_written_since(name: str, since: float) -> str | None:
    """Its real path, or None for an older file."""
    status = None if "/site-packages/" in name else disk.status_of(name)
    if status and stat.S_ISREG(status.st_mode) and since < status.st_mtime <= time.time():
        return os.path.realpath(name)
    return None

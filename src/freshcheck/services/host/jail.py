"""Starts processes that the kernel keeps from writing and connecting, as far as it can.

Landlock and seccomp restrict one thread, and what that thread starts. So a jail is a thread that
has restricted itself, and does nothing but start processes.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from . import landlock, seccomp, syscalls


class Jail:
    """Where the kernel offers nothing, as on macOS, it starts plain processes."""

    def __init__(self, writable: Collection[Path], decide: seccomp.Decide) -> None:
        self._thread = ThreadPoolExecutor(1)
        listener = self._thread.submit(_restrict_this_thread, writable).result()
        self._doorkeeper = None if listener is None else seccomp.Doorkeeper(listener, decide)
        self.holds_files = bool(landlock.version())
        self.holds_connections = listener is not None

    def start(self, argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        return self._thread.submit(lambda: subprocess.Popen(argv, **options)).result()

    def close(self) -> None:
        self._thread.shutdown()
        if self._doorkeeper:
            self._doorkeeper.close()


def _restrict_this_thread(writable: Collection[Path]) -> int | None:
    if sys.platform != "linux":
        return None
    syscalls.forgo_new_privileges()
    if landlock.version():
        landlock.restrict_this_thread([*writable, *_devices()])
    return seccomp.filter_this_thread()


def _devices() -> list[Path]:
    """Terminals, /dev/null and the like, and the shared memory that `multiprocessing` needs."""
    found = [each for each in Path("/dev").iterdir() if not each.is_symlink()]
    folders = [each for each in found if each.name in ("pts", "shm", "dri")]
    return folders + [each for each in found if each.is_char_device()]

"""The files in /dev/shm that a sandbox's processes have made.

`multiprocessing` needs new files there, and the folder cannot be made private. So a sandbox may
make a file there in the way that temporary files are made, which fails if the name is taken. It
may change only those files, and they are removed with it.
"""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

FOLDER = Path("/dev/shm")


class SharedMemory:
    def __init__(self) -> None:
        self._made: set[Path] = set()

    def claim(self, path: Path) -> None:
        """Call before a process tries to create the file."""
        if path.parent == FOLDER and not os.path.lexists(path):
            self._made.add(path)

    def holds(self, path: Path) -> bool:
        return path in self._made

    def clear(self) -> None:
        while self._made:
            with contextlib.suppress(OSError):
                self._made.pop().unlink()

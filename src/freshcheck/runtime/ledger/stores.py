"""Folders that a library keeps for itself, such as a file cache.

A *store* is a folder that an installed package makes, or makes sure of. What that package alone
reads there is the app's data, like a row in a database. Another process of the app may fill it, and
anybody may empty it. Stores are remembered from boot to boot, since a full cache is only read.
"""

from __future__ import annotations

import contextlib
import os

from ...system import disk, store

_LIMIT = 2_000


class Stores:
    def __init__(self, project: str) -> None:
        self._project = project
        self._known: set[tuple[str, str]] | None = None  # each package with a folder
        self._readers: dict[str, set[str]] = {}

    def made(self, folder: str, package: str) -> None:
        known = self._all()
        if len(known) < _LIMIT and not self._is_in_a_store(folder, package):
            known.add((package, folder))
            with contextlib.suppress(OSError), disk.open_file(self._journal(), "ab") as journal:
                journal.write(os.fsencode(f"{package} {folder}\n"))

    def read(self, path: str, package: str) -> None:
        """Call for a file or folder in the ledger. `package` is empty for the project's code."""
        self._readers.setdefault(path, set()).add(package)

    def holds(self, path: str) -> bool:
        """Whether only the owners of the stores around it have read it."""
        readers = list(self._readers.get(path, ()))
        return bool(readers) and all(self._is_in_a_store(path, each) for each in readers)

    def _is_in_a_store(self, path: str, package: str) -> bool:
        known = self._all()
        while (package, path) not in known:
            path, name = os.path.split(path)
            if not name:
                return False
        return True

    def _all(self) -> set[tuple[str, str]]:
        if self._known is None:
            self._known = set()
            with contextlib.suppress(OSError):
                for line in os.fsdecode(disk.read(self._journal()) or b"").splitlines():
                    package, _, folder = line.partition(" ")
                    self._known.add((package, folder))
        return self._known

    def _journal(self) -> str:
        return os.path.join(store.notes_folder(), f"{self._project}.stores")

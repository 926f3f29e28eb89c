"""Folders that a library keeps for itself, such as a file cache.

A *store* is a folder that an installed package makes, or makes sure of. What that package alone
reads there is the app's data, like a row in a database. Another process of the app may fill it, and
anybody may empty it. Stores are remembered from boot to boot, since a full cache is only read.

A settings library also makes sure of its folder, and reads it at boot. So what is read at boot is
data only in a store in which the app has written a file.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from ...system import disk, store

_LIMIT = 2_000
_WRITTEN = "+"  # in place of a package, for a store in which the app has written


class Stores:
    def __init__(self, project: str) -> None:
        self._project = project
        self._known: dict[str, set[str]] | None = None  # the packages of each folder
        self._readers: dict[str, set[str]] = {}

    def made(self, folder: str, package: str) -> None:
        if len(self._all()) < _LIMIT and not self._is_in_a_store(folder, {package}):
            self._remember(folder, package)

    def will_write(self, path: str) -> None:
        for folder in self._around(path):
            if _WRITTEN not in self._all()[folder]:
                self._remember(folder, _WRITTEN)

    def read(self, path: str, package: str) -> None:
        """Call for a file or folder in the ledger. `package` is empty for the project's code."""
        self._readers.setdefault(path, set()).add(package)

    def holds(self, path: str, *, at_boot: bool = False) -> bool:
        """Whether only the owners of the stores around it have read it."""
        readers = list(self._readers.get(path, ()))
        also = {_WRITTEN} if at_boot else set()
        return bool(readers) and all(self._is_in_a_store(path, {each, *also}) for each in readers)

    def _is_in_a_store(self, path: str, marks: set[str]) -> bool:
        return any(marks <= self._all()[folder] for folder in self._around(path))

    def _around(self, path: str) -> Iterator[str]:
        """The stores that it is, or lies in."""
        known, name = self._all(), path
        while known and name:
            if path in known:
                yield path
            path, name = os.path.split(path)

    def _remember(self, folder: str, mark: str) -> None:
        self._all().setdefault(folder, set()).add(mark)
        with contextlib.suppress(OSError), disk.open_file(self._journal(), "ab") as journal:
            journal.write(os.fsencode(f"{mark} {folder}\n"))

    def _all(self) -> dict[str, set[str]]:
        if self._known is None:
            self._known = {}
            with contextlib.suppress(OSError):
                for line in os.fsdecode(disk.read(self._journal()) or b"").splitlines():
                    mark, _, folder = line.partition(" ")
                    self._known.setdefault(folder, set()).add(mark)
        return self._known

    def _journal(self) -> str:
        return os.path.join(store.notes_folder(), f"{self._project}.stores")

"""Which of the project's files have moved since the last look.

A look compares signatures, so it never depends on an event that arrives late. On Linux the
kernel's queue says which files to compare, and a look costs the same in a tree of any size.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable

from ...protocol import STATE_FOLDER
from ...system import disk, inotify, names, walk
from ...system.globs import Patterns


class Signatures:
    """The signatures of the project's files at the last look. All paths are absolute."""

    def __init__(self, root: str, ignore: Patterns) -> None:
        self._root, self._ignore = root, ignore
        self._queue = inotify.open_queue()
        self._seen: dict[str, disk.Signature | None] = {}
        self._others: set[str] = set()  # followed, though the walk may not find them
        self._polled: set[str] = set()  # events cannot vouch for these
        self._has_events = False  # for every folder
        #: Each folder of the app, with all its names.
        self.folders: dict[str, frozenset[str]] = {}
        self._walk()

    def close(self) -> None:
        if self._queue:
            self._queue.close()

    def follow(self, paths: Iterable[str]) -> list[str]:
        """Look at these too from now on. Returns the ones that are new."""
        paths = set(paths)
        new = sorted(paths - self._seen.keys())
        self._others |= paths
        self._compare(new)
        return new

    def moved(self) -> list[str]:
        """Look, and return the paths that were written, added or removed since the last look."""
        suspects = self._queue.drain() if self._queue and self._has_events else None
        if suspects is None or any(map(self._is_new, suspects)):
            return self._walk()
        return self._compare(self._polled | (suspects & self._seen.keys()))

    def _is_new(self, path: str) -> bool:
        folder, name = os.path.split(path)
        if folder not in self.folders or name in self.folders[folder] or path in self.folders:
            return False
        return not (names.is_litter(name) or name == STATE_FOLDER) and os.path.lexists(path)

    def _walk(self) -> list[str]:
        """List the project again, and return the paths that have moved."""
        watched: set[str] = set()
        while True:
            tree = walk.app_tree(self._root, self._ignore)
            self.folders = {self._absolute(each): found for each, found in tree.folders.items()}
            is_settled = self.folders.keys() <= watched or self._queue is None
            watched.update(self.folders)
            if is_settled:
                break
            # A file may have come between the listing of a folder and its watch, so list again.
            self._has_events = all(self._watch(os.path.join(f, "any")) for f in self.folders)
            if not self._has_events:
                break
        paths = {*map(self._absolute, tree.files), *self._others}
        moved = self._compare(paths | self._seen.keys())
        for gone in self._seen.keys() - paths:
            del self._seen[gone]
            self._polled.discard(gone)
        return moved

    def _compare(self, paths: Iterable[str]) -> list[str]:
        """Note the signature of each path, and return those where it is a new one."""
        moved = []
        for path in sorted(paths):
            # Watch first and compare second, so that no write falls between the two.
            is_watched = self._has_events and self._watch(path)
            status = disk.status_of(path)
            is_folder = status is not None and stat.S_ISDIR(status.st_mode)
            if is_watched and not is_folder:
                self._polled.discard(path)
            else:
                self._polled.add(path)
            now = disk.signature(status) if status else None
            if self._seen.get(path) != now:
                moved.append(path)
            self._seen[path] = now
        return moved

    def _watch(self, path: str) -> bool:
        queue = self._queue
        return queue is not None and queue.watch(path) and queue.watch_other_names(path)

    def _absolute(self, relative: str) -> str:
        return os.path.normpath(os.path.join(self._root, relative))

"""The app's own writes, which never make it stale. Somebody else's write to the same file does.

Python announces an open, a rename or a removal before it happens, and never the write itself. So
an announcement only notes how the path stood. It was written if it stands otherwise soon after.

A file that stays open can be written at any time. A change to it is the app's if a request was
running, or if the descriptor's position has moved.
"""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import time
from _thread import get_ident
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from ...system import disk, store
from . import requests

# How long after its announcement a change is still taken for that write.
_WRITE_TIME = 2.0
_IDLE_WRITE_TIME = 0.25  # outside boot and requests, for an open that changes nothing by itself
_START_TIME = 0.05  # for another thread to get from the announcement to the call
_DATABASE_ENDINGS = ("", "-journal", "-wal", "-shm")
_LIMIT = 20_000
_JOURNAL_LIMIT = 256 * 1024


class _Intent(NamedTuple):
    at: float
    before: disk.Signature | None
    replaces: bool
    author: object


class _Held(NamedTuple):
    signature: disk.Signature | None
    positions: tuple[int, ...]


class Writes:
    def __init__(self, project: str) -> None:
        self._project = project
        #: What the app has written, oldest first, and how it left each path.
        self.paths: dict[str, disk.Signature | None] = {}
        self._pending: dict[str, _Intent] = {}
        self._held: dict[str, _Held] = {}
        self._databases: set[str] = set()
        self._moved: dict[str, disk.Signature | None] = {}  # files whose folder it renamed
        self.is_loading = True

    def announce(self, path: str, *, replaces: bool) -> None:
        """`replaces` is false for an open that leaves the content as it is."""
        self._pending[path] = _Intent(time.time(), _signature(path), replaces, _author())
        if len(self._pending) > _LIMIT:
            self.settle(next(iter(self._pending)))

    def adopt(self, database: str) -> None:
        """SQLite writes unseen, so whatever happens to its files is the app's doing."""
        if database not in self._databases and len(self._databases) < _LIMIT:
            self._databases.update(database + ending for ending in _DATABASE_ENDINGS)
            self.paths[database] = _signature(database)

    def move_folder(self, old: str, new: str) -> None:
        files = (os.path.join(folder, name) for folder, _, names in os.walk(old) for name in names)
        for path in islice(files, max(0, _LIMIT - len(self._moved))):
            self._moved[new + path.removeprefix(old)] = _signature(path)
            self._moved[path] = None

    def hold_open_files(self) -> None:
        """Enter what was opened before the ledger began, or by the shell."""
        for descriptor, _ in _descriptors():
            if path := disk.path_of(descriptor):
                self._held[path] = _Held(_signature(path), _positions(path))

    def unsettled(self, inputs: Mapping[str, object]) -> list[str]:
        """The paths to `settle`. Open logs are left out, to spare a check on each request."""
        if not self._pending and self._held.keys().isdisjoint(inputs.keys()):
            return []
        return [*self._pending, *(path for path in list(self._held) if path in inputs)]

    def settle(self, path: str) -> bool:
        """Whether the app has written the path since this was last asked."""
        intent, held = self._pending.get(path), self._held.get(path)
        if intent is None and held is None:
            return False
        now, is_working = _signature(path), self.is_loading or requests.is_any_running()
        if intent is None and held and held.signature == now and not is_working:
            return False
        positions = _positions(path)
        if intent:
            ours = now != intent.before and _follows(path, intent, is_working, bool(positions))
            is_over = intent.author == _author() or time.time() - intent.at > _START_TIME
            if is_over or positions or now != intent.before:
                self._pending.pop(path, None)
        else:
            assert held
            # An editor that saves by renaming leaves the descriptor with the old file.
            is_same_file = now and held.signature and now[0] == held.signature[0]
            has_moved = bool(positions) and positions != held.positions
            ours = bool(is_same_file) and now != held.signature and (is_working or has_moved)
        if positions:
            self._held[path] = _Held(now, positions)
        else:
            self._held.pop(path, None)
        if ours:
            self.paths[path] = now
            if len(self.paths) > _LIMIT:
                self.paths.pop(next(iter(self.paths)), None)
            self._tell_siblings(path)
        return ours

    def made_or_removed(self, path: str) -> bool:
        """Whether it is by this process's doing that the path exists, or that it does not."""
        return path in self.paths and (self.paths[path] is None) == (_signature(path) is None)

    def is_as_left(self, path: str) -> bool:
        return path in self.paths and self.paths[path] == _signature(path)

    def explain(self, path: str) -> bool:
        """Whether SQLite, a renamed folder or another worker left the path as it is now."""
        if path in self._databases or self._moved.get(path, ()) == _signature(path):
            return True
        if self.is_as_left(path):
            return False  # the journal's line is this process's own
        with contextlib.suppress(OSError):
            return self._line(path) in (disk.read(self._journal()) or b"")
        return False

    def _tell_siblings(self, path: str) -> None:
        with contextlib.suppress(OSError), disk.open_file(self._journal(), "ab") as journal:
            if journal.tell() > _JOURNAL_LIMIT:
                journal.truncate(0)
            journal.write(self._line(path))

    def _journal(self) -> str:
        return os.path.join(store.notes_folder(), f"{self._project}.writes")

    def _line(self, path: str) -> bytes:
        # Workers of one server share a parent. An earlier server's removals excuse nothing.
        state = _signature(path) or os.getppid()
        return disk.digest(ascii((path, state)).encode()).encode() + b"\n"


def _author() -> object:
    return requests.current(pooled=True) or get_ident()


def _follows(path: str, intent: _Intent, is_working: bool, is_open: bool) -> bool:
    """Whether the path's last change can be the write that was announced."""
    if is_open and (intent.replaces or intent.before is None):
        return True
    if isinstance(intent.author, requests.ServedRequest) and intent.author.is_open:
        return True
    allowed = _WRITE_TIME if intent.replaces or is_working else _IDLE_WRITE_TIME
    return (disk.changed_at(path) or intent.at) <= intent.at + allowed


def _signature(path: str) -> disk.Signature | None:
    status = disk.status_of(path) or disk.own_status_of(path)
    return disk.signature(status) if status else None


def _positions(path: str) -> tuple[int, ...]:
    """Where each descriptor stands that has the file open for writing."""
    status = disk.status_of(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return ()
    positions = []
    for descriptor, opened in _descriptors():
        if os.path.samestat(opened, status):
            with contextlib.suppress(OSError):
                positions.append(os.lseek(descriptor, 0, os.SEEK_CUR))
    return tuple(positions)


def _descriptors() -> Iterator[tuple[int, os.stat_result]]:
    """The regular files that this process has open for writing."""
    if sys.platform == "win32":
        return
    import fcntl

    for descriptor in map(int, disk.names_in("/dev/fd")):
        try:
            status, flags = os.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL)
        except OSError:
            continue
        if stat.S_ISREG(status.st_mode) and flags & (os.O_WRONLY | os.O_RDWR):
            yield descriptor, status

"""The app's own writes, which never make it stale. Somebody else's write to the same file does."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections import deque

from . import disk, store

# An open is announced before the write that follows it. A change much later is not that write.
_WRITE_TIME = 2.0
_LIMIT = 20_000
_JOURNAL_LIMIT = 256 * 1024


class Writes:
    def __init__(self, project: str) -> None:
        self._project = project
        self.paths: dict[str, None] = {}  # an ordered set, so that the oldest can be dropped
        self._pending: dict[str, float] = {}
        self._wholly: set[str] = set()
        self.untold: deque[str] = deque(maxlen=_LIMIT)  # see `share`

    def announce(self, path: str) -> None:
        self.paths[path] = None
        self._pending[path] = time.time()
        self.untold.append(path)
        if len(self.paths) > _LIMIT:
            oldest = next(iter(self.paths))
            self.paths.pop(oldest, None)
            self._pending.pop(oldest, None)

    def adopt(self, path: str) -> None:
        """A database, or a tree being removed: whatever happens there is the app's doing."""
        if path not in self._wholly:  # Django connects anew for each request
            self.announce(path)
        if len(self._wholly) < _LIMIT:
            self._wholly.add(path)

    def share(self) -> None:
        """Tell the other workers of the latest writes: one of them may have read those files."""
        for path in {self.untold.popleft() for _ in range(len(self.untold))}:
            at, changed = self._pending.get(path), disk.changed_at(path)
            if at and changed and abs(changed - at) <= _WRITE_TIME:
                self._tell_siblings(path)

    def settle(self, path: str) -> bool:
        """Whether the file's present content comes from a write announced here."""
        at = self._pending.get(path)
        if at is None:
            return False
        if is_open_for_writing(path):
            self._pending[path] = time.time()
            return True
        self._pending.pop(path, None)
        ours = (disk.changed_at(path) or at) <= at + _WRITE_TIME
        if ours:
            self._tell_siblings(path)
        return ours

    def explain(self, path: str) -> bool:
        """Whether the app, in this worker or another, left the path as it is now."""
        adopted = any(
            path == own or path.startswith((own + "-", own + os.sep)) for own in list(self._wholly)
        )
        if adopted or is_open_for_writing(path):
            return True
        with contextlib.suppress(OSError):
            return self._line(path) in (disk.read(self._journal()) or b"")
        return False

    def _tell_siblings(self, path: str) -> None:
        with contextlib.suppress(OSError), open(self._journal(), "ab") as journal:
            if journal.tell() > _JOURNAL_LIMIT:
                journal.truncate(0)
            journal.write(self._line(path))

    def _journal(self) -> str:
        return os.path.join(store.user_folder(), f"{self._project}.writes")

    def _line(self, path: str) -> bytes:
        # Workers of one server share a parent. An earlier server's removals excuse nothing.
        status = disk.status_of(path)
        state = disk.signature(status) if status else os.getppid()
        return disk.digest(ascii((path, state)).encode()).encode() + b"\n"


def is_open_for_writing(path: str) -> bool:
    status = disk.status_of(path)
    if status is None or sys.platform == "win32":
        return False
    import fcntl

    with contextlib.suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with contextlib.suppress(OSError):
                if os.path.samestat(os.fstat(descriptor), status) and (
                    fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR)
                ):
                    return True
    return False

"""The ledger's entries, and the rule that turns them into a state.

A file can be taken more than once: by an import, by a loader that memoises it, by a route that
reads it on each request. Each taker is a *holder* of the content it got, until that same code
takes the file again for the same key (see `caches`).
An input is at fault when any holder's content is not the disk's. How
firmly the holder keeps it decides what the fault means:

    KEPT     a module, or taken at boot                  stale
    MAYBE    taken while serving, so perhaps cached      unknown
    UNSEEN   perhaps taken by C code or a program        unknown
    GUESSED  perhaps taken before the ledger began       unknown
    PASSING  streamed to a client and dropped            no fault
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable
from types import CodeType
from typing import NamedTuple

from ...protocol import Kind
from ...stamp import State
from ...system import disk
from . import bytecode

DOUBTFUL = "doubtful"  # in place of a digest: it changed about when it was taken


class Grip(enum.IntEnum):
    PASSING = 0
    GUESSED = 1
    UNSEEN = 2
    MAYBE = 3
    KEPT = 4

    @property
    def state(self) -> State:
        return State.STALE if self is Grip.KEPT else State.UNKNOWN


class Holder(NamedTuple):
    digest: str
    grip: Grip
    at: float
    code: CodeType | None = None  # what ran, if it was not compiled from the source at `digest`


class Content:
    """A module, a file or a native library, or the lack of one."""

    __slots__ = ("holders", "kind", "missed", "path")

    def __init__(self, path: str, kind: Kind) -> None:
        self.path, self.kind = path, kind
        self.holders: dict[Hashable, Holder] = {}
        #: Digests that somebody else's edit outdated. Appending to the file does not mend that.
        self.missed: set[str] = set()

    def outdated(self, now: str) -> Holder | None:
        """The firmest holder of something other than what the disk holds now."""
        behind = [holder for holder in list(self.holders.values()) if not self._holds(holder, now)]
        return max(behind, key=lambda holder: holder.grip, default=None)

    def _holds(self, holder: Holder, now: str) -> bool:
        if holder.code is not None:
            return now != holder.digest and holder.code == _compiled(self.path)
        if holder.digest == disk.PRESENT:
            return now != disk.ABSENT
        return holder.digest == now or holder.grip is Grip.PASSING


def reason(kind: Kind, holder: Holder, now: str) -> str:
    if holder.grip is Grip.UNSEEN:
        return "changed; C code or another program may have read it, which freshcheck cannot see"
    if holder.digest == DOUBTFUL:
        return "changed during boot, before freshcheck was imported"
    if holder.digest == disk.ABSENT:
        event = "created after the process looked for it"
    else:
        verb = {disk.ABSENT: "deleted", disk.UNREADABLE: "made unreadable"}.get(now, "changed")
        taken = {Kind.MODULE: "imported", Kind.LIBRARY: "loaded"}.get(kind, "read")
        event = f"{verb} after it was {taken}"
        if holder.grip is Grip.GUESSED:
            return f"{verb}; it may have been read before freshcheck was imported"
    if holder.grip is Grip.MAYBE:
        return f"{event} while serving; the old result may be cached"
    return event if kind is not Kind.FILE else f"{event} at boot"


class Scan(NamedTuple):
    """One look at a folder. `matches` says if the scan could have used a path below it."""

    names: frozenset[str]
    matches: Callable[[str], bool]
    grip: Grip
    at: float


class Link(NamedTuple):
    """A symlink, and where it led when it was resolved."""

    target: str
    grip: Grip
    at: float
    inherited: bool  # it led to the working folder, which a reload keeps


class Dependency(NamedTuple):
    """An installed module. There are too many to hash at boot, so it goes by its signature."""

    signature: disk.Signature | None
    at: float

    def is_unchanged(self, path: str) -> bool:
        status = disk.status_of(path)
        if status is None or self.signature is None:
            return False
        if disk.signature(status)[:3] == self.signature[:3] and (
            # Installers hard-link one file into many environments, and each link moves its ctime.
            status.st_ctime_ns == self.signature[3] or not path.endswith(".py")
        ):
            return True
        # The cache, if it is still the one from the import, tells what the old content was.
        cache = bytecode.cache_of(path) if path.endswith(".py") else b""
        if not cache:
            return disk.signature(status)[:3] == self.signature[:3] and status.st_nlink > 1
        old = cache.startswith(bytecode.header_for(*self.signature[1:3]))
        return old and bytecode.code_in(cache) == _compiled(path)


def _compiled(path: str) -> CodeType | None:
    return bytecode.compile_quietly(disk.read(path), path)

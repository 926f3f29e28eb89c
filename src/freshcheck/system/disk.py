"""What a path holds right now, as a digest, at the price of one `stat` when nothing has moved."""

from __future__ import annotations

import hashlib
import json
import os
import stat
import sys
import time
from collections.abc import Iterable
from os import stat as _stat  # bound before the observer wraps it

#: Bound now, since a test may mock the built-in while a canary fires or a module is imported.
open_file = open

ABSENT = "absent"
PRESENT = "present"  # in place of a digest: only the file's existence was asked about
UNREADABLE = "unreadable"
SPECIAL = "special"  # a folder, a pipe or a device

#: A larger file is told by its size and times alone.
HASH_LIMIT = 64 * 1024 * 1024

# File times come from a coarse clock, two seconds at worst, so a second write can leave the
# signature as it was. A digest taken that soon after a write is not reused.
_SETTLED_NS = 2_000_000_000

Signature = tuple[int, int, int, int]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def tree_digest(files: Iterable[tuple[str, str]]) -> str:
    """One short digest for pairs of path and digest. A stamp's `build` is two of these."""
    return digest(ascii(sorted(files)).encode())[:16]


def signature(status: os.stat_result) -> Signature:
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def is_settled(taken: Signature, now_ns: int) -> bool:
    """Whether another write from `now_ns` on is sure to change the signature."""
    return now_ns - max(taken[2:]) > _SETTLED_NS


def status_of(path: str) -> os.stat_result | None:
    try:
        return _stat(path)
    except (OSError, ValueError):
        return None


def own_status_of(path: str) -> os.stat_result | None:
    """For a symlink, that of the link itself."""
    try:
        return _stat(path, follow_symlinks=False)
    except OSError:
        return None


def changed_at(path: str) -> float | None:
    """When the path last came to hold something else. Unlike mtime, no copy can backdate it."""
    try:
        link = _stat(path, follow_symlinks=False)
        target = _stat(path) if stat.S_ISLNK(link.st_mode) else link
    except OSError:
        return None
    # On Windows ctime is the time of creation.
    return max(link.st_ctime, target.st_ctime, target.st_mtime if os.name == "nt" else 0)


def path_of(descriptor: int) -> str | None:
    """Where an open file or folder lies, on each platform that will say."""
    try:
        if sys.platform == "darwin":
            import fcntl

            return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
        return os.readlink(f"/proc/self/fd/{descriptor}")
    except (OSError, ValueError):
        return None


def real_folder(path: str) -> str:
    """Its one true name. macOS opens a folder by any case or composition, which realpath keeps."""
    path = os.path.realpath(path)
    if sys.platform != "darwin":
        return path
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return path
    try:
        return path_of(descriptor) or path
    finally:
        os.close(descriptor)


def written_path(name: str, start: str, *, follows: bool) -> str | None:
    """The real path that a write to `name`, from the folder `start`, would change.

    `follows` says whether the write goes through a link at the end. None for the kernel's own
    files, which are another thing in each process.
    """
    plain = os.path.normpath(name)
    if plain.startswith(("/dev/", "/proc/")) and not plain.startswith("/dev/shm/"):
        return None
    path = os.path.join(start, name)
    folder, last = os.path.split(path.rstrip(os.sep))
    if follows or last in (".", ".."):
        return os.path.realpath(path)
    return os.path.join(os.path.realpath(folder), last)


def names_in(folder: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except OSError:
        return frozenset()


def read(path: str) -> bytes | None:
    try:
        with open_file(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return None


def read_text(path: str) -> str:
    """A text file as people save it, with any BOM and line ending. Empty if it is unreadable."""
    return text_of(read(path) or b"", "replace").replace("\r\n", "\n").replace("\r", "\n")


def text_of(content: bytes, errors: str = "strict") -> str:
    """A file's content as text: UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    return content.decode(json.detect_encoding(content), errors)


class Disk:
    """Digests of files, remembered for as long as their signatures stand."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[Signature, str]] = {}

    def digest(self, path: str) -> str:
        try:
            status = _stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return ABSENT
        except (OSError, ValueError):
            return UNREADABLE
        if not stat.S_ISREG(status.st_mode):
            return SPECIAL
        now = signature(status)
        known = self._known.get(path)
        if known and known[0] == now:
            return known[1]
        if status.st_size > HASH_LIMIT:
            return digest(repr(now).encode())
        settled = is_settled(now, time.time_ns())
        content = read(path)
        if content is None:
            return UNREADABLE
        result = digest(content)
        if settled:
            self._known[path] = (now, result)
        return result

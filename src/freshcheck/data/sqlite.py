"""Copies a SQLite database as of one moment, even while it is being written in WAL mode."""

from __future__ import annotations

import contextlib
import os
import shutil
import sqlite3
import time
from pathlib import Path

from ..errors import NoSandboxError
from .limits import require_small

SIDE_FILES = ("-wal", "-shm", "-journal")
_HEADER = b"SQLite format 3\0"
_SMALLEST_PAGE = 512
_PATIENCE = 5.0


def is_database(path: str, size: int) -> bool:
    if size == 0 or size % _SMALLEST_PAGE:
        return False
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(len(_HEADER)) == _HEADER
    except OSError:
        return False


def is_left_by_a_reader(name: str, size: int) -> bool:
    """Whether it is a side file that comes and goes although no row changes."""
    return name.endswith("-shm") or (name.endswith("-wal") and size == 0)


def copy(source: Path, target: Path, limit: int) -> None:
    """Nothing is written to the source, or beside it. The copy gets its time."""
    log = Path(f"{source}-wal")
    try:
        require_small(str(source), source.stat().st_size, limit)
        before = source.stat().st_mtime_ns
        # Even a reader makes the side files of a database in WAL mode, if nobody has it open.
        if not _copy_at_rest(source, target):
            _back_up(source, target)
        written = max(before, log.stat().st_mtime_ns if log.exists() else 0)
        os.utime(target, ns=(written, written))
    except (sqlite3.Error, OSError) as error:
        target.unlink(missing_ok=True)
        raise NoSandboxError(
            f"The sandbox cannot copy the SQLite database {source}: {error}.",
            next="Let its writer finish or repair it, or use --empty.",
        ) from None


def _copy_at_rest(source: Path, target: Path) -> bool:
    """Copy its bytes. False if a writer may have been at work, so that they cannot be trusted."""

    def is_in_use() -> bool:
        return any(os.path.exists(f"{source}{ending}") for ending in ("-wal", "-journal"))

    before = source.stat().st_mtime_ns
    if is_in_use():
        return False
    shutil.copyfile(source, target)
    if is_in_use() or source.stat().st_mtime_ns != before:
        target.unlink()
        return False
    return True


def _back_up(source: Path, target: Path) -> None:
    deadline = time.monotonic() + _PATIENCE

    def give_up_if_locked(status: int, remaining: int, total: int) -> None:
        is_busy = status in (5, 6)  # SQLITE_BUSY and SQLITE_LOCKED, which `backup` retries for ever
        if is_busy and time.monotonic() > deadline:
            raise sqlite3.OperationalError("it stays locked")

    with (
        contextlib.closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)) as reader,
        contextlib.closing(sqlite3.connect(target)) as writer,
    ):
        writer.execute("pragma synchronous = off")
        reader.backup(writer, progress=give_up_if_locked)

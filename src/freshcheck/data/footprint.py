"""Tells whether the files in a sandbox's folders have changed, other than by a log that grew."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Hashable, Iterator
from pathlib import Path

from .. import protocol
from . import sqlite


class FileFootprint:
    def __init__(self, *folders: Path) -> None:
        self._folders = folders
        self._log_sizes: dict[str, int] = {}
        self._cut_logs = 0  # how often a log was found shorter than before, or gone

    def take(self) -> Hashable:
        """Equal to the last value if nothing has changed but what a mere read may write."""
        files, log_sizes = set(), {}
        for folder in self._folders:
            for path, status in _files(folder):
                if path.endswith(".log"):
                    log_sizes[path] = status.st_size
                elif not sqlite.is_left_by_a_reader(path, status.st_size):
                    files.add((path, status.st_size, status.st_mtime_ns))
        if any(log_sizes.get(path, 0) < size for path, size in self._log_sizes.items()):
            self._cut_logs += 1
        self._log_sizes = log_sizes
        return frozenset(files), self._cut_logs


def _files(folder: Path | str) -> Iterator[tuple[str, os.stat_result]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name in ("__pycache__", protocol.STATE_FOLDER):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _files(entry.path)
                continue
            with contextlib.suppress(OSError):
                yield entry.path, entry.stat(follow_symlinks=False)

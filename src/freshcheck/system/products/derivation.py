"""One product with one of its sources, and the rule for when the product is behind.

Content decides wherever the product holds enough to compare. Otherwise the product is behind if
the source is newer, as `make` has it.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...protocol import ENV_ORIGINAL
from .. import disk, root

_CHECKOUT_NS = 10 * 10**9  # how far apart git may write two files of one checkout


class Project(NamedTuple):
    """Where sources are looked for. `files` are relative to `root`."""

    root: str
    files: Sequence[str]

    def absolute(self, relative: str) -> str:
        return os.path.normpath(os.path.join(self.root, relative))


class Derivation(NamedTuple):
    """Both paths are absolute."""

    product: str
    source: str
    #: Whether the product holds the source as it is now. None where the content cannot tell.
    matches: Callable[[], bool | None] = lambda: None

    def is_source_newer(self) -> bool:
        product, source = disk.status_of(self.product), disk.status_of(self.source)
        if product is None or source is None or source.st_mtime_ns <= product.st_mtime_ns:
            return False
        return not _came_with_one_checkout(self.source, product, source)


def _came_with_one_checkout(path: str, product: os.stat_result, source: os.stat_result) -> bool:
    """Git writes files in the order of their names, and notes each one's time in its index."""
    if source.st_mtime_ns - product.st_mtime_ns > _CHECKOUT_NS:
        return False
    index = _git_index(os.environ.get(ENV_ORIGINAL) or os.path.dirname(path))
    return _as_in_an_index(product) in index and _as_in_an_index(source) in index


def _as_in_an_index(status: os.stat_result) -> bytes:
    seconds, nanoseconds = divmod(status.st_mtime_ns, 10**9)
    return struct.pack(">II", seconds & 0xFFFFFFFF, nanoseconds)


def _git_index(folder: str) -> bytes:
    top = root.git_root(folder)
    if top is None:
        return b""
    pointer = disk.read_text(os.path.join(top, ".git"))  # a file, in a worktree or a submodule
    git_folder = pointer.removeprefix("gitdir:").strip() or ".git"
    return disk.read(os.path.join(top, git_folder, "index")) or b""

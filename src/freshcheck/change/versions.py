"""What a path held at some moment."""

from __future__ import annotations

import os
import stat
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import NamedTuple

from ..system import disk, names

#: Larger files are kept neither in memory nor in a snapshot. Python is always read.
CONTENT_LIMIT = 1024 * 1024


class Version(NamedTuple):
    """A file's content, as far as it was read. With no digest or signature it equals no other."""

    digest: str = ""
    content: bytes | None = None  # for a symlink, its target
    signature: tuple[int, int] | None = None  # size and mtime
    link: bool = False

    @classmethod
    def of(cls, content: bytes, *, link: bool = False) -> Version:
        return cls(disk.digest(content), content, link=link)

    @classmethod
    def on_disk(cls, file: Path, *, read: bool) -> Version:
        try:
            status = file.lstat()
            if stat.S_ISLNK(status.st_mode):
                return cls.of(os.fsencode(os.readlink(file)), link=True)
        except OSError:
            return ABSENT
        if not stat.S_ISREG(status.st_mode):
            return ABSENT
        signature = (status.st_size, status.st_mtime_ns)
        if not read:
            return cls(signature=signature)
        if status.st_size > CONTENT_LIMIT and not names.is_python(file.name):
            return cls(disk.Disk().digest(str(file)), signature=signature)
        content = disk.read(str(file))
        return cls(disk.UNREADABLE if content is None else disk.digest(content), content, signature)

    @property
    def exists(self) -> bool:
        return self.digest != disk.ABSENT

    def equals(self, other: Version) -> bool:
        if self.digest and other.digest:
            return (self.digest, self.link) == (other.digest, other.link)
        return self.signature is not None and self.signature == other.signature


ABSENT = Version(disk.ABSENT)


def tree_key(versions: Mapping[str, Version]) -> Hashable:
    """Equal for two trees that differ from the working tree in the same way."""
    return frozenset((path, version.digest) for path, version in versions.items())

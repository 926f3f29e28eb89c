"""A private copy of the working tree, with its git-ignored files, for a sandbox to run in.

Files are copied, not checked out. So they have the very bytes and times that the dev server sees,
whatever line endings or filters apply, and git's index is not involved. Installed packages are only
linked, and a sandbox cannot write through a link that leads out of its copy.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
import stat
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from ..change.versions import Version
from ..errors import NoSandboxError
from ..system import catalogs, disk, names, store
from ..system.root import git_root
from . import sqlite

_PACKAGE_FOLDERS = ("site-packages", "__pypackages__")
# Tools make these anew. pytest's bytecode would keep the working tree's file names.
_LEFT_OUT = re.compile(r"\.freshcheck|\.(mypy|ruff|pytest)_cache|.*-pytest-[\w.]+\.pyc")
_MOST_NEIGHBOURS = 1000
_THREADS = 4


@dataclass
class Listing:
    """What a copy is made of. Paths are relative to the top of the repository."""

    folders: list[str] = field(default_factory=list)  # parents first
    files: dict[str, os.stat_result] = field(default_factory=dict)
    databases: dict[str, os.stat_result] = field(default_factory=dict)  # SQLite's
    links: list[str] = field(default_factory=list)
    borrowed: list[str] = field(default_factory=list)  # linked to, and not copied


class TreeCopy:
    """`root` is the project's root in the copy, which takes in the whole repository."""

    def __init__(self, real_root: Path, folder: Path) -> None:
        self.real_root, self._folder = real_root, folder
        self.real_top = Path(git_root(str(real_root)) or real_root)
        self.top = folder / self.real_top.name
        self.root = self.top / real_root.relative_to(self.real_top)
        self._borrowed: list[str] = []

    def make(
        self,
        versions: Mapping[str, Version],
        copy_database: Callable[[Path, Path], None] | None,
        limit: int,
    ) -> None:
        """`versions` replace the working tree's files. `limit` is in megabytes.

        With no `copy_database`, SQLite files are left out.
        """
        try:
            listing = _listed(self.real_top)
            if copy_database is None:
                listing.databases.clear()
            self._require_room(listing, limit)
            self._borrowed = listing.borrowed
            self._fill(listing)
            if copy_database:
                for name in listing.databases:
                    copy_database(self.real_top / name, self.top / name)
            self._put_in(versions)
        except OSError as error:
            temporary = self._folder.parents[2]  # above the run's folder and the sandbox's
            raise NoSandboxError(
                f"The project could not be copied to {temporary}: {error.strerror}.",
                next="Free some space there, or set TMPDIR to a folder that has more.",
            ) from None

    def remove(self) -> None:
        remove_folder(self._folder)

    def link_beside(self, paths: Iterable[Path]) -> None:
        """So that a path such as `../shared` leads where it does from the working tree."""
        parent = self.real_top.parent
        for path in (each for each in paths if parent in each.parents):
            name = path.relative_to(parent).parts[0]
            with contextlib.suppress(FileExistsError):
                (self._folder / name).symlink_to(parent / name)

    def link_repository(self) -> None:
        """For an app that asks git for its version. Only where the kernel keeps it read-only."""
        if (self.real_top / ".git").exists():
            (self.top / ".git").symlink_to(self.real_top / ".git")

    def moved(self, text: str) -> str:
        """With each full path into the working tree turned into the copy's."""

        def move(match: re.Match[str]) -> str:
            rest = text[match.end() + 1 :]
            for name in self._borrowed:
                if re.match(rf"{re.escape(name)}(?![\w.-])", rest):
                    return match[0]
            return str(self.top)

        return re.sub(rf"(?<![\w.]){re.escape(str(self.real_top))}(?![\w.-])", move, text)

    def unmoved(self, text: str) -> str:
        """With each path into the copy, or beside it, turned into the real one."""
        return text.replace(f"{self._folder}{os.sep}", os.path.join(self.real_top.parent, ""))

    def _require_room(self, listing: Listing, limit: int) -> None:
        sizes: Counter[str] = Counter()
        for name, status in (*listing.files.items(), *listing.databases.items()):
            sizes[name.partition("/")[0]] += status.st_size
        total = sum(sizes.values())
        if total > limit * 1_000_000:
            name, size = sizes.most_common(1)[0]
            raise NoSandboxError(
                f"The project has {total / 1e6:.0f} MB, of which {size / 1e6:.0f} MB are in "
                f"{name}, and a sandbox copies up to {limit} MB.",
                next="Raise `sandbox-max-mb`, or move what the app only reads out of the "
                "repository and leave a link to it.",
            )
        if total > shutil.disk_usage(self._folder.parent).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _fill(self, listing: Listing) -> None:
        self.top.mkdir(parents=True)
        beside = sorted(disk.names_in(str(self.real_top.parent)))[:_MOST_NEIGHBOURS]
        self.link_beside(self.real_top.parent / name for name in beside)
        for name in listing.folders:
            os.mkdir(f"{self.top}/{name}")
        files = list(listing.files.items())
        share = len(files) // _THREADS + 1
        parts = [files[start : start + share] for start in range(0, len(files), share)]
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(self._copy_files, parts))
        for name in listing.borrowed:
            (self.top / name).symlink_to(self.real_top / name)
        for name in listing.links:
            with contextlib.suppress(FileNotFoundError):
                self._link(name, os.readlink(self.real_top / name))
        for name in filter(names.holds_variables, listing.files):
            self._move_variables(self.top / name)

    def _copy_files(self, files: Iterable[tuple[str, os.stat_result]]) -> None:
        for name, status in files:
            # What has gone since, or what the user cannot read, the app cannot read either.
            with contextlib.suppress(FileNotFoundError, PermissionError):
                _copy_file(f"{self.real_top}/{name}", f"{self.top}/{name}", status)

    def _link(self, name: str, target: str) -> None:
        """A link within the repository stays within the copy. Any other leads where it did."""
        leads_to = Path(os.path.normpath((self.real_top / name).parent / target))
        if not leads_to.is_relative_to(self.real_top):
            target = str(leads_to)
        elif os.path.isabs(target):
            target = str(self.top / leads_to.relative_to(self.real_top))
        (self.top / name).symlink_to(target)

    def _move_variables(self, env_file: Path) -> None:
        text = os.fsdecode(disk.read(str(env_file)) or b"")
        if self.moved(text) != text:
            store.write(str(env_file), os.fsencode(self.moved(text)))

    def _put_in(self, versions: Mapping[str, Version]) -> None:
        prefix = self.root.relative_to(self.top)
        files = {os.path.normpath(prefix / path): version for path, version in versions.items()}
        modes = {}
        for name in files:
            if self._is_in_the_copy(name) and (status := disk.status_of(f"{self.top}/{name}")):
                modes[name] = stat.S_IMODE(status.st_mode)
            self._take_out(name)
        now = time.time_ns()  # one for all, so that no source is newer than its product
        for name, version in files.items():
            if version.content is not None:
                self._write(name, version.content, version.link, modes.get(name))
                os.utime(self.top / name, ns=(now, now), follow_symlinks=False)
        _compile_catalogs(self.top / name for name in files)
        self.root.mkdir(parents=True, exist_ok=True)

    def _is_in_the_copy(self, name: str) -> bool:
        """False if a link on the way may lead elsewhere."""
        return not any((self.top / folder).is_symlink() for folder in Path(name).parents[:-1])

    def _take_out(self, name: str) -> None:
        """With its bytecode, and the folders that it leaves empty."""
        file = self.top / name
        if not self._is_in_the_copy(name) or not os.path.lexists(file):
            return
        if file.is_dir() and not file.is_symlink():
            remove_folder(file)
        else:
            file.unlink()
        if file.suffix == ".py":
            remove_folder(file.with_name("__pycache__"))
        with contextlib.suppress(OSError):
            for folder in Path(name).parents[:-1]:
                (self.top / folder).rmdir()

    def _write(self, name: str, content: bytes, is_link: bool, mode: int | None) -> None:
        file = self.top / name
        for folder in reversed(Path(name).parents[:-1]):
            if (self.top / folder).is_symlink() or (self.top / folder).is_file():
                (self.top / folder).unlink()
            (self.top / folder).mkdir(exist_ok=True)
        if is_link:
            self._link(name, os.fsdecode(content))
            return
        file.write_bytes(content)
        file.chmod(0o755 if content.startswith(b"#!") else mode or 0o644)
        if names.holds_variables(name):
            self._move_variables(file)


def _listed(top: Path) -> Listing:
    listing = Listing()
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        for entry in _entries(f"{top}/{prefix}"):
            name = prefix + entry.name
            if name == ".git" or _LEFT_OUT.fullmatch(entry.name):
                continue
            if entry.is_symlink():
                listing.links.append(name)
            elif entry.is_file():
                with contextlib.suppress(FileNotFoundError):
                    listing.files[name] = entry.stat()
            elif entry.is_dir() and _is_borrowed(entry, prefix):
                listing.borrowed.append(name)
            elif entry.is_dir():
                listing.folders.append(name)
                waiting.append(name + "/")
    for name, status in list(listing.files.items()):
        if sqlite.is_database(f"{top}/{name}", status.st_size):
            listing.databases[name] = status
            for ending in ("", *sqlite.SIDE_FILES):
                listing.files.pop(name + ending, None)
    return listing


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    """Of node_modules, the caches are left out: bundlers make them there anew."""
    is_packages = folder.endswith("/node_modules/")
    with contextlib.suppress(FileNotFoundError, PermissionError), os.scandir(folder) as entries:
        for entry in entries:
            if not (is_packages and entry.name.startswith((".cache", ".vite"))):
                yield entry


def _is_borrowed(folder: os.DirEntry[str], prefix: str) -> bool:
    """Whether it holds installed packages, or is another worktree of the repository."""
    if folder.name in _PACKAGE_FOLDERS or f"/{prefix}".endswith("/node_modules/"):
        return True
    if any(os.path.exists(f"{folder.path}/{sign}") for sign in names.ENVIRONMENT_SIGNS):
        return True
    return os.path.isfile(f"{folder.path}/.git") and "/worktrees/" in disk.read_text(
        f"{folder.path}/.git"
    )


def _copy_file(source: str, target: str, status: os.stat_result) -> None:
    """With its mode and its time. On Linux, a file system that can clone a file does so."""
    if sys.platform != "linux":
        shutil.copy2(source, target)
        return
    reader = os.open(source, os.O_RDONLY)
    try:
        writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o777)
        try:
            _copy_content(reader, writer, status.st_size)
            os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
        finally:
            os.close(writer)
    finally:
        os.close(reader)


def _copy_content(reader: int, writer: int, left: int) -> None:
    """`shutil.copy2` makes five times as many system calls for a small file, and never clones."""
    while left > 0:
        try:
            copied = os.copy_file_range(reader, writer, left)
        except (OSError, AttributeError):  # between two file systems, or in conda's Python
            copied = os.sendfile(writer, reader, None, left)
        left = left - copied if copied else 0


def _compile_catalogs(old_files: Iterable[Path]) -> None:
    """The copy has today's git-ignored `.mo` files, which hold the new translations."""
    for source in (file for file in old_files if file.suffix == ".po" and file.exists()):
        compiled = source.with_suffix(".mo")
        is_own = compiled.exists() and not compiled.is_symlink()
        if is_own and catalogs.is_unbuilt(str(source)) and shutil.which("msgfmt"):
            subprocess.run(["msgfmt", "-o", compiled, source], capture_output=True, check=False)


def remove_folder(folder: Path) -> None:
    """Links are not followed. The app may have made some of its folders read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists() or folder.is_symlink():
        return
    for parent, subfolders, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in subfolders):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)

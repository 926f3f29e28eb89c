"""Read which files of the working tree differ from a revision."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..errors import UsageError
from ..system import disk, names
from ..system.globs import Patterns
from ..system.names import Role
from . import filters
from .git import LINK, SUBMODULE, Blob, Repository
from .versions import ABSENT, CONTENT_LIMIT, Version


class Entry(NamedTuple):
    """A path whose bytes differ from the base."""

    blob: Blob | None
    old: Version  # filled in for Python only; see `Tree.old_content` for the exact bytes
    new: Version
    role: Role


@dataclass(frozen=True)
class Tree:
    """The working tree, as the files in which it differs from a revision.

    Paths are relative to the project's root. The rest of the repository is under `../`.
    """

    repository: Repository
    root: Path
    prefix: str  # from the top of the repository to the root
    base: str | None  # as the user gave it
    revision: str | None
    ignore: Patterns
    entries: dict[str, Entry] = field(default_factory=dict)
    submodules: list[str] = field(default_factory=list)  # those that differ
    environments: list[str] = field(default_factory=list)  # those that git does not ignore
    _stored: dict[Blob, bytes] = field(default_factory=dict)
    _filtered: dict[str, bool] = field(default_factory=dict)

    def from_top(self, path: str) -> str:
        if self.prefix == ".":
            return path
        return posixpath.relpath(f"/{path}", f"/{self.prefix}")

    def to_top(self, path: str) -> str:
        return posixpath.normpath(f"{self.prefix}/{path}")

    def file(self, path: str) -> Path:
        return self.repository.top / self.to_top(path)

    def current(self, path: str) -> Version:
        """What the working tree has there, whether or not it differs."""
        entry = self.entries.get(path)
        return entry.new if entry else Version.on_disk(self.file(path), read=True)

    def is_carried(self, path: str) -> bool:
        """Whether a copy of the old tree gets today's version of the file, as it does of data."""
        entry = self.entries.get(path)
        tracked = entry.blob is not None if entry else os.path.lexists(self.file(path))
        return names.is_carried(path, tracked=tracked, ignore=self.ignore)

    def versions(self, blobs: Mapping[str, Blob | None]) -> dict[str, Version]:
        """What a commit has at these paths. Only Python and templates are fetched."""
        compared = {p: blob for p, blob in blobs.items() if blob and names.can_hold_canaries(p)}
        self._fetch(list(compared.values()))
        self.find_filters(compared)
        found = {path: Version() if blob else ABSENT for path, blob in blobs.items()}
        for path, blob in compared.items():
            if self._is_filtered(path, blob):
                found[path] = Version.of(self._unfiltered(path, blob))
            else:
                found[path] = Version.of(self._stored[blob], link=blob.mode == LINK)
        return found

    def old_content(self, path: str) -> Version:
        """The bytes that a differing path had on disk at the base."""
        entry = self.entries[path]
        if entry.blob is None:
            return ABSENT
        self._fetch([entry.blob])
        stored, now = self._stored[entry.blob], entry.new.content
        if entry.blob.mode == LINK:
            return Version.of(stored, link=True)
        if self._is_filtered(path, entry.blob):
            return Version.of(self._unfiltered(path, entry.blob))
        # Under autocrlf, a file that was written with bare newlines keeps them on disk, though
        # a checkout would convert them.
        if now is None or b"\r" in now or b"\0" in stored:
            return Version.of(self.repository.checked_out(self.to_top(path), entry.blob))
        return Version.of(stored)

    def holds(self, path: str, blob: Blob | None, version: Version) -> bool:
        """Whether a version is known to be that file of a commit."""
        content = version.content
        if blob is None or content is None or version.link != (blob.mode == LINK):
            return blob is None and not version.exists
        if self._is_filtered(path, blob):
            return blob.holds(self.repository.cleaned(self.to_top(path), content))
        if blob.holds(content):
            return True
        if b"\r\n" not in content or not blob.holds(content.replace(b"\r\n", b"\n")):
            return False
        return self.repository.checked_out(self.to_top(path), blob) == content

    def find_filters(self, paths: Iterable[str]) -> None:
        """Ask git about many paths in one call."""
        unknown = {path: self.to_top(path) for path in paths if path not in self._filtered}
        filtered = self.repository.filtered(unknown.values())
        self._filtered.update({path: name in filtered for path, name in unknown.items()})

    def _is_filtered(self, path: str, blob: Blob) -> bool:
        self.find_filters([path])
        return self._filtered[path] and blob.mode != LINK

    def _unfiltered(self, path: str, blob: Blob) -> bytes:
        now = disk.read(str(self.file(path)))
        return filters.as_on_disk(self.repository, self.to_top(path), blob, now)

    def _fetch(self, blobs: list[Blob]) -> None:
        self._stored.update(self.repository.contents(b for b in blobs if b not in self._stored))


def read_tree(root: Path, *, base: str | None = None, ignore: Sequence[str] = ()) -> Tree | None:
    """The working tree against `base`, by default HEAD. None outside git. Nothing is written."""
    repository = Repository.around(root)
    if repository is None:
        if base is not None:
            raise UsageError(
                f"There is no revision {base!r}: {root} is not in a git repository, "
                "or git is not installed.",
                next="Leave out --base.",
            )
        return None
    revision = repository.head if base is None else repository.commit(base)
    return tree_against(repository, root, revision, Patterns(ignore), base)


def tree_against(
    repository: Repository,
    root: Path,
    revision: str | None,
    ignore: Patterns,
    base: str | None = None,
) -> Tree:
    prefix = Path(os.path.relpath(root.resolve(), repository.top.resolve())).as_posix()
    tree = Tree(repository, root, prefix, base, revision, ignore)
    known, untracked, environments = repository.differences()
    tree.environments.extend(environments)
    if repository.head and revision != repository.head:
        known |= repository.between(revision, repository.head)
    tree.find_filters(map(tree.from_top, known))
    differing = {}
    for name in sorted({*untracked, *known}):
        path, blob = tree.from_top(name), known.get(name)
        if blob and blob.mode == SUBMODULE:
            tree.submodules.append(path)
        elif not names.is_litter(path):
            role = names.classify(path, tracked=name in known, ignore=ignore)
            new = Version.on_disk(tree.file(path), read=_is_worth_reading(tree, path, blob, role))
            if not tree.holds(path, blob, new):
                differing[path] = blob, new, role
    old = tree.versions({path: blob for path, (blob, _, _) in differing.items()})
    for path, (blob, new, role) in differing.items():
        tree.entries[path] = Entry(blob, old[path], new, role)
    return tree


def _is_worth_reading(tree: Tree, path: str, blob: Blob | None, role: Role) -> bool:
    if role is Role.CERTAIN or (role is Role.UNCERTAIN and names.is_python(path)):
        return True
    if blob is None and not names.may_be_template(path):
        return False
    signature = Version.on_disk(tree.file(path), read=False).signature
    return signature is None or signature[0] <= CONTENT_LIMIT

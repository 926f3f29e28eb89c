"""Which change the proof is about.

It is the working tree against HEAD. But a commit or a new `ignore` must not silence the hooks, so
after `hook start` it also holds what was committed or ignored since. And git cannot say whether an
ignored `.env` file has changed, so that is held against the last run.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .. import state
from ..change.git import SUBMODULE, Blob, Repository
from ..change.place import FileChange
from ..change.reading import Change, read_change, with_a_place
from ..change.tree import Tree
from ..config import Config
from ..errors import UsageError
from ..evidence.store import Store
from ..system import disk, envfiles
from ..system.store import blind

_FILE = "start.json"
# A person who commits next week should not answer for an agent's old work.
_LIFETIME = 24 * 3600


@dataclass(frozen=True)
class Scope:
    change: Change
    since: str  # the revision that the work began at
    committed: frozenset[str] = frozenset()  # the files whose places are measured from there

    def base_of(self, path: str) -> str | None:
        """The revision that this file's places are measured from."""
        return self.since if path in self.committed else self.change.revision


def mark_start(config: Config, *, resumed: bool) -> None:
    """Note where an agent's work begins. Work that is `resumed` keeps its beginning."""
    repository = Repository.around(config.root)
    if repository is None or (resumed and _read_start(config.root)):
        return
    start = {"revision": repository.head or "", "at": time.time(), "ignore": list(config.ignore)}
    state.save(state.folder(config.root) / _FILE, start)
    with Store.editing(config.root, repository) as store:
        store.shared.dotenv = dotenv_digests(config.root)


def scope_of(config: Config, change: Change, store: Store) -> Scope:
    """`change` is what the command itself read."""
    start = _read_start(config.root)
    if start is None or change.tree is None or change.has_own_base:
        return Scope(change, change.revision or "")
    revision, at, ignored_then = start
    ignore = [glob for glob in config.ignore if glob in ignored_then]
    if len(ignore) < len(config.ignore):
        wider = read_change(config.root, ignore=ignore).differences
        change = replace(change, differences=_merged(change.differences, wider))
    assert change.tree
    tree = change.tree
    since = tree.repository.merge_base(revision) if revision != change.revision else None
    if since is None or since == change.revision:
        return Scope(change, change.revision or "")
    committed = {
        tree.from_top(path)
        for path, blobs in tree.repository.committed_since(at).items()
        if not _is_cleared(tree, store, tree.from_top(path), blobs)
    }
    whole = read_change(config.root, base=since, ignore=ignore) if committed else Change()
    files = [file for file in whole.differences if file.path in committed]
    change = replace(change, differences=_merged(change.differences, files))
    return Scope(change, since, frozenset(file.path for file in files))


def _is_cleared(tree: Tree, store: Store, path: str, committed: Sequence[Blob | None]) -> bool:
    """Whether HEAD's version was proven, or else all that was committed, as before a rebase."""
    is_edited = path in tree.entries
    content = tree.old_content(path).content if is_edited else disk.read(str(tree.file(path)))
    if content is not None and store.was_cleared(content):
        return True
    files = [blob for blob in committed if blob and blob.mode != SUBMODULE]
    if len(files) < len(committed) or not store.branch.cleared:
        return False
    return all(map(store.was_cleared, tree.repository.contents(files).values()))


def dotenv_digests(root: Path) -> dict[str, str]:
    files = disk.Disk()
    return {os.path.basename(p): blind(files.digest(p)) for p in envfiles.files_in(str(root))}


def with_dotenv(change: Change, store: Store, outdated: Collection[str] = ()) -> Change:
    """Add the untracked .env files that have changed. A running server holds `outdated` ones."""
    if change.tree is None:
        return change
    then, listed = store.shared.dotenv, {file.path for file in change.differences}
    moved = {
        name: digest
        for name, digest in dotenv_digests(change.tree.root).items()
        if name not in listed and (name in outdated or then.get(name, digest) != digest)
    }
    tracked = change.tree.repository.tracked(under=change.tree.root) if moved else ()
    files = [
        with_a_place(FileChange(name, opaque=True), digest)
        for name, digest in moved.items()
        if name not in tracked
    ]
    return replace(change, differences=(*change.differences, *files))


def _merged(files: Collection[FileChange], newer: Collection[FileChange]) -> tuple[FileChange, ...]:
    by_path = {file.path: file for file in (*files, *newer)}
    return tuple(by_path[path] for path in sorted(by_path))


def _read_start(root: Path) -> tuple[str, float, list[str]] | None:
    with contextlib.suppress(UsageError, LookupError, TypeError, ValueError):
        start = state.load(state.location(root) / _FILE)
        if time.time() - start["at"] < _LIFETIME:
            return str(start["revision"]), float(start["at"]), list(start["ignore"])
    return None

"""The change: the working tree against a revision, read at one moment."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from .. import tables
from ..protocol import Report
from ..system import catalogs, disk, names, store
from ..system.names import Role
from . import interpreter
from .built import without_products
from .pairing import compare_versions
from .place import WHOLE_FILE, FileChange, Place, PlaceKind, Use
from .tree import Tree, read_tree
from .versions import Version

_LINK_HOPS = 8
_TEST_FUNCTION = re.compile(rb"(?m)^\s*(async )?def test(_|[A-Z])")
_TEST_TOOL = re.compile(
    rb"(?m)^(import|from) (pytest|unittest|django\.test|playwright|selenium)\b"
    rb"|^class \w+\(.*TestCase|^\s+(assert |self\.assert)"
)
_LOCK_FILE = re.compile(
    r"(uv|poetry|pdm|Pipfile)\.lock|pylock\.toml|requirements(/\w+|[-.\w]*)\.txt"
)


@dataclass(frozen=True)
class Change:
    """The changed files, with their places. Outside git there is no `tree`, and it is empty."""

    tree: Tree | None = field(default=None, repr=False)
    differences: tuple[FileChange, ...] = ()  # with the files that the server may not take
    inputs: frozenset[str] | None = None  # None until a server has said what it takes
    written: frozenset[str] = frozenset()  # by the app itself

    @property
    def in_git(self) -> bool:
        return self.tree is not None

    @property
    def revision(self) -> str | None:
        """The commit that the tree is compared with. None if there is none, and all is new."""
        return self.tree.revision if self.tree else None

    @property
    def has_own_base(self) -> bool:
        return self.tree is not None and self.tree.base is not None

    @cached_property
    def files(self) -> tuple[FileChange, ...]:
        return tuple(
            file for file in self.differences if self.keeps(file.path, certain=file.certain)
        )

    @cached_property
    def places(self) -> tuple[Place, ...]:
        return tuple(place for file in self.files for place in file.places)

    @cached_property
    def fingerprint(self) -> dict[str, str]:
        """The digest of each differing file that is certainly the server's."""
        if self.tree is None:
            return {}
        found = {}
        for path, entry in self.tree.entries.items():
            if entry.role is Role.CERTAIN and self.keeps(path, certain=True):
                found[path] = entry.new.digest
                if entry.new.link:
                    found[path] = disk.Disk().digest(str(self.tree.file(path)))
        return found

    def keeps(self, path: str, *, certain: bool) -> bool:
        """Whether a file that differs is part of the change, by what the server has said."""
        if path in self.written and not names.is_python(path):
            return False
        return certain or self.inputs is None or path in self.inputs

    def narrowed(self, inputs: Collection[str], written: Collection[str]) -> Change:
        """Without the uncertain files that the server did not take, and the app's own writes."""
        return replace(self, inputs=frozenset(inputs), written=frozenset(written))

    def parsed_for(self, report: Report | None) -> Change:
        """Compared again, if the Python of the server that gave `report` may parse more of it."""
        if self.tree is None or report is None:
            return self
        is_news = interpreter.remember(self.tree.root, report.python)
        if is_news or any(file.opaque and names.is_python(file.path) for file in self.files):
            return change_in(self.tree)
        return self

    def has_no_old_side(self, path: str) -> bool:
        """Whether a copy of the old tree would get today's version, or cannot be made."""
        if self.tree is None or path in self.tree.submodules or is_lock_file(path):
            return True
        is_ignored = names.is_dotenv(path) and path not in self.tree.entries
        return is_ignored or self.tree.is_carried(path)

    def differing(self) -> list[str]:
        """The paths at which the base has other bytes than the tree."""
        return sorted(filter(self._differs, self.tree.entries if self.tree else ()))

    def old_version(self, path: str) -> Version | None:
        """None if the base has what the working tree has."""
        return self.tree.old_content(path) if self.tree and self._differs(path) else None

    def _differs(self, path: str) -> bool:
        assert self.tree
        return path in self.tree.entries and not self.tree.is_carried(path)

    def old_digest(self, path: str) -> str | None:
        """What `system.disk` would say of this path at the base.

        None if that is what the working tree has, as with git-ignored files and data.
        """
        if self.tree is None:
            return None
        tree, relinked = self.tree, False
        for _ in range(_LINK_HOPS):
            old = self.old_version(path)
            if old is None:
                real = Path(os.path.relpath(tree.file(path).resolve(), tree.file(".").resolve()))
                if real.as_posix() == path:
                    return disk.Disk().digest(str(tree.file(path))) if relinked else None
                path = real.as_posix()
            elif old.link and old.content:
                target = posixpath.join(posixpath.dirname(path), os.fsdecode(old.content))
                if posixpath.isabs(target):
                    target = os.path.relpath(target, tree.file("."))
                path, relinked = posixpath.normpath(target), True
            else:
                return old.digest or disk.UNREADABLE
        return disk.UNREADABLE


def read_change(root: Path, *, base: str | None = None, ignore: Sequence[str] = ()) -> Change:
    """Compare the working tree with `base`, by default HEAD. Nothing is written."""
    return change_in(read_tree(root, base=base, ignore=ignore))


def change_in(tree: Tree | None) -> Change:
    if tree is None:
        return Change()
    parts = {p: (e.old, e.new) for p, e in tree.entries.items() if e.role is not Role.NONE}
    files = []
    for path, found in compare_versions(tree.root, parts).items():
        entry = tree.entries[path]
        if names.base(path) == "pyproject.toml" and _only_our_settings_differ(tree, path):
            continue
        if path.endswith(".mo") and _is_only_compiled_again(tree, path):
            continue
        is_test = names.is_test(path) or _holds_tests(path, entry.new.content or entry.old.content)
        certain = (entry.role is Role.CERTAIN and not is_test) or is_lock_file(path)
        content = entry.new.digest or str(entry.new.signature)
        old = entry.blob.id if entry.blob else ""
        files.append(with_a_place(replace(found, certain=certain, is_test=is_test), content, old))
    for path in tree.submodules:
        if not path.startswith("../"):
            digest = _submodule_digest(tree, path)
            files.append(with_a_place(FileChange(path, opaque=True), digest))
    return Change(tree, without_products(files))


def _holds_tests(path: str, content: bytes | None) -> bool:
    """Whether it is a module of tests, whatever it and its folder are called."""
    if not (names.is_python(path) and content and _TEST_FUNCTION.search(content)):
        return False
    return bool(_TEST_TOOL.search(content))


def has_moved(change: Change, written: Collection[str] = ()) -> bool:
    """Whether the tree is no longer the one that `change` was read from.

    `written` are the files that the app wrote itself.
    """
    if change.tree is None:
        return False
    then = change.tree
    tree = read_tree(then.root, base=then.base, ignore=then.ignore.globs)
    if tree and _is_plainly_the_same(then, tree):
        return False
    now = change_in(tree)
    paths = {*change.fingerprint, *now.fingerprint}
    # A new file that the server never took is as likely to be some program's output.
    known = {*change.fingerprint, *(f.path for f in now.files if not f.opaque or f.removed)}
    known |= {path for path in paths if now.old_digest(path) not in (None, disk.ABSENT)}
    differing = {p for p in paths & known if change.fingerprint.get(p) != now.fingerprint.get(p)}
    own = {path for path in written if not path.endswith(".py")}
    return change.revision != now.revision or bool(differing - own)


def _is_plainly_the_same(then: Tree, now: Tree) -> bool:
    """Whether all files are as they were. With a link that is not known: its target may differ."""
    linked = any(entry.new.link for entry in now.entries.values())
    return then.revision == now.revision and then.entries == now.entries and not linked


def _only_our_settings_differ(tree: Tree, path: str) -> bool:
    """Whether pyproject.toml differs only in `[tool.freshcheck]`, which no server reads."""
    sides = [tables.read(v.content) for v in (tree.old_content(path), tree.entries[path].new)]
    for side in sides:
        tools = side.pop("tool", {})
        side["tool"] = {name: tools[name] for name in tools if name != "freshcheck"}
    return sides[0] == sides[1]


def _is_only_compiled_again(tree: Tree, path: str) -> bool:
    return catalogs.translate_alike(tree.old_content(path).content, tree.entries[path].new.content)


def is_lock_file(path: str) -> bool:
    """Whether the file says which Python packages the server runs."""
    return bool(_LOCK_FILE.fullmatch(path))


def with_a_place(file: FileChange, content_digest: str, old: str = "") -> FileChange:
    """The file with one place for the whole of it, if it has no function or declaration."""
    if file.places:
        return file
    kind = PlaceKind.MIGRATION if file.migration else PlaceKind.FILE
    digest = file.digest or content_digest
    if names.may_hold_secrets(file.path):
        digest = store.blind(digest)
    is_empty_or_moved = names.is_python(file.path) and not (file.opaque or file.removed)
    place = Place(
        file.path,
        1,
        "",
        kind,
        digest,
        WHOLE_FILE,
        entry=file.entry,
        removed=file.removed,
        old=old,
        use=Use.GONE if file.removed and not file.migration else Use.UNSEEN,
        is_used_by_loading=(is_empty_or_moved and not file.migration) or is_lock_file(file.path),
    )
    return replace(file, places=(place,))


def _submodule_digest(tree: Tree, path: str) -> str:
    inner = read_tree(tree.file(path)) if (tree.file(path) / ".git").exists() else None
    edits = [(name, entry.new[::2]) for name, entry in inner.entries.items()] if inner else []
    return disk.digest(ascii((inner and inner.revision, edits)).encode())

"""The files in which the old tree differs from the working tree, for a side to be given."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from ..errors import FreshcheckError
from ..system import names
from .git import Repository
from .reading import Change
from .tree import tree_against
from .versions import Version


def old_versions(
    root: Path, change: Change, *, scripts: Collection[str] = ()
) -> dict[str, Version]:
    """The base's version of each file that differs, tests and docs included.

    Those of `scripts` that are new stay, since the old code has to be run somehow.
    """
    tree = change.tree
    if tree is None or change.revision is None:
        raise FreshcheckError(
            f"There is no old code to go back to: {root} has no git commit.",
            next="Commit the old code first, or use --expect.",
        )
    if tree.submodules:
        raise FreshcheckError(
            f"The old code cannot be rebuilt: the submodule {tree.submodules[0]} has changed.",
            next="Commit the submodule's change, or use --expect.",
        )
    old: dict[str, Version] = {}
    for path in change.differing():
        version = change.old_version(path)
        if version and (version.exists or path not in scripts):
            old[path] = version
    return old


def require_unmoved(root: Path, change: Change) -> None:
    """Raise if a file that was the same as at the base has been edited since the change was read.

    Call it after the tree was copied, since such an edit would have passed for old code.
    """
    tree, repository = change.tree, Repository.around(root)
    assert tree
    now = tree_against(repository or tree.repository, root, tree.revision, tree.ignore)
    for path, entry in now.entries.items():
        copied = entry.blob is not None and path not in tree.entries
        if copied and entry.role is names.Role.CERTAIN and change.keeps(path, certain=True):
            raise FreshcheckError(
                f"{path} changed while the old code was being rebuilt.", next="Run it again."
            )

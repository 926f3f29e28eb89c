"""Installed packages that disagree with the project's lock or requirements file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...change.git import Repository
from ...protocol import Cause, Fault, Report
from ...stamp import State
from ...system import disk
from ...system.root import git_root

if TYPE_CHECKING:
    from .mismatches import Mismatch

#: The files that say what to install, with the command that does so. The first one found counts.
SYNC = {
    "uv.lock": "uv sync",
    "poetry.lock": "poetry install",
    "pdm.lock": "pdm sync",
    "pylock.toml": "uv pip install -r pylock.toml",
    "Pipfile.lock": "pipenv sync",
}
_LISTS = (
    "requirements.txt", "requirements/local.txt", "requirements/dev.txt", "requirements/base.txt",
)  # fmt: skip


def lock_file(root: Path) -> Path | None:
    """The root's own, or that of a uv workspace around it."""
    top = Path(git_root(str(root)) or root)
    above = (folder / "uv.lock" for folder in root.parents if folder.is_relative_to(top))
    own = (root / name for name in (*SYNC, *_LISTS))
    return next((path for path in (*own, *above) if path.is_file()), None)


def sync_command(root: Path) -> str:
    lock = lock_file(root) or root / _LISTS[0]
    return SYNC.get(lock.name) or f"pip install -r {lock.relative_to(root).as_posix()}"


def mismatches(root: Path, import_path: Sequence[str], python_version: str) -> list[Mismatch]:
    lock = lock_file(root)
    if lock is None:
        return []
    from .mismatches import find  # slow to import

    return find(lock, import_path, python_version)


def faults(root: Path, report: Report) -> Iterator[Fault]:
    """One for each file that has moved past a package which the server imported."""
    behind: dict[Path, list[str]] = {}
    for each in mismatches(root, report.import_path, report.python_version):
        if each.installed and each.modules() & {*report.modules} and not each.is_tried_out():
            behind.setdefault(each.file, []).append(each.text)
    # A project template may name versions that this Python cannot install. Nobody raised those.
    if behind and (repository := Repository.around(root)) and repository.head is None:
        return
    for file, texts in behind.items():
        path, changed = Path(os.path.relpath(file, root)).as_posix(), disk.changed_at(str(file))
        more = f"; and {len(texts) - 5} more" if texts[5:] else ""
        reason = f"asks for {'; '.join(texts[:5])}{more}"
        yield Fault(path, State.STALE, Cause.UNSYNCED, reason, None, changed)

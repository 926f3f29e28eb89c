"""List a project's own files."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from pathlib import Path

from ..runtime import disk, names
from . import roles
from .git import Repository, files_under

# A file's times come from a clock that lags by up to one tick of the kernel.
_TICK = 0.01


def python_files(root: Path) -> list[str]:
    paths = project_files(root)
    return sorted(path for path in paths if roles.is_python(path) and (root / path).is_file())


def project_files(root: Path) -> list[str]:
    """Relative to the root. In git, without the ignored ones, and with the deleted ones."""
    paths = files_under(root)
    return [path for path in (_walk(root) if paths is None else paths) if not roles.is_litter(path)]


def tracked_files(root: Path) -> list[str]:
    """Relative to the root. There are none outside git."""
    repository = Repository.around(root)
    return repository.tracked(under=root) if repository else []


def touched_since(root: Path, paths: Iterable[str], moment: float) -> list[str]:
    """Those that may have been written since `moment`. A deleted one goes by its folder."""
    times = {}
    for path in paths:
        absolute = os.path.join(root, path)
        times[path] = disk.changed_at(absolute) or disk.changed_at(os.path.dirname(absolute)) or 0
    now = time.time()
    return [path for path, changed in times.items() if moment - _TICK <= changed <= now]


def _walk(root: Path) -> list[str]:
    paths: list[str] = []
    for folder, folders, files in os.walk(root):
        here = Path(folder)
        folders[:] = [name for name in folders if not _is_foreign(here / name)]
        paths += ((here / name).relative_to(root).as_posix() for name in files)
    return paths


def _is_foreign(folder: Path) -> bool:
    if folder.name.startswith(".") or roles.is_litter(f"{folder.name}/"):
        return True
    return any((folder / sign).exists() for sign in (*names.ENVIRONMENT_SIGNS, ".git"))

"""List a project's own files."""

from __future__ import annotations

from pathlib import Path

from ..system import names, walk
from .git import Repository, files_under


def python_files(root: Path) -> list[str]:
    paths = project_files(root)
    return sorted(path for path in paths if names.is_python(path) and (root / path).is_file())


def project_files(root: Path) -> list[str]:
    """Its files, relative to the root. In git, without ignored ones and with deleted ones."""
    paths = files_under(root)
    if paths is None:
        paths = walk.all_files(str(root))
    return [path for path in paths if not names.is_litter(path)]


def tracked_files(root: Path) -> list[str]:
    """The files that git tracks, relative to the root. There are none outside git."""
    repository = Repository.around(root)
    return repository.tracked(under=root) if repository else []

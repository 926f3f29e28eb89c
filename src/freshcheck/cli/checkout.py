"""The checkout that this command is about, which every `--json` result names as its `root`."""

from __future__ import annotations

import os

from ..system.root import find_root

_folder: str | os.PathLike[str] = "."


def choose(folder: str | os.PathLike[str]) -> None:
    """The command is about the checkout around `folder`, and not the one around the current one."""
    global _folder
    _folder = folder


def root() -> str | None:
    """None if the folder does not exist, which may be the error to report."""
    try:
        return find_root(os.path.abspath(_folder)) if os.path.isdir(_folder) else None
    except OSError:
        return None

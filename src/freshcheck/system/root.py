"""Which checkout a folder belongs to, and the two settings that the server's process needs."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator

from . import disk

_TABLE = re.compile(r"""^\s*\[*\s*["']?tool["']?\s*\.\s*["']?freshcheck["']?\s*[\].=]""", re.M)


def find_root(start: str) -> str:
    """The nearest folder with freshcheck's settings, else the git root, else `start`."""
    return configured_root(start) or git_root(start) or next(_upwards(start))


def configured_root(start: str) -> str | None:
    for folder in _upwards(start):
        if settings_file(folder):
            return folder
        # A worktree inside another checkout does not inherit that checkout's settings.
        if _is_git_root(folder):
            break
    return None


def git_root(start: str) -> str | None:
    return next(filter(_is_git_root, _upwards(start)), None)


def settings_file(folder: str) -> str | None:
    own = os.path.join(folder, "freshcheck.toml")
    if disk.status_of(own):
        return own
    shared = os.path.join(folder, "pyproject.toml")
    return shared if _TABLE.search(disk.read_text(shared)) else None


def project_id(root: str) -> str:
    return disk.digest(os.fsencode(root))[:16]


def input_globs(root: str) -> tuple[list[str], list[str]]:
    """The `inputs` and `ignore` settings. The command line reports a broken file; this does not."""
    path = settings_file(root)
    text = disk.read_text(path) if path else ""
    if not path or ("inputs" not in text and "ignore" not in text):
        return [], []
    table = _read_table(text, nested=path.endswith("pyproject.toml"))
    return _strings(table.get("inputs")), _strings(table.get("ignore"))


def remembers_requests(root: str) -> bool:
    """The `remember-requests` setting, read without the cost of a TOML parser."""
    path = settings_file(root)
    text = disk.read_text(path) if path else ""
    return not re.search(r"""(?m)^[^#\n]*remember-requests["']?\s*=\s*false""", text)


def _strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _upwards(start: str) -> Iterator[str]:
    folder = disk.real_folder(start)
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def _is_git_root(folder: str) -> bool:
    return disk.status_of(os.path.join(folder, ".git")) is not None


if sys.version_info >= (3, 11):

    def _read_table(text: str, *, nested: bool) -> dict[str, object]:
        import tomllib

        try:
            table = tomllib.loads(text)
            return dict(table["tool"]["freshcheck"] if nested else table)
        except (ValueError, KeyError, TypeError):
            return {}

else:
    _STRING = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
    _ARRAY = re.compile(rf"^\s*(inputs|ignore)\s*=\s*\[((?:{_STRING}|#.*\n|[\s,])*)\]", re.M)

    def _read_table(text: str, *, nested: bool) -> dict[str, object]:
        """Arrays of plain strings only: this Python has no TOML parser."""
        if nested:
            text = text.partition("[tool.freshcheck]")[2]
        text = re.split(r"(?m)^\s*\[", text)[0]
        return {
            key: [item[1:-1] for item in re.findall(rf"{_STRING}|#.*", items) if item[0] != "#"]
            for key, items in _ARRAY.findall(text)
        }

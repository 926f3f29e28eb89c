"""The command's stored files: where they go, and the format version that each one carries."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from .errors import UsageError
from .protocol import STATE_FOLDER
from .system import store
from .system.root import project_id

FORMAT = 1


class NewerFormatError(UsageError):
    """A later release wrote the file, so it must not be replaced."""


def location(root: Path) -> Path:
    """`.freshcheck/`, or a folder of the user's own if the project is read-only."""
    top = root / STATE_FOLDER
    if os.access(top if top.is_dir() else root, os.W_OK) and not top.is_file():
        return top
    return Path(store.user_folder(), project_id(str(root)))


def folder(root: Path, name: str = "") -> Path:
    """A folder there, made if need be."""
    top = location(root)
    if top.parent == root:
        store.project_folder(str(root))
    (top / name).mkdir(0o700, parents=True, exist_ok=True)
    return top / name


def save(path: Path, data: dict[str, Any], *, version: int = FORMAT) -> None:
    """`version` is for a file whose format has moved on without the others."""
    store.write(str(path), json.dumps({"format": version, **data}, indent=1).encode() + b"\n")


def load(path: Path) -> dict[str, Any]:
    return load_up_to(path, FORMAT)[1]


def load_up_to(path: Path, newest: int) -> tuple[int, dict[str, Any]]:
    """The file's format, and the rest of it."""
    try:
        data = json.loads(path.read_bytes())
        version = data["format"]
        newer = version > newest
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(f"{path} is truncated or damaged.", next=f"Delete {path}.") from None
    if newer:
        raise NewerFormatError(
            f"{path} has format {version}, and this freshcheck reads up to {newest}.",
            next="Upgrade freshcheck.",
        )
    return version, {key: value for key, value in data.items() if key != "format"}

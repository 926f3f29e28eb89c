"""Keeps the bytecode of installed packages, which a sandbox may not write beside their source.

uv installs none. Without this, each boot in a new environment would compile the framework again.
"""

from __future__ import annotations

import os
from importlib.machinery import SourceFileLoader
from typing import Any

from ...system import disk


def keep_bytecode_in(folder: str) -> None:
    get_data, set_data = SourceFileLoader.get_data, SourceFileLoader.set_data

    def stand_in(loader: SourceFileLoader, path: str) -> str:
        """An upgrade replaces the source file, and so gives it another stand-in."""
        is_installed = str(path).endswith(".pyc") and "/site-packages/" in str(path)
        source = disk.status_of(loader.path) if is_installed else None
        if source is None:
            return path
        name = disk.digest(os.fsencode(f"{path} {source.st_ino} {source.st_mtime_ns}"))
        return f"{folder}/{name}.pyc"

    def read(loader: SourceFileLoader, path: str) -> bytes:
        try:
            return get_data(loader, path)
        except FileNotFoundError:
            return get_data(loader, stand_in(loader, path))

    def write(loader: SourceFileLoader, path: str, *args: Any, **kwargs: Any) -> None:
        set_data(loader, stand_in(loader, path), *args, **kwargs)

    # The ledger knows the import system's frames by their file name.
    for name, method in (("get_data", read), ("set_data", write)):
        method.__code__ = method.__code__.replace(co_filename=get_data.__code__.co_filename)
        setattr(SourceFileLoader, name, method)

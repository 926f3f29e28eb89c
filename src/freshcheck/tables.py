"""Reads TOML."""

from __future__ import annotations

import sys
from typing import Any

from .system import disk

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def parse(text: str) -> dict[str, Any]:
    """Raises a ValueError that says where the text breaks."""
    return tomllib.loads(text)


def read(content: bytes | None, *keys: str) -> dict[str, Any]:
    """The table under these keys in another tool's file. It is empty if the file is broken."""
    try:
        found: Any = parse(disk.text_of(content or b""))
        for key in keys:
            found = found[key]
    except (ValueError, LookupError, TypeError):
        return {}
    return found if isinstance(found, dict) else {}

"""Decodes a file that the user wrote for freshcheck, where a wrong byte has to be reported."""

from __future__ import annotations

from .errors import UsageError
from .system import disk


def decode(content: bytes, name: object) -> str:
    """The text of the file `name`. Raises UsageError with the line that cannot be decoded."""
    try:
        return disk.text_of(content)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{name}, line {line}: not {error.encoding.upper()}.", next="Save it as UTF-8."
        ) from None

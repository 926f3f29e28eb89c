"""Decides whether a file is a template, and whose."""

from __future__ import annotations

from pathlib import Path

from ...system import names
from .parser import Template, UnbalancedError

_JINJA_SUFFIXES = (".jinja", ".jinja2", ".j2")


def is_template(path: str, *contents: bytes | None) -> bool:
    """Whether the file is a template: by its folder, or else by a tag in one of its versions."""
    if not names.may_be_template(path):
        return False
    has_tags = any(b"{%" in each or b"{{" in each for each in contents if each)
    return has_tags or names.is_in_template_folder(path)


def read_template(root: Path, path: str, content: bytes) -> Template | None:
    """Parse a template. None if it is not UTF-8, or if its tags do not pair up."""
    try:
        return Template(content.decode(), is_django=_is_djangos(root, path))
    except (UnicodeDecodeError, UnbalancedError):
        return None


def _is_djangos(root: Path, path: str) -> bool:
    """Guess whether it is Django's or Jinja's. That affects white space in tags, and comments."""
    if names.suffix(path) in _JINJA_SUFFIXES or "jinja2" in path.split("/"):
        return False
    return any((root / folder / "manage.py").is_file() for folder in Path(path).parents)

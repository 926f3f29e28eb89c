"""How two sets of files differ: each new one is paired with its old self, renamed or not."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path

from ..system import names
from . import interpreter
from .astdiff.align import best_pairs, likeness
from .astdiff.compare import compare_source
from .astdiff.feeders import guard_imported_helpers
from .astdiff.source import parse
from .place import FileChange
from .templates.compare import compare_templates
from .templates.parser import Template
from .templates.reader import is_template, read_template
from .versions import Version

_RENAMED = 0.5
# A command reads the change more than once, and finds most files as they were.
_compared = functools.lru_cache(maxsize=256)(compare_source)


def compare_versions(
    root: Path, versions: Mapping[str, tuple[Version, Version]]
) -> dict[str, FileChange]:
    """The files whose old and new versions differ in meaning."""
    origins = _renames(versions)
    found = {}
    for path, (old, new) in versions.items():
        if old.equals(new):
            continue
        change: FileChange | None
        if path in origins:
            change = _compare(root, path, origins[path], new.content) or FileChange(path)
        elif _is_source(path, old) and _is_source(path, new):
            change = _compare(root, path, old.content, new.content)
        elif templates := _as_templates(root, path, old, new):
            change = compare_templates(path, *templates)
        else:
            change = FileChange(path, opaque=True, removed=not new.exists)
        if change:
            found[path] = change
    served = (path for path in found if names.is_python(path) and not names.is_aside(path))
    return guard_imported_helpers(found, {p: versions[p][1].content or b"" for p in served})


def _compare(root: Path, path: str, old: bytes | None, new: bytes | None) -> FileChange | None:
    """Compare two versions of a Python file, in the app's Python if ours cannot parse them."""
    found = _compared(path, old, new)
    if new is None or (parse(old or b"") and parse(new)):
        return found
    return interpreter.call(root, found, compare_source, path, old, new)


def _as_templates(
    root: Path, path: str, old: Version, new: Version
) -> tuple[Template, Template] | None:
    """The old and the new template. None unless the new version is a template that parses.

    If only the old version does not parse, it counts as empty, so that all is new.
    """
    before = old.content if old.exists else b""
    if before is None or new.content is None or old.link or new.link:
        return None
    if not is_template(path, before, new.content):
        return None
    now = read_template(root, path, new.content)
    if now is None or not (old.exists or now.body):
        return None
    return read_template(root, path, before) or Template("", is_django=False), now


def _is_source(path: str, version: Version) -> bool:
    """Whether this version can be compared as Python, which an absent file can."""
    known = version.content is not None or not version.exists
    return names.is_python(path) and known and not version.link


def _renames(versions: Mapping[str, tuple[Version, Version]]) -> dict[str, bytes]:
    """For each new Python file that is much like a removed one, what that one held.

    Git sees no rename until it is staged, and without one every statement would be new.
    """
    removed, added = {}, {}
    for path, (old, new) in versions.items():
        if _is_source(path, old) and _is_source(path, new):
            if old.content and not new.exists:
                removed[path] = old.content
            elif new.content and not old.exists:
                added[path] = new.content
    if not removed or not added:
        return {}
    lines = {
        path: {line.strip() for line in content.splitlines()} - {b""}
        for path, content in (removed | added).items()
    }

    def score(old: str, new: str) -> float:
        alike = likeness(lines[old], lines[new])
        return alike if alike >= _RENAMED else 0

    return {
        new: removed[old]
        for old, new in best_pairs(list(removed), list(added), score, lines.__getitem__)
    }

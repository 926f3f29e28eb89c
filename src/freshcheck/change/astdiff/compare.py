"""Compare two versions of a file by syntax tree."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from ...protocol import Mark
from ...system import names
from ..place import Canary, FileChange
from .blocks import Blocks
from .collector import Collector
from .feeders import guard_feeders
from .grouping import Grouping
from .inert import Simplifier
from .markers import find_markers
from .order import only_sorts_imports
from .scopes import find_scopes, match_scopes
from .shapes import Shapes
from .skippable import local_names
from .source import FUNCTIONS, ParsedFile, parse

_REVISION = re.compile(rb"^revision\s*(:[^=\n]+)?=", re.MULTILINE)
_MIGRATES = re.compile(
    rb"(?im)^(revision\b|steps\b|class \w*Migration|(async )?def (up(grade)?|migrate|forwards?)\b)"
    rb"|\b(create|alter|drop) +(table|index)\b"
)


def compare_source(path: str, old: bytes | None, new: bytes | None) -> FileChange | None:
    """How a file changed, where None is a file that does not exist.

    The result is None if nothing but comments, docstrings, formatting or hand-placed canaries
    differ.
    """
    if old == new:
        return None
    python = names.is_python(path)
    plain = FileChange(
        path,
        opaque=not python,
        removed=new is None,
        migration=python and _is_migration(path, new or old or b""),
    )
    if new is None or not python:
        return plain
    # An old file that does not parse ran nothing, so whatever runs in the new one is the edit's.
    before, after = parse(old or b"") or parse(b""), parse(new)
    if before is None or after is None:
        return replace(plain, opaque=True)
    try:
        found = _compare(path, before, after)
    except RecursionError:
        return replace(plain, opaque=True)
    if found is None:
        had_no_code = old is None or parse(old) is None
        return plain if had_no_code else None
    if plain.migration and only_sorts_imports(before.tree, after.tree):
        return None
    if plain.migration:
        lines = {*found.outside, *(canary.line for canary in found.canaries)}
        return replace(plain, outside=tuple(sorted(lines)))
    return found


def _compare(path: str, old: ParsedFile, new: ParsedFile) -> FileChange | None:
    old_markers, new_markers = find_markers(old), find_markers(new)
    skipped = old_markers.nodes() | new_markers.nodes()
    scopes = find_scopes(new)
    matched = match_scopes(find_scopes(old), scopes, Shapes(skipped))
    shapes = Shapes(skipped, {now.node: was.node for now, was in matched.items()})
    collector = Collector(path, old, new)
    Blocks(shapes, collector, in_function=False).compare(old.tree.body, new.tree, "body")
    simplifier = Simplifier(old, new, skipped)
    edited = []
    for scope in scopes:
        was = matched.get(scope)
        # Equal text settles it, unless a `canary` in it has lost or gained its import.
        if was and was.text == scope.text and old_markers.used == new_markers.used:
            continue
        in_function = isinstance(scope.node, FUNCTIONS)
        own = local_names(scope.node) if in_function else set()
        written = Collector(path, old, new)
        blocks = Blocks(
            shapes, written, in_function=in_function, compiled=scope.compiled, local_names=own
        )
        blocks.compare(was.node.body if was else [], scope.node, "body")
        if scope.compiled or not in_function:
            collector.include(written)
            continue
        # A function is compared again without its inert edits, to tell those from the rest.
        old_body, new_function = simplifier.simplified(was.node if was else None, scope.node)
        effective = Collector(path, old, new)
        blocks = Blocks(shapes, effective, in_function=True, local_names=own)
        blocks.compare(old_body, new_function, "body")
        effective.add_inert(written)
        collector.include(effective)
        edited.append(scope)
    found = collector.result()
    if found is None:
        return None
    functions = [scope.node for scope in edited]
    added = [scope.node for scope in edited if scope not in matched]
    found = guard_feeders(found, new.tree, functions, added)
    found = _with_sides(found, collector.sides)
    return replace(found, places=Grouping(found, old, new, scopes, matched, skipped).places())


def _with_sides(found: FileChange, sides: Mapping[Mark, Canary]) -> FileChange:
    taken = {canary.mark for canary in found.canaries}
    added = [side for spot, side in sides.items() if spot not in taken]
    canaries = sorted((*found.canaries, *added), key=lambda canary: canary.line)
    return replace(found, canaries=tuple(canaries))


def _is_migration(path: str, content: bytes) -> bool:
    folders = path.split("/")[:-1]
    if path.endswith("/__init__.py"):
        return False
    if "migrations" not in folders:
        return "versions" in folders and bool(_REVISION.search(content))
    # An app may have other code in a folder of that name.
    return bool(re.search(r"\d", path.rpartition("migrations/")[2]) or _MIGRATES.search(content))

"""The files that a source pulls in, by the `import` and `include` lines of its language.

Only names that lead to a file beside the source, or below or above it, are followed. What a tool
would find on a search path of its own is a dependency's.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from .. import disk, names

STYLES = (".scss", ".sass", ".less", ".styl", ".css")
SCRIPTS = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".vue", ".svelte")

_IN_A_STYLE = r"""(?m)^\s*@(?:import|use|forward)\s+(?:url\()?([^;\n]+)"""
_IN_A_SCRIPT = r"""\b(?:from|import|require)\s*\(?\s*["'](\.[^"'\n]+)["']"""
_IN_NATIVE_CODE = r"""(?m)^\s*(?:#\s*include|include|cdef extern from)\s*["']([^"'\n]+)["']"""
_LIMIT = 2_000


def with_included(paths: Iterable[str]) -> list[str]:
    """The files, and all that they pull in at any depth."""
    found = dict.fromkeys(paths)
    waiting = list(found)
    while waiting and len(found) < _LIMIT:
        for path in _included_by(waiting.pop()):
            if path not in found:
                found[path] = None
                waiting.append(path)
    return list(found)


def _included_by(path: str) -> Iterator[str]:
    ending, folder = os.path.splitext(path)[1], os.path.dirname(path)
    endings: tuple[str, ...] = ()
    if ending in STYLES:
        lists = " ".join(re.findall(_IN_A_STYLE, disk.read_text(path)))
        named, endings = re.findall(r"[\w./-]+", lists), STYLES
    elif ending in SCRIPTS:
        named, endings = re.findall(_IN_A_SCRIPT, disk.read_text(path)), SCRIPTS
    elif ending in names.NATIVE_SUFFIXES:
        named = re.findall(_IN_NATIVE_CODE, disk.read_text(path))
    else:
        return
    for name in named:
        for spelling in _spellings(os.path.normpath(os.path.join(folder, name)), endings):
            if spelling != path and os.path.isfile(spelling):
                yield spelling
                break


def _spellings(path: str, endings: tuple[str, ...]) -> Iterator[str]:
    """An import may leave out the ending, a folder's `index`, and the `_` of a Sass partial."""
    for stem in (path, os.path.join(path, "index")):
        folder, name = os.path.split(stem)
        for ending in ("", *endings):
            yield stem + ending
            yield os.path.join(folder, f"_{name}{ending}")

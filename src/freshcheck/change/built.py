"""Joins a changed file that is built from another changed file to the place of that source."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from ..system import catalogs, disk, names
from .place import FileChange, PlaceKind

# What a compiler or a bundler makes of each kind of source.
_SOURCES = {
    ".js": (".js", ".mjs", ".jsx", ".ts", ".tsx", ".vue", ".svelte"),
    ".css": (".css", ".scss", ".sass", ".less"),
}
_COMPANIONS = (".map", ".gz", ".br")


def without_products(files: Sequence[FileChange]) -> tuple[FileChange, ...]:
    """The files without the built ones, whose digests go into the places of their sources.

    So a source's evidence ends when one of its products changes.
    """
    whole = {file.path: file for file in files if _is_a_whole_file(file)}
    products: dict[str, list[str]] = {}
    for path in whole:
        for source in _sources_of(path, list(whole)):
            products.setdefault(source, []).append(path)
    built = {path for paths in products.values() for path in paths}
    found = []
    for file in files:
        if file.path in built:
            continue
        if own := _with_theirs(products, file.path):
            digests = "".join(whole[path].places[0].digest for path in own)
            old = disk.digest((file.places[0].old + digests).encode())
            place = replace(file.places[0], products=own, old=old)
            certain = file.certain or any(whole[path].certain for path in own)
            file = replace(file, places=(place,), certain=certain)
        found.append(file)
    return tuple(found)


def _with_theirs(products: dict[str, list[str]], source: str) -> tuple[str, ...]:
    """What is built from the source, and what is built from that in turn."""
    found = list(products.get(source, ()))
    for path in found:
        found += [each for each in products.get(path, ()) if each not in found]
    return tuple(found)


def _is_a_whole_file(file: FileChange) -> bool:
    return not file.removed and [place.kind for place in file.places] == [PlaceKind.FILE]


def _sources_of(path: str, changed: Sequence[str]) -> list[str]:
    """The changed files that `path` is built from, judged by their names."""
    stem, suffix = posixpath.splitext(path)
    if suffix == ".mo":
        return [each for each in changed if each == catalogs.source_of(path)]
    if suffix in _COMPANIONS:
        return [each for each in changed if each == stem]
    kinds = _SOURCES.get(suffix, ())
    others = [each for each in changed if each != path and names.suffix(each) in kinds]
    beside = [each for each in others if posixpath.splitext(each)[0] == stem.removesuffix(".min")]
    if beside and (stem.endswith(".min") or names.suffix(beside[0]) != suffix):
        return beside
    if not names.is_in_served_folder(path):
        return []
    sources = [each for each in others if not names.is_in_served_folder(each)]
    if "bundle" in names.base(path):
        return sources
    return [each for each in sources if _first_word(each) in _entry_names(path)]


def _entry_names(path: str) -> tuple[str, str]:
    """Its name, with and without the hash that Vite and esbuild add, as in `cart-B4xnj_a1.js`."""
    return _first_word(path), re.sub(r"-[\w-]{8}$", "", _first_word(path))


def _first_word(path: str) -> str:
    return names.base(path).partition(".")[0]

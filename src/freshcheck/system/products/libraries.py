"""Native libraries. One says nothing of its sources, so they are told by their names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from .. import disk, names
from .derivation import Derivation, Project
from .includes import with_included

_LIBRARY = r".*\.(so(\.\d+)*|dylib|pyd|dll)"


def derivations(product: str, project: Project) -> Iterator[Derivation]:
    if not re.fullmatch(_LIBRARY, product):
        return
    native = []
    for path in project.files:
        if names.suffix(path) in names.NATIVE_SUFFIXES and not names.is_aside(path):
            native.append(project.absolute(path))
    sources = _compiled_module(product) + _namesakes_and_neighbours(product, native)
    for source in with_included(sources or native):
        yield Derivation(product, source)


def _compiled_module(library: str) -> list[str]:
    """Cython and mypyc compile `fast.py` to a library that is then imported in its place."""
    folder, name = os.path.split(library)
    module = os.path.join(folder, name.partition(".")[0] + ".py")
    return [module] if name.endswith((".so", ".pyd")) and os.path.isfile(module) else []


def _namesakes_and_neighbours(library: str, native: list[str]) -> list[str]:
    """Sources named like the library, and those beside them that have no library of their own."""
    namesakes = [path for path in native if _stem(path) == _stem(library)]
    folders = {os.path.dirname(path) for path in namesakes or [library]}
    built_apart = set()
    for folder in folders:
        built_apart |= {_stem(n) for n in disk.names_in(folder) if re.fullmatch(_LIBRARY, n)}
    neighbours = []
    for path in native:
        if os.path.dirname(path) in folders and _stem(path) not in built_apart:
            neighbours.append(path)
    return sorted({*namesakes, *neighbours})


def _stem(path: str) -> str:
    stem = os.path.basename(path).partition(".")[0]
    return stem.removeprefix("lib").strip("_").removesuffix("module")

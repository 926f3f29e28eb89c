"""Products that lie beside their source and hold all of it: catalogs and compressed copies."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from importlib import import_module

from .. import catalogs, disk
from .derivation import Derivation, Project

#: The module that unpacks each ending. An app that can make such a copy has that module.
UNPACKERS = {".gz": "gzip", ".br": "brotli", ".zst": "compression.zstd"}


def derivations(product: str, project: Project) -> Iterator[Derivation]:
    plain, ending = os.path.splitext(product)
    if ending == ".mo":
        source = catalogs.source_of(product)
        if os.path.isfile(source):
            yield Derivation(product, source, lambda: not catalogs.is_unbuilt(source))
    elif ending in UNPACKERS and os.path.isfile(plain) and os.path.isfile(product):
        yield Derivation(product, plain, partial(_unpacks_to, product, plain, UNPACKERS[ending]))


def _unpacks_to(packed: str, plain: str, unpacker: str) -> bool | None:
    content = disk.read(packed)
    if content is None:
        return True  # with the copy gone, the plain file is what a browser gets
    try:
        return bool(import_module(unpacker).decompress(content) == disk.read(plain))
    except Exception:  # the module is missing, or raised an error of its own for a broken file
        return None

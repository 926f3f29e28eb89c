"""Built files: what each was built from, and whether it is behind.

A *product* is a file that a tool made from *sources*: a compiled catalog, a native library, a
bundle, a compressed or collected copy, an installed package's metadata. A source may be a product
in turn. Each module here knows one family, and gives a `Derivation` for each source of a product.
"""

from __future__ import annotations

from collections.abc import Iterator

from . import bundles, generated, installs, libraries, twins
from .derivation import Derivation, Project

__all__ = ["Derivation", "Project", "derivations"]

_FAMILIES = (twins, libraries, bundles, generated, installs)


def derivations(product: str, project: Project) -> Iterator[Derivation]:
    """One for each direct source. None for a file that is not known to be built."""
    for family in _FAMILIES:
        for derivation in family.derivations(product, project):
            if derivation.source != product:
                yield derivation

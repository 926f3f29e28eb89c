"""The built files that the process took, each tied to its sources. One that is behind is a fault.

The fault is the source's, since that is the file which the user edited. Once a product has been
seen up to date, the source's content decides until the product is written again. So a `touch`, or
an edit that is undone, raises no alarm, and an older file that is moved into place does.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...system import disk
from ...system.products import Derivation


class _Tie:
    """A derivation, with what was last found about it."""

    def __init__(self, derivation: Derivation) -> None:
        self.derivation = derivation
        self.built_from = ""  # the source's digest, when the product was last seen up to date
        self._built: disk.Signature | None = None  # the product, at that time
        self._compared: tuple[str, disk.Signature | None] | None = None
        self._is_behind = False

    def is_behind(self, files: disk.Disk) -> bool:
        status = disk.status_of(self.derivation.product)
        product = disk.signature(status) if status else None
        source = files.digest(self.derivation.source)
        if (source, product) != self._compared:
            self._compared = source, product
            self._is_behind = self._compare(source, product)
            if not self._is_behind:
                self.built_from, self._built = source, product
        return self._is_behind

    def _compare(self, source: str, product: disk.Signature | None) -> bool:
        matches = self.derivation.matches()
        if matches is not None:
            return not matches
        if product is not None and product == self._built:
            return source != self.built_from
        return self.derivation.is_source_newer()


class Products:
    def __init__(self, files: disk.Disk) -> None:
        self._files = files
        #: For each source, its ties by their products.
        self.sources: dict[str, dict[str, _Tie]] = {}
        self._sources_of: dict[str, list[str]] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._sources_of

    def tie(self, product: str, derivations: Iterable[Derivation]) -> list[str]:
        """Replace what is known of the product. Returns its old and new sources."""
        old = self._sources_of.pop(product, [])
        for source in old:
            self.sources[source].pop(product, None)
        new = {each.source: each for each in derivations}
        for source, derivation in new.items():
            self.sources.setdefault(source, {})[product] = _Tie(derivation)
        if new:
            self._sources_of[product] = list(new)
        return [*old, *new]

    def behind(self, source: str) -> Iterator[str]:
        """The products that do not hold this source as it is now."""
        for product, tie in list(self.sources.get(source, {}).items()):
            if tie.is_behind(self._files):
                yield product

    def origins(self, product: str) -> list[str]:
        """Its sources, and theirs."""
        found = [product]
        for path in found:
            found += [each for each in self._sources_of.get(path, ()) if each not in found]
        return found[1:]

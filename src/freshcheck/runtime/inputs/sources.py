"""Enters the sources of each built file that the process takes, and their sources in turn."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ...system import disk, products
from ...system.products import Derivation, Project
from ...system.walk import AppTree
from ..ledger.entries import Grip
from ..ledger.ledger import Ledger
from ..zones import Zone
from . import collected


class Sources:
    def __init__(self, ledger: Ledger, found: AppTree) -> None:
        self._ledger = ledger
        self._project = Project(ledger.zones.root, found.files)
        self._examined: dict[str, disk.Signature | None] = {}

    def enter(self, path: str) -> None:
        """Call with each path that is new to the ledger, or has been written."""
        if not self._may_be_a_product(path):
            return
        status = disk.status_of(path)
        signature = disk.signature(status) if status else None
        if self._examined.get(path, ()) != signature:
            self._examined[path] = signature
            self._ledger.news.extend(self._ledger.products.tie(path, self._derivations(path)))

    def _may_be_a_product(self, path: str) -> bool:
        ledger = self._ledger
        if path in ledger.products.sources:
            return True
        entry = ledger.contents.get(path)
        if entry is None or all(h.grip is Grip.GUESSED for h in list(entry.holders.values())):
            return False
        if os.path.dirname(path).endswith(".dist-info"):
            return True
        return ledger.zones.zone(path) in (Zone.PROJECT, Zone.OUTSIDE)

    def _derivations(self, product: str) -> Iterator[Derivation]:
        zones = self._ledger.zones
        found = collected.derivations(product)
        if not found and zones.zone(product) is not Zone.OUTSIDE:
            found = list(products.derivations(product, self._project))
        for derivation in found:
            source = derivation.source
            is_ours = zones.zone(source) is Zone.PROJECT and "node_modules" not in source
            if is_ours and zones.counts(source):
                yield derivation

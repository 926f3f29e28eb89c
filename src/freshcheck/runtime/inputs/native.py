"""Native libraries that came in unseen: through cffi, through a linker, or before the ledger."""

from __future__ import annotations

import os

from ...protocol import Kind
from ...system import disk
from ..ledger.entries import DOUBTFUL, Grip
from ..ledger.ledger import IMPORTER, Ledger
from ..zones import Zone


def enter_mapped(ledger: Ledger) -> None:
    zones = ledger.zones
    lines = os.fsdecode(disk.read("/proc/self/maps") or b"").splitlines()
    for fields in (line.split(None, 5) for line in lines if zones.root in line):
        if len(fields) < 6 or "x" not in fields[1] or ".so" not in fields[5]:
            continue
        path = fields[5].removesuffix(" (deleted)")
        ours = zones.zone(path) is Zone.PROJECT and zones.counts(path)
        if ours and not ledger.has_loaded(path):
            digest = None if path == fields[5] else DOUBTFUL
            ledger.take(path, Kind.LIBRARY, IMPORTER, Grip.KEPT, digest)

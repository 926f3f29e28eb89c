"""Files that are read where the ledger cannot see it: by C code, or by another program.

Whether one was read cannot be told, so a change to it gives `unknown`.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable

from ...protocol import Kind
from ...system import disk, names, start_time
from ...system.products.includes import with_included
from ...system.walk import AppTree
from ..ledger.entries import DOUBTFUL, Grip
from ..ledger.ledger import Ledger
from ..zones import Zone

#: Extension modules that open files by themselves, with the endings of their languages.
_READERS = {
    "_sass": (".scss", ".sass"),
    "lxml.etree": (".xsl", ".xslt", ".xsd", ".dtd", ".rng"),
    "_jsonnet": (".jsonnet", ".libsonnet"),
}
_SITE = "unseen"


class Unseen:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._readers = dict(_READERS)
        self._arguments: dict[str, float] = {}

    def program_started(self, argv: Iterable[object], folder: object) -> None:
        """Note the files that the project's code names to a program, during the boot."""
        start = os.fsdecode(folder) if isinstance(folder, (str, bytes, os.PathLike)) else "."
        for argument in argv:
            if not isinstance(argument, (str, bytes, os.PathLike)):
                continue
            for word in os.fsdecode(argument).replace("=", " ").split():
                path = os.path.abspath(os.path.join(start, word.strip("\"'")))
                if os.path.isfile(path):
                    self._arguments.setdefault(path, time.time())

    def enter(self, found: AppTree) -> None:
        """Call at the end of the boot, and after later imports."""
        zones = self._ledger.zones
        for module in self._readers.keys() & sys.modules.keys():
            endings = self._readers.pop(module)
            imported = self._ledger.dependencies.get(getattr(sys.modules[module], "__file__", ""))
            since = imported.at if imported else start_time.own().at
            for path in map(zones.absolute, found.files):
                if path.endswith(endings):
                    self._guess(path, is_doubtful=(disk.changed_at(path) or 0) > since)
        while self._arguments:
            argument, started = self._arguments.popitem()
            # One that has changed since is taken for the program's output.
            if (disk.changed_at(argument) or 0) < started - 0.02:
                for path in with_included([argument]):
                    self._guess(path, is_doubtful=False)

    def _guess(self, path: str, *, is_doubtful: bool) -> None:
        ledger, zones = self._ledger, self._ledger.zones
        if zones.zone(path) is not Zone.PROJECT or not zones.counts(path):
            return
        if path not in ledger.writes.paths and not names.is_data(zones.relative(path)):
            ledger.take(path, Kind.FILE, _SITE, Grip.UNSEEN, DOUBTFUL if is_doubtful else None)

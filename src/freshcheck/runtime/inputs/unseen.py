"""Files that are read where the ledger cannot see it: by C code, or by another program.

Whether one was read cannot be told, so a change to it gives `unknown`. It may have been read if
a library for its language is loaded, if the boot named it to a program, if the boot named it in a
call and Python never opened it, or if the source leads to it and the process has a pool.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Sequence

from ...protocol import Kind
from ...system import disk, names, start_time
from ...system.products.includes import with_included
from ...system.walk import AppTree
from ..ledger.entries import DOUBTFUL, Grip
from ..ledger.ledger import NAMED, Ledger
from ..zones import Zone

#: Extension modules that open files by themselves, with the endings of their languages.
_READERS = {
    "_sass": (".scss", ".sass"),
    "lxml.etree": (".xsl", ".xslt", ".xsd", ".dtd", ".rng"),
    "_jsonnet": (".jsonnet", ".libsonnet"),
}
_SITE = "unseen"
_HEAD = 1024
_RUN_OR_SERVED = names.ASSET_SUFFIXES | {".py", ".html"}


class Unseen:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._readers = dict(_READERS)
        self._arguments: dict[str, float] = {}
        self._knows_the_boot = self._knows_of_a_pool = False

    def program_started(self, argv: Iterable[object], folder: object) -> None:
        """Note the files that the project's code names to a program, during the boot."""
        start = os.fsdecode(folder) if isinstance(folder, (str, bytes, os.PathLike)) else "."
        texts = [os.fsdecode(each) for each in argv if isinstance(each, (str, bytes, os.PathLike))]
        words = [word.strip("\"'") for word in " ".join(texts).replace("=", " ").split()]
        for previous, word in zip(("", *words), words, strict=False):
            stem = word.replace(".", os.sep)
            for name in (f"{stem}.py", f"{stem}/__main__.py") if previous == "-m" else (word,):
                path = os.path.abspath(os.path.join(start, name))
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
                is_python = names.is_python(argument)
                for path in self._imported([argument]) if is_python else with_included([argument]):
                    self._guess(path, is_doubtful=False)
        if not self._knows_the_boot:
            self._knows_the_boot = True
            self._enter_named(found, at_boot=True)
        if not self._knows_of_a_pool and _has_children():
            self._knows_of_a_pool = True
            self._enter_named(found, at_boot=False)
            self._enter_later_imports()

    def _modules(self) -> list[str]:
        ledger = self._ledger
        loaded = filter(ledger.has_loaded, list(ledger.contents))
        return [p for p in loaded if names.is_python(p) and ledger.zones.zone(p) is Zone.PROJECT]

    def _imported(self, modules: Sequence[str]) -> list[str]:
        """With all that they import of the project, in a function's body too."""
        from pathlib import Path  # an attached server is spared these until it needs them

        from ...system.import_graph import ImportGraph

        zones = self._ledger.zones
        folders = (*map(os.path.dirname, modules[:1]), *map(os.path.abspath, sys.path))
        own = (each for each in folders if zones.zone(os.path.join(each, "")) is Zone.PROJECT)
        graph = ImportGraph(map(Path, dict.fromkeys(own)))
        return list(map(str, graph.reached_from(map(Path, modules))))

    def _enter_later_imports(self) -> None:
        """A pool's process may import a module that this one never does."""
        started = start_time.own().at
        for path in self._imported(self._modules()):
            if not self._ledger.has_loaded(path):
                self._guess(path, is_doubtful=(disk.changed_at(path) or 0) > started)

    def _enter_named(self, found: AppTree, *, at_boot: bool) -> None:
        """The files that the source names and that Python has not opened in this process."""
        ledger, started = self._ledger, start_time.own().at
        unread = [ledger.zones.absolute(path) for path in found.files if _may_be_loaded(path)]
        unread = [path for path in unread if not ledger.has_read(path)]
        if not unread:
            return
        from ..late.mentions import WRITES, Mentions

        mentions = Mentions(self._modules(), {}, ())
        words, calls_with = mentions.words(), dict[str, frozenset[str]]()
        for path in unread:
            name = os.path.basename(path)
            # The app may write a newer file, or a binary one, in the same unseen way.
            if name not in words or (disk.changed_at(path) or 0) > started or not _is_text(path):
                continue
            if name not in calls_with:
                calls_with[name] = mentions.of_modules_with(name).calls_at_boot(name)
            if (calls_with[name] or not at_boot) and not calls_with[name] & WRITES:
                self._guess(path, is_doubtful=False, site=NAMED)

    def _guess(self, path: str, *, is_doubtful: bool, site: str = _SITE) -> None:
        ledger, zones = self._ledger, self._ledger.zones
        if zones.zone(path) is not Zone.PROJECT or not zones.counts(path):
            return
        if path not in ledger.writes.paths and not names.is_data(zones.relative(path)):
            ledger.take(path, Kind.FILE, site, Grip.UNSEEN, DOUBTFUL if is_doubtful else None)


def _has_children() -> bool:
    """Whether `multiprocessing` has processes running. `active_children` would reap them."""
    return bool(getattr(sys.modules.get("multiprocessing.process"), "_children", None))


def _may_be_loaded(path: str) -> bool:
    """False for what is imported, rendered, served or no part of the app."""
    if names.suffix(path) in _RUN_OR_SERVED or names.is_in_template_folder(path):
        return False
    return not (names.is_test(path) or names.is_litter(path) or names.is_tooling(path))


def _is_text(path: str) -> bool:
    """A database is not, and C code writes that unseen."""
    if not os.path.isfile(path):
        return False
    try:
        with disk.open_file(path, "rb") as file:
            return b"\0" not in file.read(_HEAD)
    except OSError:
        return False

"""Arms a plan's template marks in each engine that the app has, or imports during the probe."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Mapping
from typing import Any

from ...protocol import Mark
from ..import_hooks import when_imported
from ..ledger.entries import Grip
from ..ledger.ledger import Ledger
from . import django_templates, jinja_templates
from .templates import MarkedTemplates

_ENGINES: tuple[Any, ...] = (django_templates, jinja_templates)

_armed: TemplateCanaries | None = None


class TemplateCanaries:
    """The canaries of one plan that are in templates."""

    def __init__(
        self, marks: Mapping[int, Mark], digests: Mapping[str, str], ledger: Ledger
    ) -> None:
        self._ledger = ledger
        self._marked = MarkedTemplates(marks, digests, ledger.zones)
        self._undo = contextlib.ExitStack()

    def arm(self) -> None:
        global _armed
        if not self._marked.by_path:
            return
        _watch_imports()
        _armed = self
        for engine in _ENGINES:
            if module := sys.modules.get(engine.MODULE):
                self.arm_engine(engine, module)

    def arm_engine(self, engine: Any, module: Any) -> None:
        try:
            engine.arm(module, self._marked, self._undo)
        except (AttributeError, KeyError):  # a release has moved what the adapter patches
            for file in self._marked.by_path.values():
                file.lost |= file.numbers

    def disarm(self) -> None:
        global _armed
        _armed = None
        self._undo.close()

    def unwatched(self) -> set[int]:
        """The numbers of the canaries that could not have fired.

        Those include all of a file that the app has read, but through neither engine.
        """
        files = self._marked.by_path
        read = [files[path] for path in files if self._was_read(path)]
        if not all(file.is_known for file in read):
            self._note_loaded()
        found: set[int] = set()
        for file in files.values():
            is_blind = file.inspected or (file in read and not file.is_known)
            found |= file.numbers if is_blind else file.lost
        return found

    def _was_read(self, path: str) -> bool:
        entry = self._ledger.contents.get(self._ledger.zones.absolute(path))
        holders = list(entry.holders.values()) if entry else []
        return any(holder.grip is not Grip.GUESSED for holder in holders)

    def _note_loaded(self) -> None:
        for engine in _ENGINES:
            module = sys.modules.get(engine.MODULE)
            for filename in engine.loaded(module) if module else ():
                if file := self._marked.find(filename):
                    file.is_known = True


@functools.cache
def _watch_imports() -> None:
    for engine in _ENGINES:
        when_imported(engine.MODULE, functools.partial(_imported, engine))


def _imported(engine: Any, module: Any) -> None:
    if _armed:
        _armed.arm_engine(engine, module)

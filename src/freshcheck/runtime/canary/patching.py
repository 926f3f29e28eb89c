"""Patches that last only as long as a probe."""

from __future__ import annotations

import contextlib
import sys
from _thread import RLock
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from ..import_hooks import when_imported

#: Patches a module, and leaves on the stack what takes the patch back.
Hook = Callable[[Any, contextlib.ExitStack], None]

_INHERITED = object()


class PatchSet:
    """Hooks, by the name of the module that each is for. Probes that overlap share them."""

    def __init__(self, hooks: Mapping[str, Hook]) -> None:
        self._hooks, self._undo = hooks, contextlib.ExitStack()
        self._lock = RLock()
        self._users = 0
        self._patched: set[str] = set()
        self._watches_imports = False

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        try:
            with self._lock:
                self._users += 1
                self._watch_imports()
                for name in self._hooks.keys() & sys.modules.keys():
                    self._patch(name, sys.modules[name])
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()
                    self._patched.clear()

    def failed(self) -> list[str]:
        """While it is applied, the imported modules that could not be patched."""
        imported = (name for name in self._hooks if sys.modules.get(name))
        return [name for name in imported if name not in self._patched]

    def _watch_imports(self) -> None:
        """The probe's request may be the first to import one of the modules."""
        if not self._watches_imports:
            self._watches_imports = True
            for name in self._hooks:
                when_imported(name, partial(self._patch, name))

    def _patch(self, name: str, module: Any) -> None:
        # An AttributeError means that it is half imported, or has changed.
        with self._lock, contextlib.suppress(AttributeError), contextlib.ExitStack() as undo:
            if self._users and name not in self._patched:
                self._hooks[name](module, undo)
                self._patched.add(name)
                self._undo.push(undo.pop_all())


def replace(undo: contextlib.ExitStack, owner: object, name: str, ours: object) -> None:
    """Set an attribute of a class or a module until `undo` closes. A later patch is left alone."""
    original = vars(owner).get(name, _INHERITED)

    def restore() -> None:
        if vars(owner).get(name) is not ours:
            return
        if original is _INHERITED:
            delattr(owner, name)
        else:
            setattr(owner, name, original)

    setattr(owner, name, ours)
    undo.callback(restore)

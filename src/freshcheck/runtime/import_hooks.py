"""Calls a function with a module as soon as that module has been imported."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

Patch = Callable[[Any], None]
Patches = dict[str, Patch]

_patches: dict[str, list[Patch]] = {}


def when_imported(name: str, patch: Patch) -> None:
    """Call `patch(module)` after the module's body has run, or now if it already has."""
    if not _patches:
        sys.meta_path.insert(0, _Finder())
    _patches.setdefault(name, []).append(patch)
    if name in sys.modules:
        _apply(patch, sys.modules[name])


def register(patches: Patches) -> None:
    for name, patch in patches.items():
        when_imported(name, patch)


def _apply(patch: Patch, module: ModuleType) -> None:
    # A release that moved the spot stays unpatched. For a server, a probe then reports no stamp.
    with contextlib.suppress(AttributeError):
        patch(module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _patches else None
        if spec is None or not hasattr(spec.loader, "path"):  # only this loader is the module's own
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            for patch in _patches[name]:
                _apply(patch, module)

        loader.exec_module = exec_module
        return spec

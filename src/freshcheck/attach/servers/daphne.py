"""Attaches to Daphne."""

from __future__ import annotations

from typing import Any

from ...runtime.import_hooks import Patches
from .. import wrapping


def _patch(module: Any) -> None:
    wrapping.after(module.Server, "__init__", "application", wrapping.asgi)


PATCHES: Patches = {"daphne.server": _patch}

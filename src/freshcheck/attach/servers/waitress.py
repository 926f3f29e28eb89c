"""Attaches to Waitress."""

from __future__ import annotations

from typing import Any

from ...runtime.import_hooks import Patches
from .. import wrapping


def _patch(module: Any) -> None:
    wrapping.after(module.BaseWSGIServer, "__init__", "application", wrapping.wsgi)


PATCHES: Patches = {"waitress.server": _patch}

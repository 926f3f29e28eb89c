"""Attaches to Hypercorn."""

from __future__ import annotations

from typing import Any

from ...runtime.import_hooks import Patches
from .. import boot_errors, wrapping


def _wrappers(module: Any) -> None:
    wrapping.after(module.ASGIWrapper, "__init__", "app", wrapping.asgi)
    wrapping.after(module.WSGIWrapper, "__init__", "app", wrapping.wsgi)


PATCHES: Patches = {
    "hypercorn.app_wrappers": _wrappers,
    "hypercorn.utils": lambda module: boot_errors.report_from(module, "load_application"),
}

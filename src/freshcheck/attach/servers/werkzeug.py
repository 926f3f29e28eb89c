"""Attaches to Werkzeug's development server, which `flask run` uses."""

from __future__ import annotations

from typing import Any

from ...runtime.import_hooks import Patches
from .. import wrapping


def _patch(module: Any) -> None:
    wrapping.after(module.BaseWSGIServer, "__init__", "app", wrapping.wsgi)


PATCHES: Patches = {"werkzeug.serving": _patch}

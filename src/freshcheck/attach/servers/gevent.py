"""Attaches to gevent's WSGI server."""

from __future__ import annotations

from typing import Any

from ...runtime.import_hooks import Patches
from .. import wrapping


def _patch(module: Any) -> None:
    wrapping.after(module.WSGIServer, "__init__", "application", wrapping.wsgi)


PATCHES: Patches = {"gevent.pywsgi": _patch}

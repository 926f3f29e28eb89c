"""Attaches to wsgiref's server, on which Django's `runserver` is built."""

from __future__ import annotations

from typing import Any

from ...runtime.import_hooks import Patches
from .. import wrapping


def _patch(module: Any) -> None:
    wrapping.after(module.WSGIServer, "set_app", "application", wrapping.wsgi)


PATCHES: Patches = {"wsgiref.simple_server": _patch}

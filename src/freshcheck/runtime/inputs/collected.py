"""Asks Django which static file `collectstatic` made a file under `STATIC_ROOT` from."""

from __future__ import annotations

import os
import re
import sys
from functools import partial
from importlib import import_module

from ...system import disk
from ...system.products import Derivation
from ...system.products.twins import UNPACKERS

_HASH = r"\.[0-9a-f]{12}(?=\.\w+$)"  # as the manifest storage puts it into a name


def derivations(product: str) -> list[Derivation]:
    folder = _static_root()
    if not folder or not product.startswith(folder + os.sep) or not os.path.isfile(product):
        return []
    name = os.path.relpath(product, folder)
    if os.path.splitext(name)[1] in UNPACKERS:
        return []  # it was made from the collected file beside it
    unhashed = re.sub(_HASH, "", name)
    source = _find(name) or _find(unhashed)
    if not source:
        return []
    # A hashed style sheet has its links rewritten. The plain copy beside it is exact.
    copy = os.path.join(folder, unhashed)
    if not os.path.isfile(copy):
        return [Derivation(product, source)]
    return [Derivation(product, source, partial(_are_equal, copy, source))]


def _are_equal(copy: str, source: str) -> bool:
    return disk.read(copy) == disk.read(source)


def _static_root() -> str:
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    folder = settings.STATIC_ROOT if settings is not None and settings.configured else None
    return os.path.abspath(folder) if folder else ""


def _find(name: str) -> str:
    try:
        found = import_module("django.contrib.staticfiles.finders").find(name)
    except Exception:  # broken settings are for the app to report
        return ""
    return os.path.abspath(found) if found else ""

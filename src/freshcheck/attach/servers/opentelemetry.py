"""Keeps our `sitecustomize` ahead of that of `opentelemetry-instrument`, which runs no other."""

from __future__ import annotations

import os
from typing import Any

from ... import runtime
from ...runtime.import_hooks import Patches

_BOOTSTRAP = os.path.join(os.path.dirname(runtime.__file__), "bootstrap")


def _launcher(module: Any) -> None:
    original = module.execl

    def execl(*args: Any) -> None:
        entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        entries.sort(key=lambda entry: entry != _BOOTSTRAP)
        os.environ["PYTHONPATH"] = os.pathsep.join(entries)
        original(*args)

    module.execl = execl


PATCHES: Patches = {"opentelemetry.instrumentation.auto_instrumentation": _launcher}

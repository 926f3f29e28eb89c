"""Reports an app that `flask run` fails to load."""

from __future__ import annotations

from typing import Any

from ...runtime.import_hooks import Patches
from .. import boot_errors


def _patch(module: Any) -> None:
    boot_errors.report_from(module.ScriptInfo, "load_app")


PATCHES: Patches = {"flask.cli": _patch}

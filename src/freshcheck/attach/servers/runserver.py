"""Reports an app that Django's `runserver` fails to load."""

from __future__ import annotations

from typing import Any

from ...runtime.import_hooks import Patches
from .. import boot_errors


def _patch(module: Any) -> None:
    boot_errors.report_from(module.Command, "inner_run")


PATCHES: Patches = {"django.core.management.commands.runserver": _patch}

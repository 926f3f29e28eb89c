"""Attaches to uvicorn."""

from __future__ import annotations

from typing import Any

from ...runtime.import_hooks import Patches
from ...system import mailbox
from .. import boot_errors, wrapping


def _config(module: Any) -> None:
    boot_errors.report_from(module.Config, "load")
    wrapping.after(module.Config, "load", "loaded_app", wrapping.asgi)


def _lifespan(module: Any) -> None:
    """Report a failed startup handler, which sends a message and raises nothing."""
    original = module.LifespanOn.send

    async def send(lifespan: Any, message: Any) -> None:
        if message.get("type") == "lifespan.startup.failed":
            text = message.get("message") or "The app's startup handler failed."
            boot_errors.post(text, mailbox.CRASH)
        await original(lifespan, message)

    module.LifespanOn.send = send


PATCHES: Patches = {"uvicorn.config": _config, "uvicorn.lifespan.on": _lifespan}

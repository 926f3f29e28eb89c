"""Lets uvicorn stop without its two naps, which are a third of a small app's restart.

It sleeps up to 0.1 s before it notices the signal, and 0.1 s more in case a connection is closing.
Only the sleeps are cut short: it still waits for connections, tasks and shutdown handlers.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
from typing import Any

_GLANCE = 0.001


class _Asyncio:
    """Stands in for `asyncio` in one module."""

    def __init__(self) -> None:
        self._stopping = False
        self._naps: set[asyncio.Future[None]] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(asyncio, name)

    async def sleep(self, delay: float) -> None:
        nap = asyncio.get_running_loop().create_future()
        self._naps.add(nap)
        try:
            await asyncio.wait([nap], timeout=min(delay, _GLANCE) if self._stopping else delay)
        finally:
            self._naps.discard(nap)

    def wake(self) -> None:
        self._stopping = True
        for nap in list(self._naps):
            with contextlib.suppress(RuntimeError):  # its loop is closed
                nap.get_loop().call_soon_threadsafe(nap.cancel)


def hasten(module: Any) -> None:
    """`module` is `uvicorn.server`."""
    original, stand_in = module.Server.handle_exit, _Asyncio()

    @functools.wraps(original)
    def handle_exit(*args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        stand_in.wake()

    module.Server.handle_exit, module.asyncio = handle_exit, stand_in

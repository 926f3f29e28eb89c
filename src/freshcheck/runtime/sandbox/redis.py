"""Connects redis-py, and so Celery, RQ and Django's cache, to the sandbox's private Redis."""

from __future__ import annotations

import functools
from typing import Any

from ..import_hooks import Patches
from ..ledger import requests
from .line import ask


def _redirect(kind: Any) -> None:
    original = kind.__init__

    @functools.wraps(original)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        path = getattr(self, "path", None)
        if private := ask("redis"):
            self.username = self.password = self.credential_provider = None
            if path:
                self.path = private["path"]
            else:
                self.host, self.port = "127.0.0.1", private["port"]

    kind.__init__ = init


def _report_requests(kind: Any) -> None:
    original = kind.send_packed_command
    reported = None

    @functools.wraps(original)
    def send(*args: Any, **kwargs: Any) -> Any:
        nonlocal reported
        request = requests.current(pooled=True)
        if request and request is not reported:
            reported = request
            ask("redis_request")
        return original(*args, **kwargs)

    kind.send_packed_command = send


def _patch(module: Any) -> None:
    _report_requests(module.Connection)
    _report_requests(module.UnixDomainSocketConnection)
    _redirect(module.Connection)
    _redirect(module.UnixDomainSocketConnection)


PATCHES: Patches = {
    f"{package}.connection": _patch
    for package in ("redis", "redis.asyncio", "valkey", "valkey.asyncio", "aioredis")
}

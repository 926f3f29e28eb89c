"""Stamps one request, for the servers that speak neither ASGI nor WSGI."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from ..runtime import stamper
from ..runtime.canary import tracing
from ..runtime.stamper import Headers, Stamper
from ..stamp import PREFIX

PROBE = "freshcheck-probe"
_CACHE_KEYS = ("host", "accept", "accept-language", "authorization", "cookie")


@functools.cache
def _stamper() -> Stamper:
    return Stamper(refuse=stamper.refuses_by_environment())


def app_loaded_at(owner: type, method: str) -> None:
    """Walk the project when `method` is called, which is when the server gets the app."""
    original = getattr(owner, method)

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        _stamper()
        return original(*args, **kwargs)

    setattr(owner, method, patched)


class StampedRequest:
    """Make one as the request comes in. The adapter then hides the `PROBE` header from the app."""

    def __init__(
        self, address: str | None, header: Callable[[str], str | None], target: str | bytes
    ) -> None:
        self._address, self._header = address, header
        self._stamper = _stamper()
        headers = [(name.encode(), header(name)) for name in _CACHE_KEYS]
        self._work = self._stamper.arrive(header(PROBE), {"path": target, "headers": headers})
        #: The status and plain text to answer with, if the app is not to be called.
        self.shortcut = self._stamper.shortcut(self._work, self._is_local)

    def headers(self) -> Headers:
        return self._stamper.headers(self._stamper.stamp(self._work), self._work, self._is_local)

    def stamp(self, headers: Any) -> None:
        """Put the stamp in a response's mapping of headers, in place of any earlier one."""
        for name in [name for name in headers if name.lower().startswith(PREFIX)]:
            headers.pop(name, None)
        for name, value in self.headers():
            headers[name] = value

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        """Canaries fire for what runs, or is started, in this block."""
        token = tracing.current.set(self._work.trace if self._work else None)
        try:
            yield
        finally:
            tracing.current.reset(token)

    def answered(self) -> None:
        if self._work:
            self._work.answered()

    def close(self) -> None:
        if self._work:
            self._work.close()

    def _is_local(self) -> bool:
        return stamper.is_local(self._address, self._header)

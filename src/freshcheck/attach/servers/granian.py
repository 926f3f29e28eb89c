"""Attaches to Granian's ASGI, WSGI and RSGI interfaces."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ...runtime.import_hooks import Patches
from ...runtime.stamper import Headers
from ...stamp import PREFIX
from .. import boot_errors, stamping, wrapping
from ..stamping import PROBE, StampedRequest


def _rsgi(app: Any) -> Any:
    async def stamped_app(scope: Any, protocol: Any) -> Any:
        request = StampedRequest(
            scope.client, scope.headers.get, f"{scope.path}?{scope.query_string}"
        )
        if PROBE in scope.headers:
            scope = _ScopeWithoutProbe(scope)
        if scope.proto == "http":
            protocol = _StampingProtocol(protocol, request)
        with contextlib.closing(request), request.followed():
            if request.shortcut is None:
                return await app(scope, protocol)
            status, text = request.shortcut
            if scope.proto == "http":
                return protocol.response_bytes(status, [("content-type", "text/plain")], text)
            return protocol.close(status)

    return stamped_app


class _StampingProtocol:
    """RSGI's HTTP protocol. Every `response_*` method takes the status and the headers first."""

    def __init__(self, protocol: Any, request: StampedRequest) -> None:
        self._protocol, self._request = protocol, request

    def __call__(self) -> Any:
        return self._protocol()

    def __aiter__(self) -> Any:
        return self._protocol.__aiter__()

    def __getattr__(self, name: str) -> Any:
        original = getattr(self._protocol, name)
        if not name.startswith("response_"):
            return original

        def respond(status: int = 200, headers: Any = (), *args: Any, **kwargs: Any) -> Any:
            kept = [pair for pair in headers if not pair[0].lower().startswith(PREFIX)]
            result = original(status, kept + self._request.headers(), *args, **kwargs)
            self._request.answered()
            return result

        return respond


class _ScopeWithoutProbe:
    """Granian's own scope and headers cannot be changed."""

    def __init__(self, scope: Any) -> None:
        self._scope = scope
        self.headers = _HeadersWithoutProbe(scope.headers)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scope, name)


class _HeadersWithoutProbe:
    def __init__(self, headers: Any) -> None:
        self._pairs: Headers = [pair for pair in headers.items() if pair[0] != PROBE]

    def items(self) -> Headers:
        return list(self._pairs)

    def keys(self) -> list[str]:
        return list(dict(self._pairs))

    def values(self) -> list[str]:
        return [value for _, value in self._pairs]

    def get_all(self, key: str) -> list[str]:
        return [value for name, value in self._pairs if name == key.lower()]

    def get(self, key: str, default: Any = None) -> Any:
        return next(iter(self.get_all(key)), default)

    def __getitem__(self, key: str) -> str:
        if key not in self:
            raise KeyError(key)
        return self.get_all(key)[0]

    def __contains__(self, key: str) -> bool:
        return bool(self.get_all(key))

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self._pairs)


def _patch_rsgi(module: Any) -> None:
    wrapping.first_argument(module, "_callback_wrapper", _rsgi)
    stamping.app_loaded_at(module, "_callback_wrapper")


PATCHES: Patches = {
    "granian.asgi": lambda m: wrapping.first_argument(m, "_callback_wrapper", wrapping.asgi),
    "granian.wsgi": lambda m: wrapping.first_argument(m, "_callback_wrapper", wrapping.wsgi),
    "granian.rsgi": _patch_rsgi,
    "granian._internal": lambda m: boot_errors.report_from(m, "load_target"),
}

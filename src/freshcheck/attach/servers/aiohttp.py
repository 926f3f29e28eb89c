"""Attaches to aiohttp's server."""

from __future__ import annotations

import contextlib
from contextvars import ContextVar
from typing import Any

from ...runtime.import_hooks import Patches
from .. import stamping
from ..stamping import PROBE, StampedRequest

# aiohttp handles each request in a task of its own.
_current: ContextVar[StampedRequest | None] = ContextVar("freshcheck.aiohttp", default=None)


def _protocol(module: Any) -> None:
    original, response_class = module.RequestHandler._handle_request, module.Response

    async def handle_request(protocol: Any, request: Any, start: Any, handler: Any) -> Any:
        stamped = StampedRequest(request.remote, request._message.headers.get, request.raw_path)
        _current.set(stamped)

        async def answer(request: Any) -> Any:
            if stamped.shortcut is None:
                return await handler(request)
            status, text = stamped.shortcut
            return response_class(status=status, body=text, content_type="text/plain")

        with contextlib.closing(stamped), stamped.followed():
            if PROBE in request._message.headers:
                _hide_probe(request)
            return await original(protocol, request, start, answer)

    module.RequestHandler._handle_request = handle_request


def _hide_probe(request: Any) -> None:
    message = request._message
    headers = message.headers.copy()
    del headers[PROBE]
    raw = tuple(pair for pair in message.raw_headers if pair[0].lower() != PROBE.encode())
    request._headers = type(message.headers)(headers)
    request._message = message._replace(headers=request._headers, raw_headers=raw)


def _response(module: Any) -> None:
    original = module.StreamResponse._write_headers

    async def write_headers(response: Any) -> None:
        if stamped := _current.get():
            stamped.stamp(response.headers)
        await original(response)

    module.StreamResponse._write_headers = write_headers


PATCHES: Patches = {
    "aiohttp.web_protocol": _protocol,
    "aiohttp.web_response": _response,
    "aiohttp.web_server": lambda module: stamping.app_loaded_at(module.Server, "__init__"),
}

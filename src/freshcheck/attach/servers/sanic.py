"""Attaches to Sanic's own server, for HTTP/1."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from ...runtime.import_hooks import Patches
from .. import boot_errors, stamping, wrapping
from ..stamping import PROBE, StampedRequest


def _stamped(handle_request: Any) -> Any:
    async def handle(request: Any) -> None:
        stream = request.stream
        stamped = StampedRequest(request.ip, request.headers.get, request.raw_url)
        request.headers.popall(PROBE, None)
        send_head = stream.response_func

        async def send_stamped_head(data: bytes, end_stream: bool) -> None:
            stamped.stamp(stream.response.headers)
            await send_head(data, end_stream)
            stamped.answered()

        stream.response_func = send_stamped_head
        with contextlib.closing(stamped), stamped.followed():
            if stamped.shortcut is None:
                await handle_request(request)
                return
            status, text = stamped.shortcut
            response = sys.modules["sanic.response"].raw(text, status, content_type="text/plain")
            await stream.respond(response).send(end_stream=True)

    return handle


def _protocol(module: Any) -> None:
    # Not `Sanic.handle_request` itself, which Sanic compiles anew from its source at startup.
    wrapping.after(module.HttpProtocol, "_setup", "request_handler", _stamped)


PATCHES: Patches = {
    "sanic.server.protocols.http_protocol": _protocol,
    "sanic.app": lambda module: stamping.app_loaded_at(module.Sanic, "_startup"),
    "sanic.worker.loader": lambda module: boot_errors.report_from(module.AppLoader, "load"),
}

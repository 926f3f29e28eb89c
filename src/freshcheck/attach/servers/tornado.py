"""Attaches to Tornado's HTTP server."""

from __future__ import annotations

import sys
from typing import Any

from ...runtime.import_hooks import Patches
from .. import stamping
from ..stamping import PROBE, StampedRequest


class _Delegate:
    """Tornado's `HTTPMessageDelegate` for one request, around that of the app."""

    def __init__(self, inner: Any, connection: Any) -> None:
        self._inner, self._connection = inner, connection

    def headers_received(self, start_line: Any, headers: Any) -> Any:
        connection, write_headers = self._connection, self._connection.write_headers
        address = getattr(connection.context, "remote_ip", None)
        request = self._request = StampedRequest(address, headers.get, start_line.path)
        self._has_body = start_line.method != "HEAD"
        headers.pop(PROBE, None)

        def write_stamped_headers(start_line: Any, headers: Any, *args: Any, **kwargs: Any) -> Any:
            request.stamp(headers)
            return write_headers(start_line, headers, *args, **kwargs)

        connection.write_headers = write_stamped_headers
        # It is done when the response is out, the client has left, or a WebSocket takes over.
        connection._finish_future.add_done_callback(lambda _: request.close())
        return self._pass_on("headers_received", start_line, headers)

    def data_received(self, chunk: bytes) -> Any:
        return self._pass_on("data_received", chunk)

    def finish(self) -> None:
        if self._request.shortcut:
            self._answer(*self._request.shortcut)
        self._pass_on("finish")

    def on_connection_close(self) -> None:
        self._pass_on("on_connection_close")
        self._request.close()

    def _pass_on(self, method: str, *args: Any) -> Any:
        if self._request.shortcut:
            return None
        with self._request.followed():
            return getattr(self._inner, method)(*args)

    def _answer(self, status: int, text: bytes) -> None:
        http = sys.modules["tornado.httputil"]
        start_line = http.ResponseStartLine("HTTP/1.1", status, http.responses[status])
        headers = http.HTTPHeaders({"Content-Type": "text/plain", "Content-Length": str(len(text))})
        self._connection.write_headers(start_line, headers, text if self._has_body else None)
        self._connection.finish()


def _server(module: Any) -> None:
    original = module.HTTPServer.start_request

    def start_request(server: Any, server_conn: Any, request_conn: Any) -> Any:
        return _Delegate(original(server, server_conn, request_conn), request_conn)

    module.HTTPServer.start_request = start_request
    stamping.app_loaded_at(module.HTTPServer, "initialize")


PATCHES: Patches = {"tornado.httpserver": _server}

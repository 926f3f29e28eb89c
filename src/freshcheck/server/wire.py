"""One HTTP/1.1 exchange on a connection of its own, within a deadline.

It is built on h11, the parser inside httpx, because httpx itself takes as long to import as a small
app takes to boot. Anything more than one hop straight to a server is left to httpx.
"""

from __future__ import annotations

import contextlib
import re
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import h11

from . import ports

RawHeaders = Sequence[tuple[bytes, bytes]]

_HEAD_LIMIT = 100 * 1024
_GLANCE = 0.05
_BLANK_LINE = rb"\n\r?\n"
_INTERIM = rb"(?s)\A(HTTP/\S+ 10[023].*?\n\r?\n)+"  # such as early hints


class NotConnectedError(ConnectionError):
    """Nothing took the connection."""


class Wire:
    """Raises OSError for whatever the other side does, and h11's error for a malformed request.

    With `idle`, there is no deadline for the answer: the wait lasts until `idle` raises.
    """

    def __init__(self, url: str, timeout: float, idle: Callable[[], None] | None = None) -> None:
        self._url, self._idle = url, idle
        self._deadline = time.monotonic() + timeout
        self._parser = h11.Connection(h11.CLIENT, max_incomplete_event_size=_HEAD_LIMIT)
        self._socket: socket.socket | None = None

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def ask(
        self, method: str, target: bytes, headers: RawHeaders, body: bytes = b""
    ) -> tuple[int, RawHeaders]:
        """The status and headers of the answer. The caller gives every header, `Host` included."""
        self._send(method, target, headers, body)
        while True:
            event = self._next_event()
            if event.status_code >= 200 or event.status_code == 101:
                return event.status_code, event.headers.raw_items()

    def body(self) -> Iterator[bytes]:
        while isinstance(event := self._next_event(), h11.Data):
            yield event.data

    def greet(self, target: bytes, headers: RawHeaders) -> tuple[int, RawHeaders]:
        """As `ask`, for a GET whose body is not wanted. A status line is answer enough.

        h11 would refuse a hand-written 404 page with a bad header, and its server would seem down.
        """
        self._send("GET", target, headers, b"")
        received = b""
        while len(received) < _HEAD_LIMIT and not re.search(_BLANK_LINE, received):
            if not (data := self._receive()):
                break
            received = re.sub(_INTERIM, b"", received + data)
        if not (status := re.match(rb"HTTP/\S+\s+(\d{3})\b", received)):
            raise ConnectionError("the server did not answer in HTTP")
        lines = re.split(_BLANK_LINE, received)[0].splitlines()[1:]
        fields = (line.partition(b":") for line in lines)
        return int(status[1]), [(name, value.strip()) for name, colon, value in fields if colon]

    def _send(self, method: str, target: bytes, headers: RawHeaders, body: bytes) -> None:
        request = h11.Request(method=method, target=target, headers=list(headers))
        events = (request, h11.Data(body), h11.EndOfMessage())
        message = b"".join(self._parser.send(event) or b"" for event in events)
        connection = self._connect()
        # A server may refuse a body and close before it is all sent. Its answer still counts.
        with contextlib.suppress(ConnectionError):
            connection.sendall(message)

    def _connect(self) -> socket.socket:
        host, port = ports.split(self._url)
        try:
            self._socket = socket.create_connection((host, port), self._time_left())
        except TimeoutError:
            raise
        except OSError as error:
            raise NotConnectedError(*error.args) from None
        if urlsplit(self._url).scheme == "https":
            import ssl

            # No certificate is checked, so nothing secret or trusted may travel this way.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            self._socket = context.wrap_socket(self._socket, server_hostname=host)
        return self._socket

    def _next_event(self) -> Any:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                data = self._receive()
                if not data and self._parser.their_state is h11.SEND_RESPONSE:
                    raise ConnectionError("the server hung up without a response")
                self._parser.receive_data(data)
        except h11.RemoteProtocolError as error:
            raise ConnectionError(str(error)) from None
        return event

    def _receive(self) -> bytes:
        assert self._socket
        while self._idle:
            self._socket.settimeout(_GLANCE)
            with contextlib.suppress(TimeoutError):
                return self._socket.recv(65536)
            self._idle()
        # Set anew for each read, or each dripped byte would buy the server a whole timeout.
        self._socket.settimeout(self._time_left())
        return self._socket.recv(65536)

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return min(left, 1e6)

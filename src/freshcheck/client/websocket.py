"""A WebSocket on a connection that httpx has upgraded, with wsproto for the frames."""

from __future__ import annotations

import base64
import contextlib
import os
from dataclasses import replace

import httpcore
from wsproto import events
from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.frame_protocol import CloseReason

from .deadline import Deadline
from .request import Request, to_bytes
from .response import Ending, Progress, Response, Until
from .streams import Inbox

# A WebSocket need never end, so what holds so far is taken as settled after this much silence.
_QUIET = 1.0
_CLOSING = 2.0
_FAILURES = (httpcore.NetworkError, httpcore.TimeoutException, OSError)
_CRASHES = (CloseReason.INTERNAL_ERROR, CloseReason.ABNORMAL_CLOSURE, CloseReason.PROTOCOL_ERROR)


def handshake(request: Request, origin: str) -> Request:
    """The request with a browser's headers for opening a WebSocket. No extension is offered."""
    kept = tuple(h for h in request.headers if h[0].lower() != "sec-websocket-extensions")
    return replace(request, headers=kept).with_defaults(
        [
            ("Upgrade", "websocket"),
            ("Connection", "Upgrade"),
            ("Sec-WebSocket-Version", "13"),
            ("Sec-WebSocket-Key", base64.b64encode(os.urandom(16)).decode()),
            ("Origin", origin),
        ]
    )


class Conversation:
    def __init__(self, stream: httpcore.NetworkStream, head: Response, until: Until) -> None:
        self._stream, self._inbox = stream, Inbox(head, until)
        self._connection = Connection(ConnectionType.CLIENT)
        self._pieces: list[bytes] = []
        self._close_code: int | None = None

    def hold(self, messages: tuple[str, ...], deadline: Deadline) -> Response:
        """Send the messages, read until enough has come back, and close."""
        try:
            with contextlib.suppress(httpcore.WriteError):  # what it said before closing counts
                for text in messages:
                    self._send(events.TextMessage(to_bytes(text).decode(errors="replace")))
            ending = self._listen(deadline)
        except httpcore.TimeoutException:
            ending = Ending.TIMEOUT
        except _FAILURES:
            ending = Ending.BROKEN
        response = self._inbox.response(Ending.TIMEOUT if deadline.passed else ending)
        self._close()
        if self._close_code == CloseReason.INTERNAL_ERROR:
            return replace(response, ending=Ending.BROKEN)
        return response

    def _listen(self, deadline: Deadline) -> Ending:
        while self._close_code is None:
            if self._inbox.is_full:
                return Ending.LIMIT
            progress = self._inbox.progress()
            if progress is Progress.SETTLED:
                return Ending.SETTLED
            try:
                self._receive(deadline.seconds if progress is Progress.OPEN else _QUIET)
            except httpcore.ReadTimeout:
                return Ending.TIMEOUT if progress is Progress.OPEN else Ending.SETTLED
        return Ending.BROKEN if self._close_code in _CRASHES else Ending.ENDED

    def _receive(self, timeout: float) -> None:
        self._connection.receive_data(self._stream.read(65536, timeout) or None)
        for event in self._connection.events():
            if isinstance(event, (events.TextMessage, events.BytesMessage)):
                self._take(event.data, is_last=event.message_finished)
            elif isinstance(event, events.CloseConnection):
                self._close_code = event.code
            elif isinstance(event, events.Ping) and self._connection.state is ConnectionState.OPEN:
                self._send(event.response())

    def _take(self, data: str | bytes | bytearray, *, is_last: bool) -> None:
        self._pieces.append(data.encode() if isinstance(data, str) else bytes(data))
        self._inbox.body += self._pieces[-1]
        if is_last:
            self._inbox.add(b"".join(self._pieces).decode(errors="backslashreplace"))
            self._inbox.body += b"\n"
            self._pieces.clear()

    def _send(self, event: events.Event) -> None:
        self._stream.write(self._connection.send(event), _CLOSING)

    def _close(self) -> None:
        if self._connection.state is ConnectionState.CLOSED:
            return
        with contextlib.suppress(*_FAILURES):
            self._send(events.CloseConnection(CloseReason.NORMAL_CLOSURE))
            while self._close_code is None and not self._inbox.is_full:
                self._receive(_CLOSING)

"""Holds the public port for `run --watch`, and each request until fresh code can take it.

It passes bytes and parses nothing, beyond noticing where a request begins.
"""

from __future__ import annotations

import contextlib
import re
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future

from ..errors import UsageError
from . import ports
from .hello import DOWN_HEADER

_REQUEST = re.compile(rb"[A-Z]{3,20} \S+ HTTP/1")
_SIZED = re.compile(rb"HTTP/1\.1 .*?\r\ncontent-length:", re.I | re.S)
_DOWN = b"freshcheck: the server is down. Its terminal says why.\n"
_REFUSAL = (
    f"HTTP/1.1 503 Service Unavailable\r\n{DOWN_HEADER}: 1\r\nConnection: close\r\n".encode()
    + b"Content-Length: %d\r\n\r\n%b"
)

Ticket = Future[str | None]


class Gate:
    def __init__(self, host: str, port: int, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._waiting: deque[Ticket] = deque()
        self.restarting = False
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise UsageError(f"Cannot listen on port {port}: {error.strerror}.") from None
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def waiting(self) -> list[Ticket]:
        return list(self._waiting)

    def admit(self, tickets: Iterable[Ticket], backend: str | None) -> None:
        """Send these requests to the server at `backend`, or with None turn them away."""
        self.restarting = False
        for ticket in tickets:
            self._waiting.remove(ticket)
            ticket.set_result(backend)

    def _accept(self) -> None:
        while self._listener.fileno() >= 0:
            try:
                client, _ = self._listener.accept()
                threading.Thread(target=_Link(self, client).relay, daemon=True).start()
            except OSError:
                # On macOS, a client that gave up early is an error, and 256 descriptors are all.
                time.sleep(0.01)

    def hold(self) -> str | None:
        ticket: Ticket = Future()
        self._waiting.append(ticket)
        self._wake()
        return ticket.result()


class _Link:
    """One client's connection, which may outlast several servers."""

    def __init__(self, gate: Gate, client: socket.socket) -> None:
        self._gate, self._client = gate, client
        self._server: socket.socket | None = None
        self._backend: str | None = None
        self._reusable = False
        self._selector = selectors.DefaultSelector()

    def relay(self) -> None:
        with contextlib.suppress(OSError), self._client, self._selector:
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(self._client, selectors.EVENT_READ, self._from_client)
            try:
                while self._selector.get_map() and self._selector.select()[0][0].data():
                    pass
            finally:
                self._hang_up()

    def _from_client(self) -> bool:
        data = self._client.recv(65536)
        if not data:
            # The client may have closed only its own half, and still wait for the answer.
            self._selector.unregister(self._client)
            if self._server:
                self._server.shutdown(socket.SHUT_WR)
            return self._server is not None
        if self._server is None or _REQUEST.match(data):
            backend = self._gate.hold()
            if backend is None:
                self._client.sendall(_REFUSAL % (len(_DOWN), _DOWN))
                return False
            self._connect(backend)
        assert self._server
        self._reusable = False
        self._server.sendall(data)
        return True

    def _from_server(self) -> bool:
        assert self._server
        data = self._server.recv(65536)
        if data.startswith(b"HTTP/"):
            head = data.partition(b"\r\n\r\n")[0]
            self._reusable = bool(_SIZED.match(head)) and b"connection: close" not in head.lower()
        self._client.sendall(data)
        if not data:
            self._hang_up()
        # Closing an idle connection for a restart would race with the client's next request.
        return bool(data) or (self._gate.restarting and self._reusable)

    def _connect(self, backend: str) -> None:
        if self._server is None or backend != self._backend:
            self._hang_up()
            self._server, self._backend = socket.create_connection(ports.split(backend)), backend
            self._server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(self._server, selectors.EVENT_READ, self._from_server)

    def _hang_up(self) -> None:
        if self._server:
            self._selector.unregister(self._server)
            self._server.close()
            self._server = None

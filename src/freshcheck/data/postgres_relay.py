"""Passes a sandbox's PostgreSQL connections on to the server, each to a copy of its database.

A sandbox's processes cannot reach the server's port, only this Unix socket. The relay reads just
enough of the wire protocol to rename the database, and to put each query through `postgres_sql`.
The client logs in to the server itself.
"""

from __future__ import annotations

import contextlib
import re
import socket
import struct
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from ..errors import UsageError
from . import postgres_sql
from .postgres import Account

_CANCEL, _ENCRYPTION = 80877102, (80877103, 80877104)  # in place of the protocol's version
_COPY_NAME = re.compile(rb"freshcheck_[0-9a-f]{16}_\d+")


class Relay:
    """Listens on `path` until it is closed.

    `copy_of` gives the name of a database's copy, and `copies` holds those given so far. `refuse`
    is told what was refused.
    """

    def __init__(
        self,
        path: Path,
        server: Account,
        copy_of: Callable[[str], str],
        copies: Mapping[str, str],
        refuse: Callable[[str], object],
    ) -> None:
        self._path, self._server, self._refuse = path, server, refuse
        self._copy_of, self._copies = copy_of, copies
        self._open: set[socket.socket] = set()
        self._is_closed = False
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(path))
        listener.listen(128)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as last:
            last.connect(str(self._path))  # wakes the thread, which then ends
        self._path.unlink(missing_ok=True)
        for each in list(self._open):
            _hang_up(each)

    def _accept(self, listener: socket.socket) -> None:
        with listener:
            while not self._is_closed:
                client, _ = listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        self._open.add(client)
        with contextlib.suppress(OSError, EOFError), client, client.makefile("rb") as requests:
            try:
                startup = self._startup(client, requests)
                server = self._server.open_socket()
            except (UsageError, OSError) as error:
                client.sendall(_error(f"freshcheck: {error}", severity="FATAL"))
            else:
                self._converse(client, requests, server, startup)
        self._open.discard(client)

    def _startup(self, client: socket.socket, requests: BinaryIO) -> bytes:
        """The client's first message, with the copy's name in it."""
        body = _body(requests)
        while int.from_bytes(body[:4], "big") in _ENCRYPTION:
            client.sendall(b"N")
            body = _body(requests)
        if int.from_bytes(body[:4], "big") == _CANCEL:  # it holds the key of the client's backend
            return _message(b"", body)
        words = body[4:].split(b"\0")
        given = dict(zip(words[:-2:2], words[1::2], strict=False))
        if b"replication" in given:
            self._refuse("a replication connection to PostgreSQL")
            raise UsageError("A sandbox allows no replication connection.")
        database = given.get(b"database") or given.get(b"user", b"")
        given[b"database"] = self._copy_of(_text(database)).encode()
        pairs = b"".join(key + b"\0" + value + b"\0" for key, value in given.items())
        return _message(b"", body[:4] + pairs + b"\0")

    def _converse(
        self, client: socket.socket, requests: BinaryIO, server: socket.socket, startup: bytes
    ) -> None:
        answering = threading.Thread(target=self._answer, args=(server, client), daemon=True)
        with server:
            answering.start()
            try:
                server.sendall(startup)
                while kind := requests.read(1):
                    server.sendall(_message(kind, self._confined(kind, _body(requests))))
            finally:
                _hang_up(server)
                answering.join()

    def _confined(self, kind: bytes, body: bytes) -> bytes:
        """SQL comes in a Query, and after the statement's name in a Parse."""
        if kind not in (b"Q", b"P"):
            return body
        start = body.find(b"\0") + 1 if kind == b"P" else 0
        sql, _, rest = body[start:].partition(b"\0")
        try:
            text = postgres_sql.confined(_text(sql), self._copy_of, dict(self._copies))
        except postgres_sql.LeavesTheCopyError as error:
            text = _failing(str(error))
        except UsageError as error:
            text = _failing(f"SQL about a database that it could not copy ({error})")
        return body[:start] + text.encode(errors="surrogateescape") + b"\0" + rest

    def _answer(self, server: socket.socket, client: socket.socket) -> None:
        with contextlib.suppress(OSError):
            for batch in _batches(server):
                client.sendall(b"".join(map(self._translated, batch)))
        _hang_up(client)

    def _translated(self, message: bytes) -> bytes:
        """An error gets the names that the app knows. A refusal becomes a lack of privilege."""
        if message[:1] != b"E":
            return message
        what = postgres_sql.refusal_in(message)
        if b"\0RGetUserMapping\0" in message:  # a copy has none, so that this fails
            what = "to use a foreign table, which is on another PostgreSQL server"
        if what:
            self._refuse(what)
            return _error(f"freshcheck: The sandbox refused {what}.")
        names = {copy: name for name, copy in dict(self._copies).items()}

        def original(found: re.Match[bytes]) -> bytes:
            return names.get(_text(found[0]), _text(found[0])).encode(errors="surrogateescape")

        return _message(b"E", _COPY_NAME.sub(original, message[5:]))


def _failing(what: str) -> str:
    """SQL that fails as it is parsed. So the server ends the transaction, as for any error."""
    return f"select {postgres_sql.marked(what)}::int"


def _batches(server: socket.socket) -> Iterator[list[bytes]]:
    """The whole messages that have arrived, each time that some have."""
    buffer = bytearray()
    while received := server.recv(256 * 1024):
        buffer += received
        batch, start = [], 0
        while len(buffer) - start >= 5:
            end = start + 1 + struct.unpack_from("!I", buffer, start + 1)[0]
            if end > len(buffer):
                break
            batch.append(bytes(buffer[start:end]))
            start = end
        del buffer[:start]
        yield batch


def _body(stream: BinaryIO) -> bytes:
    size = int.from_bytes(stream.read(4), "big") - 4
    if size < 0 or len(body := stream.read(size)) < size:
        raise EOFError
    return body


def _message(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body


def _error(text: str, severity: str = "ERROR") -> bytes:
    fields = f"S{severity}\0V{severity}\0C42501\0M{text}\0\0"
    return _message(b"E", fields.encode(errors="replace"))


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)

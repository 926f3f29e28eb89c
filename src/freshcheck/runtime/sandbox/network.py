"""Puts each lookup, connection and signal of the process to its sandbox first."""

from __future__ import annotations

import _socket
import os
import sys
import time
from typing import Any

from ...system.hosts import is_local as is_local
from .line import ADDRESS, ask


def _check_lookup(host: Any, port: Any) -> bool:
    """Whether it is another machine's name, which the sandbox allows."""
    name = os.fsdecode(host or "")
    if is_local(name):
        return False
    ask("lookup", host=name, port=port if isinstance(port, int) else None)
    return True


def _check_connection(address: Any, *, is_stream: bool) -> None:
    if isinstance(address, tuple):
        if isinstance(address[0], (str, bytes)):
            host = os.fsdecode(address[0]) or "127.0.0.1"
            ask("connection", host=host, port=int(address[1]), is_stream=is_stream)
    elif address is not None and address != ADDRESS:
        path = os.fsdecode(address)
        if not path.startswith("\0"):
            ask("connection", host=os.path.realpath(path), port=None, is_stream=is_stream)


def _report_addresses(host: Any, found: Any) -> None:
    ask("addresses", host=os.fsdecode(host), addresses=[str(each[4][0]) for each in found])


def guard() -> None:
    original = _socket.getaddrinfo

    def getaddrinfo(host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
        is_elsewhere = _check_lookup(host, port)
        found = original(host, port, *args, **kwargs)
        if is_elsewhere:
            _report_addresses(host, found)
        return found

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
            _check_connection(args[1], is_stream=args[0].type == _socket.SOCK_STREAM)
        elif event == "socket.bind" and isinstance(args[1], tuple) and args[1][1]:
            while not ask("may_listen", port=args[1][1]):
                time.sleep(0.02)
        elif event in ("os.kill", "os.killpg") and args[1] and abs(args[0]) not in (0, os.getpid()):
            ask("signal", pid=abs(args[0]))

    vars(_socket)["getaddrinfo"] = getaddrinfo
    sys.addaudithook(audit)


def patch_uvloop(module: Any) -> None:
    """uvloop resolves and connects in C, where no audit event is raised."""
    connect, resolve = module.Loop.create_connection, module.Loop.getaddrinfo
    connect_unix = module.Loop.create_unix_connection

    async def create_connection(
        loop: Any, factory: Any, host: Any = None, port: Any = None, **kwargs: Any
    ) -> Any:
        if host is not None:
            if not is_local(os.fsdecode(host)):
                await getaddrinfo(loop, host, port)
            _check_connection((host, port), is_stream=True)
        return await connect(loop, factory, host, port, **kwargs)

    async def create_unix_connection(
        loop: Any, factory: Any, path: Any = None, **kwargs: Any
    ) -> Any:
        _check_connection(path, is_stream=True)
        return await connect_unix(loop, factory, path, **kwargs)

    async def getaddrinfo(loop: Any, host: Any, port: Any, **kwargs: Any) -> Any:
        is_elsewhere = _check_lookup(host, port)
        found = await resolve(loop, host, port, **kwargs)
        if is_elsewhere:
            _report_addresses(host, found)
        return found

    module.Loop.create_connection, module.Loop.getaddrinfo = create_connection, getaddrinfo
    module.Loop.create_unix_connection = create_unix_connection

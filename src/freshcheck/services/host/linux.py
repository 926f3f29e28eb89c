"""Questions about every process at once, which Linux answers far faster than psutil asks them.

psutil reads the kernel's whole TCP table again for each process that has a socket. On a desktop,
that makes seconds of the search for one port's holder.
"""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import sys
from collections.abc import Iterator, Mapping

from ...system import disk

Address = tuple[str, int]

# See sock_diag(7) and netlink(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY = 4, 20
_REQUEST_AND_DUMP, _DONE = 0x301, 3
_LISTENING = 1 << 10
_HEADER = struct.Struct("=IHH8x")  # length, type, flags
_QUERY = struct.Struct("=BBxxI48x")  # family, protocol, states
_SOCKET = struct.Struct("=4x2s2x16s44xI")  # port, address, inode


def listening_sockets() -> dict[str, Address] | None:
    """By the target of a descriptor's link. None where the kernel will not say, as in a sandbox."""
    try:
        return dict((*_listening(socket.AF_INET), *_listening(socket.AF_INET6)))
    except (OSError, struct.error):
        return None


def _listening(family: int) -> Iterator[tuple[str, Address]]:
    for message in _dump(_QUERY.pack(family, socket.IPPROTO_TCP, _LISTENING)):
        port, address, inode = _SOCKET.unpack_from(message)
        host = socket.inet_ntop(family, address[:4] if family == socket.AF_INET else address)
        yield f"socket:[{inode}]", (host, int.from_bytes(port, "big"))


def _dump(query: bytes) -> Iterator[bytes]:
    if sys.platform != "linux":
        raise OSError("only Linux has netlink")
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        size = _HEADER.size + len(query)
        kernel.send(_HEADER.pack(size, _SOCK_DIAG_BY_FAMILY, _REQUEST_AND_DUMP) + query)
        unread = b""
        while True:
            unread = unread or kernel.recv(65536)
            size, kind, _ = _HEADER.unpack_from(unread)
            message, unread = unread[_HEADER.size : size], unread[(size + 3) & ~3 :]
            if kind == _SOCK_DIAG_BY_FAMILY:
                yield message
            elif kind == _DONE and not any(message[:4]):  # an error number would stand there
                return
            else:
                raise OSError("the kernel does not list TCP sockets")


def held_by(pid: int, sockets: Mapping[str, Address]) -> set[Address]:
    """Those of `sockets` that the process has open."""
    held = set()
    with contextlib.suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            try:
                target = os.readlink(f"/proc/{pid}/fd/{descriptor}")
            except OSError:
                continue  # closed meanwhile
            if target in sockets:
                held.add(sockets[target])
    return held


def environment_holds(pid: int, text: str) -> bool:
    return os.fsencode(text) in (disk.read(f"/proc/{pid}/environ") or b"")


def is_visible(pid: int) -> bool:
    """Whether the process can be inspected: the kernel's and other users' cannot."""
    try:
        return bool(os.readlink(f"/proc/{pid}/exe"))
    except OSError:
        return False


def is_attended(pid: int) -> bool:
    """Whether it is being traced, or reads or writes a terminal."""
    status = disk.read(f"/proc/{pid}/status") or b""
    if status.partition(b"TracerPid:")[2].split()[:1] not in ([], [b"0"]):
        return True
    # A background job keeps its shell's controlling terminal, so look at what it reads and writes.
    for number in range(3):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/fd/{number}").startswith(("/dev/pts", "/dev/tty")):
                return True
    return False

"""Linux's seccomp: a thread's processes wait for this process to connect, write or signal.

Landlock's own rules for connections know a port and no host, are fixed before the app starts, and
on most kernels leave out Unix sockets. A decision for each call can tell the app's own listeners
from its neighbours'. Once the deciding process is gone, each such call fails. Writes are Landlock's
to refuse, but it tells nobody what it refused, and it lets a file's mode and times be changed.
It holds signals only since Linux 6.12. See seccomp_unotify(2).
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import platform
import re
import select
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...system import disk
from .syscalls import call

if sys.platform != "win32":
    import fcntl


class Connection(NamedTuple):
    """Where a process is about to connect or to send."""

    host: str  # an IP address, or the real path of a Unix socket
    port: int | None  # None for a Unix socket
    is_stream: bool


class FileWrite(NamedTuple):
    """What a process is about to change."""

    path: str  # the real one
    #: "change", "replace", "remove", "mkdir", or "create", which fails if the name is taken. Only
    #: the first follows a link.
    action: str


class Signal(NamedTuple):
    """Whom a process is about to signal: a process, or the leader of a group."""

    pid: int


Attempt = Connection | FileWrite | Signal
#: Returns 0 to let the call go ahead, or else its error number.
Decide = Callable[[Attempt], int]


class _Call(NamedTuple):
    """A system call. The other fields are positions among its arguments."""

    x86_64: int
    aarch64: int | None
    action: str = ""
    paths: tuple[int, ...] = ()
    is_at: bool = False  # each path follows the descriptor of the folder that it starts from
    flags: int | None = None  # it is heard only if these open a file for writing
    address: int | None = None  # it is heard only if it has one


_CALLS = {
    "connect": _Call(42, 203, address=1),
    "sendto": _Call(44, 206, address=4),
    "kill": _Call(62, 129),
    "open": _Call(2, None, "change", (0,), flags=1),
    "openat": _Call(257, 56, "change", (1,), is_at=True, flags=2),
    "creat": _Call(85, None, "change", (0,)),
    "truncate": _Call(76, 45, "change", (0,)),
    "chmod": _Call(90, None, "change", (0,)),
    "fchmodat": _Call(268, 53, "change", (1,), is_at=True),
    "fchmodat2": _Call(452, 452, "change", (1,), is_at=True),
    "lchown": _Call(94, None, "replace", (0,)),
    "chown": _Call(92, None, "change", (0,)),
    "fchownat": _Call(260, 54, "replace", (1,), is_at=True),
    "utimensat": _Call(280, 88, "replace", (1,), is_at=True),
    "rename": _Call(82, None, "replace", (0, 1)),
    "renameat": _Call(264, 38, "replace", (1, 3), is_at=True),
    "renameat2": _Call(316, 276, "replace", (1, 3), is_at=True),
    "link": _Call(86, None, "create", (1,)),
    "linkat": _Call(265, 37, "create", (3,), is_at=True),
    "unlink": _Call(87, None, "remove", (0,)),
    "unlinkat": _Call(263, 35, "remove", (1,), is_at=True),
    "rmdir": _Call(84, None, "remove", (0,)),
    "mkdir": _Call(83, None, "mkdir", (0,)),
    "mkdirat": _Call(258, 34, "mkdir", (1,), is_at=True),
}
_SECCOMP = _Call(317, 277)
_IO_URING_SETUP = 425  # a ring could connect with no system call
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

_SET_FILTER = 1
_NO_SLOW_MITIGATIONS, _NEW_LISTENER, _UNINTERRUPTED = 1 << 2, 1 << 3, 1 << 5
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTICE = struct.Struct("=QI4xi12x6Q")  # id, thread, system call, arguments
_RESPONSE = struct.Struct("=Q8xiI")  # id, error, flags
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_EXCLUSIVE = os.O_CREAT | os.O_EXCL
_LONGEST_PATH = 4096

#: An operation, how many steps to skip if it is true and if it is false, and its operand.
_Step = tuple[int, int, int, int]


def filter_this_thread() -> int | None:
    """The descriptor for a `Doorkeeper`, or None where the system offers none."""
    if sys.platform != "linux" or platform.machine() not in _ARCHITECTURES:
        return None
    kernel = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    may_read_children = disk.read_text("/proc/sys/kernel/yama/ptrace_scope").strip() in "01"
    if kernel < (5, 5) or not may_read_children:
        return None
    steps = _program()
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in steps))
    program = ctypes.c_char_p(struct.pack("HP", len(steps), ctypes.addressof(code)))
    flags = _NO_SLOW_MITIGATIONS | _NEW_LISTENER
    if kernel >= (5, 19):
        flags |= _UNINTERRUPTED
    try:
        return call(getattr(_SECCOMP, platform.machine()), _SET_FILTER, flags, program)
    except OSError:
        return None


def _calls_by_number() -> dict[int, _Call]:
    numbered = {getattr(each, platform.machine()): each for each in _CALLS.values()}
    numbered.pop(None, None)
    return numbered


def _program() -> list[_Step]:
    """The filter. It reads a call's number at offset 0, and its architecture at 4."""
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURES[platform.machine()]), allow]
    steps += [(_LOAD, 0, 0, 0), (_IF_EQUAL, 0, 1, _IO_URING_SETUP)]
    steps.append((_RETURN, 0, 0, _FAIL | errno.ENOSYS))
    for number, each in _calls_by_number().items():
        body = [notify]
        if each.flags is not None:
            body = [_load(each.flags), (_IF_ANY_BIT, 0, 1, _WRITING), notify, allow]
        elif each.address is not None:
            body = [_load(each.address), (_IF_EQUAL, 0, 2, 0)]
            body += [_load(each.address, half=1), (_IF_EQUAL, 1, 0, 0), notify, allow]
        steps += [(_IF_EQUAL, 0, len(body), number), *body]
    return [*steps, allow]


def _load(argument: int, half: int = 0) -> _Step:
    return (_LOAD, 0, 0, 16 + 8 * argument + 4 * half)


class Doorkeeper:
    """A thread that puts each call to `decide`. It must be made outside the filtered thread."""

    def __init__(self, listener: int, decide: Decide) -> None:
        self._listener, self._decide = listener, decide
        self._calls = _calls_by_number()
        self._closed, self._closer = os.pipe()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        os.write(self._closer, b"\0")
        self._thread.join()
        for descriptor in (self._listener, self._closed, self._closer):
            os.close(descriptor)

    def _serve(self) -> None:
        poller = select.poll()
        poller.register(self._listener, select.POLLIN)
        poller.register(self._closed, select.POLLIN)
        while poller.poll() == [(self._listener, select.POLLIN)]:
            with contextlib.suppress(OSError):  # the process was killed while it waited
                notice = bytearray(_NOTICE.size)
                fcntl.ioctl(self._listener, _RECEIVE, notice)
                ticket, thread, number, *arguments = _NOTICE.unpack(notice)
                error = self._judge(thread, self._calls[number], arguments)
                response = _RESPONSE.pack(ticket, -error, 0 if error else _CONTINUE)
                fcntl.ioctl(self._listener, _SEND, bytearray(response))

    def _judge(self, thread: int, heard: _Call, arguments: Sequence[int]) -> int:
        try:
            for attempt in _attempts(thread, heard, arguments):
                if error := self._decide(attempt):
                    return error
        except Exception:
            # A write that cannot be judged still has to get past Landlock.
            return 0 if heard.paths else errno.EACCES
        return 0


def _attempts(thread: int, heard: _Call, arguments: Sequence[int]) -> Iterator[Attempt]:
    if heard.paths:
        yield from _writes(thread, heard, arguments)
    elif heard.address is not None:
        yield from _connections(thread, heard, arguments)
    else:
        pid, number = (ctypes.c_int(each).value for each in arguments[:2])
        if pid and number:  # pid 0 is its own group, and signal 0 only asks
            yield Signal(abs(pid))


def _memory(thread: int, pointer: int, length: int) -> bytes:
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), length, pointer)


def _connections(thread: int, heard: _Call, arguments: Sequence[int]) -> Iterator[Connection]:
    """None for the kernel's own sockets, or for abstract ones, which are Landlock's to judge."""
    assert heard.address is not None
    pointer, length = arguments[heard.address : heard.address + 2]
    address = _memory(thread, pointer, ctypes.c_int(length).value)
    family = int.from_bytes(address[:2], sys.byteorder)
    if family == socket.AF_UNIX and (name := os.fsdecode(address[2:].partition(b"\0")[0])):
        yield Connection(os.path.realpath(os.path.join(f"/proc/{thread}/cwd", name)), None, True)
    elif family in (socket.AF_INET, socket.AF_INET6):
        host = socket.inet_ntop(family, address[4:8] if family == socket.AF_INET else address[8:24])
        link = f"/proc/{thread}/fd/{ctypes.c_int(arguments[0]).value}"
        is_stream = b"TCP" in os.getxattr(link, "system.sockprotoname")
        yield Connection(host, int.from_bytes(address[2:4], "big"), is_stream)


def _writes(thread: int, heard: _Call, arguments: Sequence[int]) -> Iterator[FileWrite]:
    is_exclusive = heard.flags is not None and arguments[heard.flags] & _EXCLUSIVE == _EXCLUSIVE
    action = "create" if is_exclusive else heard.action
    for position in heard.paths:
        if not arguments[position]:  # it is about a file that is open already
            continue
        name = os.fsdecode(_memory(thread, arguments[position], _LONGEST_PATH).partition(b"\0")[0])
        descriptor = ctypes.c_int(arguments[position - 1]).value if heard.is_at else -1
        start = f"/proc/{thread}/cwd" if descriptor < 0 else f"/proc/{thread}/fd/{descriptor}"
        if path := disk.written_path(name, start, follows=action == "change"):
            yield FileWrite(path, action)

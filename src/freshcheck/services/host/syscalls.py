"""Makes the Linux system calls that Python has no function for."""

from __future__ import annotations

import ctypes
import functools
import os

_SET_NO_NEW_PRIVILEGES = 38


@functools.cache
def _libc() -> ctypes.CDLL:
    library = ctypes.CDLL(None, use_errno=True)
    library.syscall.restype = ctypes.c_long
    return library


def call(number: int, *arguments: object) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return _checked(_libc().syscall(ctypes.c_long(number), *words))


def forgo_new_privileges() -> None:
    """Keep this thread and its children from gaining any, as by `sudo`.

    The kernel asks for that before it lets a plain user restrict a thread.
    """
    _checked(_libc().prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))


def _checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result

"""Commands that start or stop a checkout's server take turns."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from .. import state
from ..errors import UsageError


def require_posix() -> None:
    if sys.platform == "win32":
        raise UsageError(
            "freshcheck cannot start or stop servers or tasks on Windows.",
            next="Add the middleware and use `freshcheck status`, or work inside WSL.",
        )


@contextlib.contextmanager
def turn(root: Path) -> Iterator[None]:
    """The kernel frees the lock when its holder dies, so it cannot get stuck."""
    require_posix()
    import fcntl

    with open(state.folder(root) / "lock", "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield

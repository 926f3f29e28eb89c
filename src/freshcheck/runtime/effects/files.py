"""Watches the files that probed work writes or deletes, through the ledger's audit hook."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import Any

from ...system import mailbox
from ..observe.files import Observer
from ..observe.lookups import beneath
from ..zones import Zone, Zones
from .log import EffectLog
from .watching import current_log

_WRITING = os.O_WRONLY | os.O_RDWR


def _will_write(*targets: object) -> None:
    log = current_log()
    for target in targets:
        if log and isinstance(target, (str, bytes, os.PathLike)):
            with log.guarded():
                log.will_write(os.path.abspath(os.fsdecode(target)))


def _open(target: object, mode: object, flags: int) -> None:
    if flags & _WRITING:
        _will_write(target)


#: By the audit event, which gives them their arguments.
_LISTENERS: dict[str, Callable[..., Any]] = {
    "open": _open,
    "os.rename": lambda old, new, *at: _will_write(*map(beneath, (old, new), at)),
    "os.link": lambda old, new, *rest: _will_write(new),
    "os.remove": lambda path, at: _will_write(beneath(path, at)),
    "os.truncate": lambda path, length: _will_write(path),
}


def listen(observer: Observer, module: Any, undo: contextlib.ExitStack) -> None:
    for event, listener in _LISTENERS.items():
        observer.tell(event, listener, undo)


def written_and_deleted(log: EffectLog, zones: Zones) -> tuple[list[str], list[str]]:
    """Their paths, relative in the project. A file that came and went is in neither list."""
    scratch = [os.environ.get("TMPDIR"), os.environ.get("XDG_CACHE_HOME")]
    with contextlib.suppress(OSError):  # freshcheck leaves a job's ticket there
        scratch.append(mailbox.user_box())
    private = tuple(os.path.join(folder, "") for folder in scratch if folder)
    written, deleted = [], []
    for path, was_there in log.files.copy().items():
        zone = zones.zone(path)
        if zone is Zone.PROJECT:
            name = zones.relative(path)
        elif zone is Zone.OUTSIDE and not path.startswith(private):
            name = path
        else:
            continue
        if os.path.isfile(path):
            written.append(name)
        elif was_there:
            deleted.append(name)
    return written, deleted

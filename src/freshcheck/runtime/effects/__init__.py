"""Records what a probed request, job or command does besides answering.

The libraries that it does that through are patched only while a probe lasts, so other requests run
no code of this package once the probe has ended. During it they pass through, and are not recorded.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator

from ...protocol import Recorded
from ..canary.patching import PatchSet
from ..canary.tracing import Trace
from ..process import Process
from . import calls, drivers, files, logged, mail, sqlite
from .log import EffectLog

_SQL = {**sqlite.PATCHES, **drivers.PATCHES}
#: By the key of `effects` that they record.
_HOOKS = {"queries": _SQL, "calls": calls.PATCHES, "errors": logged.PATCHES, "mail": mail.PATCHES}


@contextlib.contextmanager
def recording(process: Process, trace: Trace) -> Iterator[Callable[[], Recorded]]:
    """Record the trace's effects during the block. The function gives them, also afterwards."""
    patches, is_open = _patches(process), True
    trace.effects = EffectLog()

    def recorded() -> Recorded:
        log = trace.effects
        assert log
        if is_open:
            _note_what_is_unwatched(log, trace, patches)
        return log.recorded(*files.written_and_deleted(log, process.ledger.zones))

    with patches.applied():
        try:
            yield recorded
        finally:
            _note_what_is_unwatched(trace.effects, trace, patches)
            is_open = False


@functools.cache
def _patches(process: Process) -> PatchSet:
    hooks = {name: hook for each in _HOOKS.values() for name, hook in each.items()}
    return PatchSet({**hooks, "os": functools.partial(files.listen, process.observer)})


def _note_what_is_unwatched(log: EffectLog, trace: Trace, patches: PatchSet) -> None:
    for name in (*drivers.unknown(), *patches.failed()):
        key = next((key for key, hooks in _HOOKS.items() if name in hooks), "queries")
        reason = f"{name.partition('.')[0]} is not watched"
        log.unwatched.setdefault(key, reason)
        if key == "queries":
            log.unwatched.setdefault("writes", reason)
    if trace.left_the_process:
        log.give_up("a part of the work ran in another process")

"""Keeps the ledger's faults up to date at a cost that does not grow with the ledger."""

from __future__ import annotations

from collections.abc import Callable

from ...protocol import Fault
from ...stamp import State
from ...system import inotify
from .ledger import Ledger


class FaultTracker:
    """`on_entry` hears of each path that is new to the ledger, before it is checked."""

    def __init__(self, ledger: Ledger, on_entry: Callable[[str], None]) -> None:
        self._ledger = ledger
        self._on_entry = on_entry
        self._queue: inotify.Queue | None = None
        self._started = self._answered = False
        self._polled: set[str] = set()
        self._by_path: dict[str, list[Fault]] = {}
        self._wavering: set[str] = set()  # at fault, and may be cleared with no event of their own
        self._faults: tuple[Fault, ...] = ()

    def close(self) -> None:
        if self._queue:
            self._queue.close()

    def faults(self, *, full: bool = False) -> tuple[Fault, ...]:
        """The same tuple as last time, if nothing changed. `full` trusts no file event."""
        ledger = self._ledger
        # Watches cost several full comparisons to set up. The first response, which somebody is
        # waiting for, does without them, and so does a server that is only ever probed.
        if not (full or self._answered):
            self._answered = full = True
        moved = self._drain() if self._started or not full else set()
        if moved:
            moved = set(filter(ledger.knows, moved))
        if not (moved is None or full or moved or ledger.news or self._has_suspects()):
            return self._faults
        # A file that was written may be a product, built anew from other sources.
        for path in ledger.paths() if full or moved is None else (*moved, *self._polled):
            if path in ledger.products:
                self._on_entry(path)
        entered = set()
        while ledger.news:
            entered.add(path := ledger.news.popleft())
            self._on_entry(path)
        if moved is None:
            entered = ledger.paths()
        else:
            entered.update(moved)
        # Watch first and compare second, so that no write falls between the two.
        for path in entered:
            (self._polled.discard if self._watch(path) else self._polled.add)(path)
        suspects = {*entered, *self._polled, *ledger.unsettled, *self._wavering}
        for path in ledger.paths() if full else suspects:
            if found := ledger.faults(path):
                self._by_path[path] = found
            else:
                self._by_path.pop(path, None)
            is_steady = not found or ledger.faults_rest_on_itself(path)
            (self._wavering.discard if is_steady else self._wavering.add)(path)
        if (faults := self._collect()) != self._faults:
            self._faults = faults
        return self._faults

    def _has_suspects(self) -> bool:
        return bool(self._polled or self._wavering or self._ledger.unsettled)

    def _drain(self) -> set[str] | None:
        if not self._started:
            self._started, self._queue = True, inotify.open_queue()
            return None
        try:
            return self._queue.drain() if self._queue else set()
        except OSError:  # the app closed descriptors that it did not open
            self._queue = None
            return None

    def _watch(self, path: str) -> bool:
        if self._queue is None:
            return False
        if path in self._ledger.listings and not self._queue.watch(path, listing=True):
            return False
        if not self._queue.watch(path):
            return False
        return path not in self._ledger.contents or self._queue.watch_other_names(path)

    def _collect(self) -> tuple[Fault, ...]:
        """One fault for each path, the stale ones first."""
        found = (fault for faults in self._by_path.values() for fault in faults)
        unique: dict[str, Fault] = {}
        for fault in sorted(found, key=lambda fault: (fault.state is not State.STALE, fault.path)):
            unique.setdefault(fault.path, fault)
        return tuple(unique.values())

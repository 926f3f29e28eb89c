"""Checks that one and the same fresh server was there from the start of a run to its end.

Fresh at both ends is not enough. A reloader makes a fresh server out of an edit, and an edit that
is undone leaves a fresh one too, while the requests in between met other code.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import replace

import psutil

from ...config import Config
from ...errors import UnreachableError
from ...protocol import Cause, Fault, Kind, Report
from ...stamp import State
from ...system import disk
from ..host import ports, processes
from ..ownership import Server
from . import freshness, outside
from .freshness import Freshness
from .hello import Hello, hello

REPLACED = freshness.responder_fault("the server was stopped or replaced during the run")

# Behind a container's port the workers cannot be counted, so a known one is asked for by chance.
_TRIES = 30
_PAUSE = 0.1


class Monitor:
    """Make one once the server is ready. `start` is how fresh it was then."""

    def __init__(self, config: Config, server: Server, timeout: float) -> None:
        assert server.greeting
        self._config, self._server, self._timeout = config, server, timeout
        self._began = self._looked = time.time()
        self._lapses: dict[str, Fault] = {}
        self.start = freshness.of_server(config, server)
        report = server.greeting.report
        self._inputs = [*_inputs(report)] if report else outside.input_paths(config)
        self._serving = self._processes(report)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Catch an edit that is undone before the block ends."""
        over = threading.Event()

        def watch() -> None:
            pause = _PAUSE
            while not over.wait(pause):
                began = time.monotonic()
                self._glance()
                pause = max(_PAUSE, 20 * (time.monotonic() - began))

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()

    def _glance(self) -> None:
        """Ask the server for its faults, if one of its inputs has been written to."""
        now = time.time()
        if self._touched(self._inputs, self._looked) and not self._has_lost_a_process():
            greeting = hello(self._server.url, self._config.root, timeout=1)
            if greeting is None:
                return
            for fault in self._judged(greeting).faults:
                if fault.state is State.STALE:
                    self._lapses[fault.path] = fault
        self._looked = now

    def look(self) -> Freshness:
        """The faults since the start. Raises UnreachableError if the server no longer answers."""
        greeting = None
        if not self._has_lost_a_process():
            greeting = hello(self._server.url, self._config.root, timeout=self._timeout)
        if greeting:
            found = self._judged(greeting)
            if self._is_the_same(greeting, found):
                return self._with_lapses(found)
        if greeting or self._lapses or self._is_ending():
            return self._replaced(greeting)
        raise UnreachableError(
            f"The server on {self._server.url} no longer answers.",
            next="Read its log, or allow more time with --timeout.",
            log=self._server.last_words(),
        )

    def look_after_answers(self) -> Freshness:
        """As `look`, after requests whose answers each came with a stamp of their own.

        Those need no lasting worker, so one may be recycled, or still busy with background work.
        """
        greeting = hello(self._server.url, self._config.root)
        if greeting is None:
            return self._replaced(None) if self._is_ending() else Freshness(())
        found = self._judged(greeting)
        if not self._touched(self._inputs, self._began) or self._is_the_same(greeting, found):
            return found
        return self._replaced(greeting)

    def _with_lapses(self, found: Freshness) -> Freshness:
        """`found`, with the faults that were seen during the run and have cleared since."""
        faults = {
            path: fault._replace(reason=f"for part of the run: {fault.reason}")
            for path, fault in self._lapses.items()
        }
        for fault in found.faults:
            if fault.state is State.STALE or fault.path not in faults:
                faults[fault.path] = fault
        return replace(found, faults=tuple(faults.values()))

    def _replaced(self, greeting: Hello | None) -> Freshness:
        edits = self._touched(self._inputs, self._began)
        faults = (Fault(p, State.STALE, Cause.CHANGED, "written to during the run") for p in edits)
        return Freshness((REPLACED, *faults), greeting.stamp if greeting else None)

    def _judged(self, greeting: Hello) -> Freshness:
        return freshness.of_server(self._config, self._server._replace(greeting=greeting))

    def _touched(self, paths: list[str], since: float) -> list[str]:
        """Those of the paths that were written to since then."""
        # File times come from a coarser clock than `time.time`.
        root, since = self._config.root, since - 0.02
        times = {path: disk.changed_at(f"{root}/{path}") for path in paths}
        return [path for path, at in times.items() if at is not None and at >= since]

    def _is_the_same(self, greeting: Hello, found: Freshness) -> bool:
        """Whether the server has the same build as at the start, and all the same workers."""
        if greeting.stamp and self.start.stamp and greeting.stamp.build != self.start.stamp.build:
            return False
        missing = set(self.start.boots - found.boots)
        for _ in range(_TRIES):
            again = hello(self._server.url, self._config.root, linger=0.01) if missing else None
            if again is None or again.stamp is None:
                break
            missing.discard(again.stamp.boot)
        return not missing

    def _processes(self, report: Report | None) -> list[psutil.Process]:
        server = self._server
        if report and (workers := server.workers()):
            return list(workers)
        if server.listeners or server.fronted:
            return list(server.listeners)
        return processes.listeners(*ports.split(server.url))

    def _is_ending(self) -> bool:
        """Whether the server is exiting: it closes its sockets a moment before it is gone."""
        deadline = time.monotonic() + 0.5
        while not self._has_lost_a_process() and time.monotonic() < deadline:
            time.sleep(0.01)
        return self._has_lost_a_process()

    def _has_lost_a_process(self) -> bool:
        return not all(map(processes.is_alive, self._serving))


def _inputs(report: Report) -> Iterator[str]:
    for each in report.inputs:
        if each.path not in report.written and (each.kind is not Kind.LISTING or each.kept):
            yield each.path

"""Whether one and the same fresh server was there from the start of a run to its end.

Fresh at both ends is not enough. A reloader makes a fresh server out of an edit, and an edit that
is undone leaves a fresh one too, while the requests in between met other code.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace

import psutil

from ..config import Config
from ..errors import UnreachableError
from ..protocol import Cause, Fault, Kind, Report
from ..runtime import disk
from ..server import freshness, outside, ports, processes
from ..server.freshness import Freshness
from ..server.hello import Hello, census, hello
from ..server.ownership import Server
from ..stamp import State

REPLACED = freshness.responder_fault("the server was stopped or replaced during the run")

# Behind a container's port the workers cannot be counted, so a known one is asked for by chance.
_TRIES = 30


class Vigil:
    def __init__(self, config: Config, server: Server, timeout: float) -> None:
        assert server.greeting
        self._config, self._server, self._timeout = config, server, timeout
        self._began = self._looked = time.time()
        self._due = 0.0
        self._lapses: dict[str, Fault] = {}
        self.start = freshness.of_server(config, server)
        self._boots = self._boots_of(server.greeting)
        report = server.greeting.report
        self._inputs = [*_inputs(report)] if report else outside.input_paths(config)
        self._serving = self._processes(report)

    def glance(self) -> None:
        """Call it often. The server is asked only when one of its inputs has been written to."""
        began = time.monotonic()
        if began < self._due:
            return
        now = time.time()
        touched = self._touched(self._inputs, self._looked)
        self._due = began + 20 * (time.monotonic() - began)
        if touched and not self._has_lost_a_process():
            greeting = hello(self._server.url, self._config.root, timeout=1)
            if greeting is None:
                return
            for fault in self._judged(greeting).faults:
                if fault.state is State.STALE:
                    self._lapses[fault.path] = fault
        self._looked = now

    def end(self) -> Freshness:
        """Raises UnreachableError if the same server is still there, but does not answer."""
        greeting = None
        if not self._has_lost_a_process():
            greeting = hello(self._server.url, self._config.root, timeout=self._timeout)
        if greeting and self._is_the_same(greeting):
            found = self._judged(greeting)
            lapses = {
                path: fault._replace(reason=f"for part of the run: {fault.reason}")
                for path, fault in self._lapses.items()
            }
            now = {
                f.path: f for f in found.faults if f.state is State.STALE or f.path not in lapses
            }
            return replace(found, faults=tuple((lapses | now).values()))
        if greeting or self._has_lost_a_process() or self._lapses:
            reason = "written to during the run"
            edits = self._touched(self._inputs, self._began)
            faults = (REPLACED, *(Fault(p, State.STALE, Cause.CHANGED, reason) for p in edits))
            return Freshness(faults, greeting.stamp if greeting else None)
        raise UnreachableError(
            f"The server on {self._server.url} no longer answers.",
            next="Read its log, or allow more time with --timeout.",
            log=self._server.last_words(),
        )

    def saw_an_edit(self, report: Report | None) -> bool:
        """Whether an input was written to, though the server may have taken it in its stride."""
        return bool(self._touched([*_inputs(report)] if report else self._inputs, self._began))

    def _judged(self, greeting: Hello) -> Freshness:
        return freshness.of_server(self._config, self._server._replace(greeting=greeting))

    def _touched(self, paths: list[str], since: float) -> list[str]:
        # File times come from a coarser clock than `time.time`.
        root, since = self._config.root, since - 0.02
        times = {path: disk.changed_at(f"{root}/{path}") for path in paths}
        return [path for path, at in times.items() if at is not None and at >= since]

    def _boots_of(self, greeting: Hello) -> set[str]:
        if greeting.report is None:
            return {greeting.stamp.boot} if greeting.stamp else set()
        server = self._server._replace(greeting=greeting)
        reports = census(server.url, self._config.root, greeting.report, server.workers())
        return {report.stamp.boot for report in reports}

    def _is_the_same(self, greeting: Hello) -> bool:
        if greeting.stamp and self.start.stamp and greeting.stamp.build != self.start.stamp.build:
            return False
        missing = self._boots - self._boots_of(greeting)
        for _ in range(_TRIES):
            again = hello(self._server.url, self._config.root, linger=0.01) if missing else None
            if again is None or again.stamp is None:
                break
            missing.discard(again.stamp.boot)
        return not missing

    def _processes(self, report: Report | None) -> list[psutil.Process]:
        server = self._server
        if workers := server.workers() if report else None:
            return [process for process in server.tree() if process.pid in workers]
        if server.listeners or server.fronted:
            return list(server.listeners)
        return processes.listeners(*ports.split(server.url))

    def _has_lost_a_process(self) -> bool:
        return not all(map(processes.is_alive, self._serving))


def _inputs(report: Report) -> Iterator[str]:
    for each in report.inputs:
        if each.path not in report.written and (each.kind is not Kind.LISTING or each.kept):
            yield each.path

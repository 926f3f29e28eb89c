"""Keeps the canaries of one test apart from the others', and adds its outcome to the report."""

from __future__ import annotations

import os
import sys

from ...protocol import Tested
from ..canary import tracing
from ..work import Work
from ..zones import Zones

_ERROR_LIMIT = 300


class Recorder:
    """What runs between two tests, such as an import, belongs to the command itself."""

    def __init__(self, work: Work, zones: Zones) -> None:
        self._work, self._zones = work, zones
        self._trace: tracing.Trace | None = None
        os.register_at_fork(after_in_child=self._forked)

    @property
    def is_in_a_test(self) -> bool:
        return self._trace is not None

    def path_of(self, file: object) -> str:
        return self._zones.relative(os.path.abspath(str(file)))

    def wants(self, test: str) -> bool:
        """The plan may name tests, classes or files. If it names none, every test runs."""
        wanted = self._work.plan.tests
        return not wanted or any(f"{test}::".startswith(f"{each}::") for each in wanted)

    def begin(self) -> None:
        whole = self._work.trace
        assert whole
        self._trace = tracing.Trace(whole.crashes, whole.token)
        self._trace.jobs, self._trace.named = whole.jobs, whole.named
        tracing.trace_everything(self._trace)

    def end(self, test: str, passed: bool | None, error: str = "") -> None:
        """`passed` is None for a test that was skipped or broken off."""
        trace = self._leave() or tracing.Trace()
        fired, raised = self._work.canaries_in(trace)
        trace.raises.clear()  # they keep frames alive
        first_line = error.strip().partition("\n")[0][:_ERROR_LIMIT]
        self._work.tests.append(Tested(test, passed, first_line, fired, raised))
        pools = sys.modules.get("multiprocessing.process")
        if pools and pools.parent_process():  # which ends with no exit handlers
            self._work.answered()

    def _leave(self) -> tracing.Trace | None:
        trace, self._trace = self._trace, None
        assert self._work.trace
        tracing.trace_everything(self._work.trace)
        return trace

    def _forked(self) -> None:
        self._leave()
        self._work.tests = []

"""Keeps the canaries of one test apart from the others', and adds its outcome to the report."""

from __future__ import annotations

import contextlib
import os
import sys

from ...protocol import Tested, ticks
from ...system import names
from ..canary import tracing
from ..canary.patching import PatchSet
from ..following.exceptions import SIGNALS
from ..work import Work
from ..zones import Zones

_ERROR_LIMIT = 300


class TestRecorder:
    """What runs between two tests, such as an import, belongs to the command itself."""

    def __init__(self, work: Work, zones: Zones) -> None:
        self._work, self._zones = work, zones
        self._trace: tracing.Trace | None = None
        self._began = 0.0
        self._signals, self._undo = PatchSet(SIGNALS), contextlib.ExitStack()
        self._wanted = set(work.plan.tests)
        self._spare, self._spare_seconds = set(work.plan.spare_tests), work.plan.spare_seconds
        self._wanted_files = {test.partition("::")[0] for test in self._wanted}
        self._wanted_folders = [each for each in self._wanted_files if not names.is_python(each)]
        os.register_at_fork(after_in_child=self._forked)

    @property
    def is_in_a_test(self) -> bool:
        return self._trace is not None

    @property
    def has_a_choice(self) -> bool:
        """Whether the plan names the tests to run."""
        return bool(self._wanted)

    def path_of(self, file: object) -> str:
        return self._zones.relative(os.path.abspath(str(file)))

    def wants(self, test: str) -> bool:
        """The plan may name tests, classes, files or folders. With none, every test runs."""
        if not self._wanted or test in self._wanted or self._is_in_a_wanted_folder(test):
            return True
        parts = test.partition("[")[0].split("::")
        return any("::".join(parts[: n + 1]) in self._wanted for n in range(len(parts)))

    def _is_in_a_wanted_folder(self, test: str) -> bool:
        return any(names.is_test_in(test, folder) for folder in self._wanted_folders)

    def has_time_for(self, test: str) -> bool:
        return self._spare_seconds > 0 or test.partition("[")[0] not in self._spare

    def may_skip(self, file: object) -> bool:
        """Whether a runner need not even import this module, since none of its tests is wanted."""
        if not self._wanted or self.is_in_a_test:
            return False
        path = self.path_of(file)
        return not (path in self._wanted_files or self._is_in_a_wanted_folder(path))

    def collected(self) -> None:
        self._work.is_a_test_run = True

    def begin(self) -> None:
        whole = self._work.trace
        assert whole
        self._began = ticks()
        self._trace = tracing.Trace(whole.crashes, whole.token)
        self._trace.jobs, self._trace.named = whole.jobs, whole.named
        tracing.trace_everything(self._trace)
        self._undo.enter_context(self._signals.applied())

    def end(self, test: str, passed: bool | None, error: str = "") -> None:
        """`passed` is None for a test that was skipped or broken off."""
        began = self._began if self.is_in_a_test else ticks()
        self._undo.close()
        trace = self._leave() or tracing.Trace()
        fired, raised = self._work.canaries_in(trace)
        trace.raises.clear()  # they keep frames alive
        first_line = error.strip().partition("\n")[0]
        if len(first_line) > _ERROR_LIMIT:
            first_line = first_line[:_ERROR_LIMIT] + "..."
        if passed is False:
            first_line = first_line or "it failed"
        self._work.tests.append(Tested(test, passed, first_line, fired, raised, began, ticks()))
        if test.partition("[")[0] in self._spare:
            self._spare_seconds -= ticks() - began
        pools = sys.modules.get("multiprocessing.process")
        if pools and pools.parent_process():  # which ends with no exit handlers
            self._work.answered()

    def interrupted(self) -> None:
        """Report now, since a runner may take longer to exit than it is given."""
        self._work.stamp()
        self._work.answered()

    def _leave(self) -> tracing.Trace | None:
        trace, self._trace = self._trace, None
        assert self._work.trace
        tracing.trace_everything(self._work.trace)
        return trace

    def _forked(self) -> None:
        self._leave()
        self._work.tests = []

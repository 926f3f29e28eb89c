"""Gives each test its outcome. A failure counts only if it is the change's doing."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..evidence.observation import Observation, Result
from ..protocol import Plan, Tested
from ..services import tasks
from ..system import names
from ..verify.reruns import UNFINISHED, Rerun, Reruns, as_it_ended, to_fail_again
from ..verify.run import Run
from .result import Obstacle, RanTest, TestOutcome
from .runner import Round, Runner

_NO_BROWSER = re.compile(
    r"(?i)BrowserType\.launch|NoSuchDriver|SessionNotCreated|(chrome|gecko)driver"
    r"|No module named '(playwright|selenium|splinter)|fixture '(page|browser|selenium)' not found"
)


class Tally:
    """What passed and what failed goes into the run's observations. The rest is only reported."""

    def __init__(self, run: Run, runner: Runner) -> None:
        assert run.session.sandbox
        self._run, self._runner, self._side = run, runner, run.session.sandbox
        self.tests: dict[str, RanTest] = {}
        self.forgiven: list[Observation] = []
        self.remarks: list[str] = []
        self.log = ""
        self.obstacle: Obstacle | None = None

    def forgive(self, what: str, key: str) -> None:
        """End the failure of this test, if it has one, and show nothing of the change."""
        self.forgiven.append(Observation(what, key, Result.PASSED))

    def add(self, done: Round, chosen: Collection[str]) -> None:
        """`chosen` are the tests that the command was given, if it was given any."""
        if not done.program.records:
            self._add_the_command(done, chosen)
            return
        found, code = self._with_hung_tests(done), done.ended.code
        self._count([seen for seen in found if seen.passed], TestOutcome.PASSED)
        if done.own.passed:
            self._run.observations.append(done.own)
        else:
            self.forgive(done.own.what, done.own.key)
        if not found and code is not None:
            self.remarks.append("all were skipped")
        if self._runner.interruption:
            return
        if failed := [seen for seen in found if not seen.passed]:
            self._add_failures(failed, done)
        elif code:
            collected = (test.id for test in done.program.records)
            self._add_the_exit_code(done, {*chosen, *collected} if chosen else ())

    def note_the_old_code(self, old: Rerun, asked: Collection[str]) -> None:
        for key, test in self.tests.items():
            if test.outcome is TestOutcome.PASSED and key.partition("[")[0] in asked:
                self.tests[key] = replace(test, fails_on_old_code=old.breaks(key))

    def _count(self, observations: Sequence[Observation], outcome: TestOutcome) -> None:
        for seen in observations:
            self.tests[seen.key] = RanTest(seen.what, outcome, seen.error)
            if outcome in (TestOutcome.PASSED, TestOutcome.FAILED):
                self._run.observations.append(replace(seen, again=("verify",)))
            elif outcome is TestOutcome.REFUSED:
                refused, step = self._side.refused()
                summary = f"{refused} So the failure of {seen.what} says nothing about the edit."
                self.obstacle = Obstacle("unproven", summary, step or "Mock that in the test.")
            else:
                self.forgive(seen.what, seen.key)

    def _with_hung_tests(self, done: Round) -> list[Observation]:
        """A test that was stopped has failed if it had run for a whole `--timeout` by itself."""
        program, ended = done.program, done.ended
        cut = [test for test in program.records if as_it_ended(test, ended).error == UNFINISHED]
        found = [seen for seen in program.tests if all(seen.key != test.id for test in cut)]
        if ended.code is not None or ended.interruption:
            return found
        during = f", during {cut[0].id}" if cut else ""
        self.remarks.append(f"stopped at the time limit of {self._runner.limit:g} s{during}")
        for test in cut:
            if ended.stopped_at - test.began >= self._runner.timeout:
                hung = Observation(test.id, test.id, Result.BROKE, UNFINISHED, is_a_test=True)
                found.append(hung)
        return found

    def _add_failures(self, failed: Sequence[Observation], done: Round) -> None:
        self._count([s for s in failed if _NO_BROWSER.search(s.error)], TestOutcome.NEEDS_A_BROWSER)
        failed = [seen for seen in failed if not _NO_BROWSER.search(seen.error)]
        if not failed:
            return
        reruns, keys = done.reruns, to_fail_again([seen.key for seen in failed])
        base = reruns.base()
        if base is not None:
            reruns.begin(base, keys)
        flaky = self._passing_again([seen for seen in failed if seen.error != UNFINISHED])
        # One that passes by itself may have failed on what an earlier test left behind.
        earlier = [seen.key for seen in done.program.tests if seen.passed] if flaky else []
        if earlier and not self._runner.interruption:
            if base is not None:
                reruns.begin(base, [*earlier, *keys])
            flaky = self._passing_again(flaky, beside=earlier)
        if self._runner.interruption:
            return
        old = None if base is None else reruns.on(base, keys)
        judged = reruns.with_the_base(failed, beside=earlier if flaky != failed else ())
        if old and flaky:
            flaky = self._not_only_a_first_run(flaky, old, reruns)
        refused = {test.id for test in done.program.records if self._was_refused(test)}
        for seen in judged:
            if seen in flaky:
                self._count([seen], TestOutcome.FLAKY)
            elif seen.breaks_on_base:
                self._count([seen], TestOutcome.FAILS_ON_BASE)
            elif seen.key in refused and not (old and old.passes(seen.key)):
                self._count([seen], TestOutcome.REFUSED)
            else:
                self._count([seen], TestOutcome.FAILED)

    def _passing_again(
        self, failed: Sequence[Observation], beside: Collection[str] = ()
    ) -> list[Observation]:
        """Those that pass this time, in the same sandbox and with no canary."""
        if not failed:
            return []
        choice = Plan(tests=(*beside, *(seen.key for seen in failed)))
        again = self._runner.once(choice, traced=False)
        passed = [seen.key for seen in again.program.tests if seen.passed]
        return [seen for seen in failed if any(names.is_test_in(t, seen.key) for t in passed)]

    def _not_only_a_first_run(
        self, flaky: Sequence[Observation], old: Rerun, reruns: Reruns
    ) -> list[Observation]:
        """Without those that passed on what their own first run had left, such as a folder.

        Such a test fails in each new sandbox, where the base passes it.
        """
        suspects = [seen.key for seen in flaky if old.passes(seen.key)]
        anew = reruns.on({}, suspects) if suspects else None
        return [seen for seen in flaky if not (anew and anew.fails(seen.key))]

    def _was_refused(self, test: Tested) -> bool:
        return any(test.began <= each.at <= test.ended for each in self._side.refusals)

    def _add_the_command(self, done: Round, chosen: Collection[str]) -> None:
        """It reported no test, so it is one observation, unless its runner found none."""
        name, ended = f"`{self._runner.name}`", done.ended
        if ended.interruption:
            return
        if ended.code is None:
            self.remarks.append(f"{name} hung, and was stopped after {self._runner.limit:g} s")
            self.log = ended.log
        elif done.program.is_a_test_run:
            self.remarks.append(f"{name} collected no test that belongs to the change")
        elif ended.code == 0:
            self._count([done.own], TestOutcome.PASSED)
        else:
            old, outcome = _on_the_base(done, chosen), TestOutcome.FAILED
            if old and old.code != 0 and not old.tests:
                outcome = TestOutcome.FAILS_ON_BASE
            elif self._side.refusals and not (old and old.code == 0):
                outcome = TestOutcome.REFUSED
            self._count_as_a_test(done, outcome)

    def _add_the_exit_code(self, done: Round, chosen: Collection[str]) -> None:
        """The command failed, and none of its tests did, as when a worker or a teardown crashes.

        That is a failure if the base passes. A coverage threshold fails a few tests on both.
        """
        old = _on_the_base(done, chosen)
        if old and old.code == 0:
            self._count_as_a_test(done, TestOutcome.FAILED)
        else:
            self.remarks.append(f"`{self._runner.name}` exited with {done.ended.code} all the same")

    def _count_as_a_test(self, done: Round, outcome: TestOutcome) -> None:
        self.log, error = done.ended.log, _exit_of(done.ended)
        self._count([replace(done.own, result=Result.BROKE, error=error, is_a_test=True)], outcome)


def _on_the_base(done: Round, tests: Collection[str]) -> Rerun | None:
    base = done.reruns.base()
    return None if base is None else done.reruns.on(base, tests)


def _exit_of(ended: tasks.Ended) -> str:
    last_words = ended.log.strip().rpartition("\n")[2].strip()
    return f"it exited with {ended.code}: {last_words}".removesuffix(": ")

"""Runs the tests that belong to the change, in a sandbox, and adds them to the proof.

First come the changed tests, those that have failed, those that reached a place before, and the
nearest of the rest. If places are open after that, further tests are run for those alone.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from ..change.place import Place
from ..data import escapes, migrations
from ..errors import UsageError
from ..evidence import rules
from ..evidence.observation import Observation, Result
from ..evidence.verdict import Ground, Verdict
from ..proof.book import stored_id
from ..proof.searches import Searches
from ..protocol import Plan, Tested
from ..services import commands, tasks
from ..services.commands import Command
from ..services.launches import BOOTSTRAP
from ..system import names
from ..verify import needs, programs
from ..verify.programs import Program
from ..verify.reruns import UNFINISHED, Reruns, as_it_ended
from ..verify.route_table import RouteTable
from ..verify.run import Run
from .result import Obstacle, Outcome, RanTest, TestRun
from .selection import Selection

#: The tests of one run get this many times `--timeout`, and one test gets it once.
TIMEOUTS = 4

_MOST_FURTHER, _MOST_FOR_NEEDS, _MOST_LINES = 400, 20, 100
_NO_BROWSER = re.compile(
    r"(?i)BrowserType\.launch|NoSuchDriver|SessionNotCreated|(chrome|gecko)driver"
    r"|No module named '(playwright|selenium|splinter)|fixture '(page|browser|selenium)' not found"
)


def wants_a_server(command: Command) -> bool:
    text = commands.text(command)
    return "{url}" in text or "FRESHCHECK_URL" in text


def _exit_of(ended: tasks.Ended) -> str:
    last_words = ended.log.strip().rpartition("\n")[2].strip()
    return f"it exited with {ended.code}: {last_words}".removesuffix(": ")


class Tester:
    """`run` is sandboxed, and has not started. `table` has the routes that tests may ask for."""

    def __init__(
        self, run: Run, command: Command, table: RouteTable, progress: Callable[[str], None]
    ) -> None:
        self._run, self._progress = run, progress
        self._command = commands.keeping_on_path(command, BOOTSTRAP)
        self._name = commands.text(command)
        self._selection = Selection(run.target, table)
        self._timeout = run.session.options.timeout
        self._seconds = 0.0  # on the new code
        self._tests: dict[str, RanTest] = {}
        self._forgiven: list[Observation] = []
        self._remarks: list[str] = []
        self._log = ""
        self._is_cut_short = False
        self._interruption: BaseException | None = None
        self._cleanup = contextlib.ExitStack()
        self.obstacle: Obstacle | None = None

    def perform(self) -> TestRun:
        """Raises a UsageError for a command that cannot be started. Ctrl-C keeps the evidence."""
        run = self._run
        self._start()
        try:
            with self._cleanup:
                self._run_all()
        finally:
            self._conclude()
        if self._interruption:
            raise self._interruption
        with Searches.editing(run.config.root) as searches:
            for place in run.target.places if not self.obstacle else ():
                searches.note_tests(place, self._selection.file_for(place))
        text = run.invocation.redactor().text
        tests = (replace(t, id=text(t.id), error=text(t.error)) for t in self._tests.values())
        remarks = tuple(map(text, dict.fromkeys(self._remarks)))
        return TestRun(tuple(tests), remarks, text(self._log), self._seconds)

    def _start(self) -> None:
        run, side = self._run, self._run.session.sandbox
        assert side
        commands.require_program(self._command, run.config.root, commands.environment(run.config))
        escapes.refuse("`test`", self._command)
        if not (self._selection.has_tests or side.sandbox.holds_any_program):
            raise UsageError(
                "On this system a sandbox holds only Python, and no Python test was found.",
                next=f"Run `freshcheck exec --no-server -- {self._name}`.",
            )
        if wants_a_server(self._command):
            run.start()
            run.session.release_lock()
        elif migrations.changed_in(run.change) or run.session.compares_models:
            run.start_without_server()

    def _run_all(self) -> None:
        selection = self._selection
        for failure in selection.gone():
            self._forgive(failure.what, failure.key)
        first, spare = selection.first()
        if selection.has_tests and not first:
            self._remarks.append("none belongs to the change")
            return
        program, reruns = self._round(first, spare, telling=selection.changed)
        selection.chosen -= set(spare).difference(test.partition("[")[0] for test in self._tests)
        if not (self._is_cut_short or self._has_failed()) and (further := self._further(program)):
            self._round(further)
        if not (self._interruption or self._has_failed()):
            self._run.observations[:] = reruns.with_deleted_branches(self._run.observations)
            self._ask_for_needs(reruns)

    def _further(self, first: Program) -> list[str]:
        """As many as fit into one `--timeout`, for the open places that have not had them yet."""
        if not first.tests:
            return []
        searches = Searches(self._run.config.root)
        places = [place for place in self._left_open() if not searches.of(place).was_tested]
        each = sum(test.ended - test.began for test in first.records) / len(first.tests)
        seconds = min(self._timeout, self._time_left() / 2)
        count = min(_MOST_FURTHER, int(seconds / max(each, 0.01)))
        return self._selection.further([*self._by_unrun_line(places)][:_MOST_LINES], count)

    def _by_unrun_line(self, places: Sequence[Place]) -> Iterator[Place]:
        """Each place once for each changed line that has not run, with only that line's canary."""
        ran = {mark for seen in self._passes() for mark in rules.ran(seen)}
        missing = {state.place.id: state.missing for state in self._run.target.unsettled}
        for place in places:
            unrun = [canary for canary in missing.get(place.id, ()) if canary.mark not in ran]
            yield from [replace(place, canaries=(canary,)) for canary in unrun] or [place]

    def _left_open(self) -> list[Place]:
        return self._run.served_target().left_open(self._passes())

    def _passes(self) -> list[Observation]:
        return [seen for seen in self._run.observations if seen.passed]

    def _has_failed(self) -> bool:
        return any(map(rules.stands, self._run.observations))

    def _time_left(self) -> float:
        return TIMEOUTS * self._timeout - self._seconds

    # Running them

    def _round(
        self, needed: Sequence[str], spare: Sequence[str] = (), telling: Sequence[str] = ()
    ) -> tuple[Program, Reruns]:
        """`spare` ones get a third of `--timeout`. `telling` run on the old code too."""
        run = self._run
        self._progress("running the tests")
        choice = Plan(
            tests=(*needed, *spare), spare_tests=tuple(spare), spare_seconds=self._timeout / 3
        )
        with self._following(choice) as program:
            reruns = self._reruns(program)
            old_code = reruns.tree_without(run.change.places) if telling else None
            if old_code:
                reruns.begin(old_code, telling)
            ended = self._execute(program)
        self._seconds += program.seconds
        self._interruption, self._is_cut_short = ended.interruption, ended.code is None
        if not program.records:
            self._count_the_command(program, ended, reruns)
            return program, reruns
        found = self._with_hung_tests(program, ended)
        self._count([seen for seen in found if seen.passed])
        own = self._own(program, ended.code)
        if own.passed:
            run.observations.append(own)
        else:
            self._forgive(own.what, own.key)
        if not found and ended.code is not None:
            self._remarks.append("all were skipped")
        if self._interruption:
            return program, reruns
        self._count_failures([seen for seen in found if not seen.passed], program, reruns)
        collected = {test.id for test in program.records}
        if ended.code and all(seen.passed for seen in found):
            self._count_the_exit_code(own, ended, reruns, {*needed, *collected})
        redactor = run.invocation.redactor()
        stored = {stored_id(test, redactor) for test in collected}
        for failure in () if self._is_cut_short else self._selection.replaced(stored):
            self._forgive(failure.what, failure.key)
        self._progress("running the changed tests on the old code")
        if old := old_code and reruns.on(old_code, telling):
            for test in self._tests.values():
                if test.outcome is Outcome.PASSED and old.breaks(test.id):
                    is_asked = test.id.partition("[")[0] in telling
                    self._tests[test.id] = replace(test, fails_on_old_code=is_asked)
        return program, reruns

    def _following(
        self, choice: Plan, *, traced: bool = True
    ) -> contextlib.AbstractContextManager[Program]:
        env = {**commands.environment(self._run.config), "CI": "true"}
        return programs.following(self._run, env, relayed=traced, choice=choice, traced=traced)

    def _execute(self, program: Program) -> tasks.Ended:
        limit = max(self._time_left(), self._timeout)
        return tasks.run(
            self._run.config,
            self._command,
            program.env,
            limit,
            url=program.url,
            holds_interruptions=True,
        )

    def _reruns(self, program: Program) -> Reruns:
        run, with_server = self._run, wants_a_server(self._command)
        limit = TIMEOUTS * self._timeout
        reruns = Reruns(
            run, program, self._command, run.config.root, with_server=with_server, limit=limit
        )
        self._cleanup.callback(reruns.close)
        return reruns

    def _own(self, program: Program, code: int | None) -> Observation:
        """The command's own observation, with all that ran outside its tests."""
        own = program.observation(self._name, code)
        return replace(own, again=("verify",))

    def _count(
        self, observations: Sequence[Observation], outcome: Outcome = Outcome.PASSED
    ) -> None:
        for seen in observations:
            self._tests[seen.key] = RanTest(seen.what, outcome, seen.error)
            if outcome in (Outcome.PASSED, Outcome.FAILED):
                self._run.observations.append(replace(seen, again=("verify",)))
            else:
                self._forgive(seen.what, seen.key)

    def _forgive(self, what: str, key: str) -> None:
        """End the failure of this test, if it has one, and show nothing of the change."""
        self._forgiven.append(Observation(what, key, Result.PASSED))

    def _with_hung_tests(self, program: Program, ended: tasks.Ended) -> list[Observation]:
        """A test that was stopped has failed if it had run for a whole `--timeout` by itself."""
        cut = [test for test in program.records if as_it_ended(test, ended).error == UNFINISHED]
        found = [seen for seen in program.tests if all(seen.key != test.id for test in cut)]
        if ended.code is None and not ended.interruption:
            during = f", during {cut[0].id}" if cut else ""
            self._remarks.append(f"stopped at the time limit of {self._limit_text()}{during}")
        for test in cut:
            if ended.stopped_at - test.began >= self._timeout and not ended.interruption:
                found.append(
                    Observation(test.id, test.id, Result.BROKE, UNFINISHED, is_a_test=True)
                )
        return found

    def _limit_text(self) -> str:
        return f"{TIMEOUTS * self._timeout:g} s"

    def _count_failures(
        self, failed: Sequence[Observation], program: Program, reruns: Reruns
    ) -> None:
        self._count([s for s in failed if _NO_BROWSER.search(s.error)], Outcome.NEEDS_A_BROWSER)
        failed = [seen for seen in failed if not _NO_BROWSER.search(seen.error)]
        if not failed:
            return
        self._progress("running the failed tests again, and on the base")
        base, keys = reruns.base(), [seen.key for seen in failed]
        if base is not None:
            reruns.begin(base, keys)
        steady = self._passing_again([seen for seen in failed if seen.error != UNFINISHED])
        # One that passes by itself may have failed on what an earlier test left behind.
        earlier = [seen.key for seen in program.tests if seen.passed] if steady else []
        if earlier and not self._interruption:
            steady = self._passing_again(steady, beside=earlier)
        if self._interruption:
            return
        old = None if base is None else reruns.on(base, keys)
        refused = {test.id for test in program.records if self._was_refused(test)}
        for seen in reruns.with_the_base(failed, beside=earlier if steady != failed else ()):
            if seen in steady:
                self._count([seen], Outcome.FLAKY)
            elif seen.breaks_on_base:
                self._count([seen], Outcome.FAILS_ON_BASE)
            elif seen.key in refused and not (old and old.passes(seen.key)):
                self._tests[seen.key] = RanTest(seen.key, Outcome.REFUSED, seen.error)
                self._blame_the_sandbox(seen.key)
            else:
                self._count([seen], Outcome.FAILED)

    def _passing_again(
        self, failed: Sequence[Observation], beside: Collection[str] = ()
    ) -> list[Observation]:
        """Those that pass this time, in the same sandbox and with no canary."""
        if not failed:
            return []
        choice = Plan(tests=(*beside, *(seen.key for seen in failed)))
        with self._following(choice, traced=False) as program:
            self._interruption = self._execute(program).interruption
        passed = [seen.key for seen in program.tests if seen.passed]
        return [seen for seen in failed if any(names.is_test_in(t, seen.key) for t in passed)]

    def _was_refused(self, test: Tested) -> bool:
        assert self._run.session.sandbox
        return any(
            test.began <= each.at <= test.ended for each in self._run.session.sandbox.refusals
        )

    def _blame_the_sandbox(self, what: str) -> None:
        assert self._run.session.sandbox
        refused, step = self._run.session.sandbox.refused()
        summary = f"{refused} So the failure of {what} says nothing about the edit."
        self.obstacle = Obstacle("unproven", summary, step or "Mock that in the test.")

    def _count_the_command(self, program: Program, ended: tasks.Ended, reruns: Reruns) -> None:
        """It reported no test, so it is one observation, unless its runner found none."""
        name, own = f"`{self._name}`", self._own(program, ended.code)
        if ended.interruption:
            return
        if ended.code is None:
            self._remarks.append(f"{name} hung, and was stopped after {self._limit_text()}")
            self._log = ended.log
        elif program.is_a_test_run:
            self._remarks.append(f"{name} collected no test that belongs to the change")
        elif ended.code == 0:
            self._tests[own.key] = RanTest(self._name, Outcome.PASSED)
            self._run.observations.append(own)
        else:
            self._count_a_failed_command(own, ended, reruns)

    def _count_the_exit_code(
        self, own: Observation, ended: tasks.Ended, reruns: Reruns, tests: Collection[str]
    ) -> None:
        """The command failed, and none of its tests did, as when a worker or a teardown crashes.

        That is a failure if the base passes. A coverage threshold fails a few tests on both.
        """
        base = reruns.base()
        old = None if base is None else reruns.on(base, tests if self._selection.has_tests else ())
        if old and old.code == 0:
            self._log, error = ended.log, _exit_of(ended)
            self._count(
                [replace(own, result=Result.BROKE, error=error, is_a_test=True)], Outcome.FAILED
            )
        else:
            self._remarks.append(f"`{self._name}` exited with {ended.code} all the same")

    def _count_a_failed_command(self, own: Observation, ended: tasks.Ended, reruns: Reruns) -> None:
        self._log, side = ended.log, self._run.session.sandbox
        assert side
        error, base = _exit_of(ended), reruns.base()
        old = None if base is None else reruns.on(base, sorted(self._selection.chosen))
        outcome = Outcome.FAILED
        if old and old.code != 0 and not old.tests:
            outcome = Outcome.FAILS_ON_BASE
            self._forgive(own.what, own.key)
        elif side.refusals and not (old and old.code == 0):
            outcome = Outcome.REFUSED
            self._blame_the_sandbox(f"`{self._name}`")
        else:
            self._run.observations.append(
                replace(own, result=Result.BROKE, error=error, is_a_test=True)
            )
        self._tests[own.key] = RanTest(self._name, outcome, error)

    def _ask_for_needs(self, reruns: Reruns) -> None:
        """The nearest tests are asked, and the changed ones if some fail on the old code."""
        run, selection = self._run, self._selection
        places = needs.candidates(run.served_target(), run.observations)
        if not places:
            return
        self._progress("taking places back, to see whether the tests need them")
        passed = [seen.key for seen in self._passes() if seen.is_a_test]
        only = selection.nearest_among(passed, places)[:_MOST_FOR_NEEDS]
        is_likely = any(test.fails_on_old_code for test in self._tests.values())
        if is_likely:
            # With one place, the changed tests have been run without it already.
            only = [*selection.changed, *(only if len(run.change.places) > 1 else ())]
        seconds = self._timeout * (2 if is_likely else 1)
        run.observations[:] = reruns.with_needs(
            run.observations, only, seconds, is_likely=is_likely
        )

    def _conclude(self) -> None:
        run = self._run
        if run.session.server:
            run.look()
        redactor = run.invocation.redactor()
        result = run.conclude(f"exec {self._name}", redactor, self._forgiven).redacted(redactor)
        if result.verdict is Verdict.STALE:
            summary = "The tests did not run the code on your disk."
            self.obstacle = Obstacle("stale", summary, result.next)
        elif result.ground not in rules.PASSING and result.ground is not Ground.CRASHED:
            self.obstacle = Obstacle("unproven", result.summary, result.next)

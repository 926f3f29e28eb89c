"""Runs the tests that belong to the change, in a sandbox, and adds them to the proof.

First come the changed tests, those that have failed, those that reached a place before, and the
nearest of the rest. If places are open after that, further tests are run for those alone, and then
the old code is asked what only it can say.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ..change.place import Place
from ..data import migrations
from ..errors import UsageError
from ..evidence import rules
from ..evidence.observation import Observation
from ..evidence.verdict import Ground, Verdict
from ..proof.book import stored_id
from ..proof.searches import Searches
from ..protocol import Plan
from ..services.commands import Command
from ..services.tasks import wants_a_server
from ..verify import needs
from ..verify.reruns import Reruns
from ..verify.route_table import RouteTable
from ..verify.run import Run
from .result import Obstacle, TestRun
from .runner import Round, Runner
from .selection import Selection
from .tally import Tally

_MOST_FURTHER, _MOST_FOR_NEEDS, _MOST_LINES = 400, 20, 100


class Tester:
    """`run` is sandboxed, and has not started. `table` has the routes that tests may ask for.

    It raises a UsageError for a command that cannot be started.
    """

    def __init__(
        self, run: Run, command: Command, table: RouteTable, progress: Callable[[str], None]
    ) -> None:
        self._run, self._command, self._progress = run, command, progress
        self._runner = Runner(run, command)
        self._selection = Selection(run.target, table)
        self._tally = Tally(run, self._runner)
        self._was_cut = False
        self.obstacle: Obstacle | None = None

    def perform(self) -> TestRun:
        """Ctrl-C keeps the evidence so far."""
        run, tally = self._run, self._tally
        self._start()
        try:
            with contextlib.closing(self._runner):
                self._run_all()
        finally:
            self.obstacle = self._conclude() or tally.obstacle
        if self._runner.interruption:
            raise self._runner.interruption
        with Searches.editing(run.config.root) as searches:
            for place in run.target.places if not self.obstacle else ():
                searches.note_tests(place, self._selection.file_for(place))
        text = run.invocation.redactor().text
        tests = (replace(t, id=text(t.id), error=text(t.error)) for t in tally.tests.values())
        remarks = tuple(map(text, dict.fromkeys(tally.remarks)))
        return TestRun(tuple(tests), remarks, text(tally.log), self._runner.seconds, self._was_cut)

    def _start(self) -> None:
        run, side = self._run, self._run.session.sandbox
        assert side
        if not (self._selection.has_tests or side.sandbox.holds_any_program):
            raise UsageError(
                "On this system a sandbox holds only Python, and no Python test was found.",
                next=f"Run `freshcheck exec --no-server -- {self._runner.name}`.",
            )
        if wants_a_server(self._command):
            run.start()
            run.session.release_lock()
        elif migrations.changed_in(run.change) or run.session.compares_models:
            run.start_without_server()

    def _run_all(self) -> None:
        run, selection = self._run, self._selection
        for failure in selection.gone():
            self._tally.forgive(failure.what, failure.key)
        needed, spare = selection.first()
        if selection.has_tests and not needed:
            self._tally.remarks.append("none belongs to the change")
            return
        first = self._round(needed, spare, telling=selection.changed)
        self._was_cut = first.ended.code is None and bool(first.program.tests)
        selection.chosen -= set(spare) - {test.partition("[")[0] for test in self._tally.tests}
        if first.ended.code is not None and self._may_go_on():
            if further := self._further(first):
                self._round(further)
        if self._may_go_on():
            run.observations[:] = first.reruns.with_deleted_branches(run.observations)
            self._ask_for_needs(first.reruns)

    def _may_go_on(self) -> bool:
        return not (self._runner.interruption or any(map(rules.stands, self._run.observations)))

    def _round(
        self, needed: Sequence[str], spare: Sequence[str] = (), telling: Sequence[str] = ()
    ) -> Round:
        """`spare` ones get a third of `--timeout`. `telling` run on the old code too."""
        places, seconds = self._run.change.places, self._runner.timeout / 3

        def begin_on_the_old_code(reruns: Reruns) -> None:
            if telling and places and (tree := reruns.tree_without(places)):
                reruns.begin(tree, telling)

        self._progress("running the tests")
        choice = Plan(tests=(*needed, *spare), spare_tests=tuple(spare), spare_seconds=seconds)
        done = self._runner.once(choice, begin_on_the_old_code)
        self._progress("comparing the tests with the old code")
        self._tally.add(done, choice.tests)
        if self._runner.interruption or not done.program.records:
            return done
        if done.ended.code is not None:
            self._forgive_the_replaced(done)
        tree = done.reruns.tree_without(places) if telling and places else None
        if tree and (old := done.reruns.on(tree, telling)):
            self._tally.note_the_old_code(old, telling)
        return done

    def _forgive_the_replaced(self, done: Round) -> None:
        redactor = self._run.invocation.redactor()
        collected = {stored_id(test.id, redactor) for test in done.program.records}
        for failure in self._selection.replaced(collected):
            self._tally.forgive(failure.what, failure.key)

    def _further(self, first: Round) -> list[str]:
        """As many as fit into one `--timeout`, for the open places that have not had them yet."""
        run, runner, program = self._run, self._runner, first.program
        if not program.tests:
            return []
        searches = Searches(run.config.root)
        still_open = run.served_target().left_open(self._passes())
        places = [place for place in still_open if not searches.of(place).was_tested]
        each = sum(test.ended - test.began for test in program.records) / len(program.tests)
        seconds = min(runner.timeout, (runner.limit - runner.seconds) / 2)
        count = min(_MOST_FURTHER, max(int(seconds / max(each, 0.01)), 0))
        return self._selection.further([*self._by_unrun_line(places)][:_MOST_LINES], count)

    def _by_unrun_line(self, places: Sequence[Place]) -> Iterator[Place]:
        """Each place once for each changed line that has not run, with only that line's canary."""
        ran = {mark for seen in self._passes() for mark in rules.ran(seen)}
        missing = {state.place.id: state.missing for state in self._run.target.unsettled}
        for place in places:
            unrun = [canary for canary in missing.get(place.id, ()) if canary.mark not in ran]
            yield from [replace(place, canaries=(canary,)) for canary in unrun] or [place]

    def _passes(self) -> list[Observation]:
        return [seen for seen in self._run.observations if seen.passed]

    def _ask_for_needs(self, reruns: Reruns) -> None:
        """The nearest tests are asked, and the changed ones if some fail on the old code."""
        run, selection = self._run, self._selection
        places = needs.candidates(run.served_target(), run.observations)
        if not places:
            return
        self._progress("taking places back, to see whether the tests need them")
        passed = [seen.key for seen in self._passes() if seen.is_a_test]
        only = selection.nearest_among(passed, places)[:_MOST_FOR_NEEDS]
        is_likely = any(test.fails_on_old_code for test in self._tally.tests.values())
        if is_likely:
            # With one place, the changed tests have been run without it already.
            only = [*selection.changed, *(only if len(run.change.places) > 1 else ())]
        seconds = self._runner.timeout * (2 if is_likely else 1)
        run.observations[:] = reruns.with_needs(
            run.observations, only, seconds, is_likely=is_likely
        )

    def _conclude(self) -> Obstacle | None:
        run, redactor = self._run, self._run.invocation.redactor()
        if run.session.server:
            run.look()
        how = f"exec {self._runner.name}"
        result = run.conclude(how, redactor, self._tally.forgiven).redacted(redactor)
        if result.verdict is Verdict.STALE:
            return Obstacle("stale", "The tests did not run the code on your disk.", result.next)
        if result.ground not in rules.PASSING and result.ground is not Ground.CRASHED:
            return Obstacle("unproven", f"{result.summary} So no test counts.", result.next)
        return None

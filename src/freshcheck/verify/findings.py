"""All that was found for one verdict, and the result that follows from it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from ..change.place import Canary
from ..change.reading import has_moved
from ..data import migrations
from ..evidence import rules
from ..evidence.observation import Observation, Result
from ..evidence.verdict import Ground, Require, Verdict
from ..expect.expectation import Outcome
from ..proof.book import Batch
from ..protocol import Report
from ..services.ownership import Server
from ..services.state import freshness
from ..sides.session import DataSession
from . import advice, data_findings, job_report, needs
from .baseline import Before
from .canary_list import canary_results
from .contrast import Contrast
from .playback import Playback
from .reach import Reach
from .result import Answered, Bystander, CanaryResult, ProbeResult
from .scenario import Demands, Scenario
from .seen import Seen
from .steps import report as step_report
from .target import Target


@dataclass
class Findings:
    session: DataSession
    demands: Demands
    target: Target
    seen: Seen = field(default_factory=Seen)
    #: The run's own. For a scenario there is one for each step that was sent, in their order.
    observations: list[Observation] = field(default_factory=list)
    apart: list[Observation] = field(default_factory=list)  # of parts with verdicts of their own
    objections: set[Ground] = field(default_factory=set)
    standing: migrations.Standing = field(default_factory=migrations.Standing)
    scenario: Scenario | None = None
    afters: list[Playback] = field(default_factory=list)  # its plays on the new code
    outcomes: list[Outcome] = field(default_factory=list)
    status: int | None = None  # of the last answer
    running: Before | None = None  # what the server that was replaced answered
    contrast: Contrast | None = None
    must_exercise: bool = False  # it is a part of a run that has to exercise the edit
    earlier_refusals: int = 0  # how many the sandbox had made before the work began

    def ignore_earlier_refusals(self) -> None:
        self.earlier_refusals = len(self.session.sandbox.refusals) if self.session.sandbox else 0

    def _was_refused(self) -> bool:
        """What the app went on from at its boot may change an answer, but is no cause to crash."""
        refusals = self.session.sandbox.refusals if self.session.sandbox else ()
        return len(refusals) > (self.earlier_refusals if self.seen.crashes else 0)

    def record(self, *outcomes: Outcome) -> None:
        self.outcomes += outcomes
        for outcome in (outcome for outcome in outcomes if not outcome.passed):
            self.objections.add(Ground.EXPECTATION if outcome.conclusive else Ground.INCONCLUSIVE)

    def served_target(self) -> Target:
        """Without the files that have turned out to be no part of the server."""
        if self.session.server:
            return self.target.served(self.seen, report_of(self.session.running))
        return self.target.narrowed((), ())

    # What to ask the old code

    def has_questions(self, target: Target) -> bool:
        """Whether the verdict or the proof turns on what old code does with the scenario."""
        if self._has_failed():
            return False
        if self._deleted_branches(target) or self._wants_a_flip(target):
            return True
        return bool(needs.candidates(target, self.observations))

    def consult_old_code(self, target: Target, contrast: Contrast) -> None:
        assert self.scenario
        if deleted := self._deleted_branches(target):
            for position, marks in enumerate(contrast.entered_before(deleted)):
                self._learn(position, entered_before=frozenset(marks))
                self.seen.fired |= marks
        if self.scenario.compares:
            self._compare(contrast)
        if self._has_failed():
            return
        if self._wants_a_flip(target):
            # Beside a canary that fired, a flip only says that the expectation is about the edit.
            confirm = not Reach(target, self.observations).ran_the_edit
            flipped = contrast.flipped(confirm=confirm)
            for position in range(len(self.observations)) if flipped is not None else ():
                self._learn(position, flipped=position in (flipped or ()))
        places = needs.candidates(target, self.observations)
        self.observations = needs.with_needs(self.observations, places, contrast.needing)

    def ask_about_crashes(self, contrast: Contrast) -> None:
        for position, seen in enumerate(self.observations):
            if seen.result is Result.BROKE and self.target.change.files:
                self._learn(position, breaks_on_base=contrast.breaks_on_base(position))

    def _compare(self, contrast: Contrast) -> None:
        assert self.scenario
        self.record(*contrast.compare())
        for position, step in enumerate(self.scenario.steps):
            self._learn(position, unchanged=any(not changed for _, changed in step.comparisons))

    def _learn(self, position: int, **facts: Any) -> None:
        if position < len(self.observations):
            self.observations[position] = replace(self.observations[position], **facts)

    def _has_failed(self) -> bool:
        return bool(self.objections or self.seen.crashes or self.standing.is_behind)

    def _deleted_branches(self, target: Target) -> list[Canary]:
        """Those whose canaries could still change the verdict or the proof."""
        places = [*target.edit, *target.left_open()]
        if self.demands.require is Require.ALL:
            places = target.places
        return [c for seen in self.observations for c in rules.deleted_branches(places, seen)]

    def _wants_a_flip(self, target: Target) -> bool:
        run = self._circumstances(target, canary_results(target, self.demands, self.seen))
        if self.must_exercise:
            run = replace(run, require=Require.EDIT)
        return rules.wants_a_flip(run, target.edit, self._with_migrations(self.observations))

    # The verdict

    def _circumstances(
        self, target: Target, canaries: tuple[CanaryResult, ...], *, moved: bool = False
    ) -> rules.Circumstances:
        is_missed = any(canary.demanded and not canary.fired for canary in canaries)
        if self.demands.require is Require.ALL:
            declared = [f for f in target.change.files if f.outside and not f.removed]
            is_missed |= any(not (f.migration or f.path in self.seen.taken) for f in declared)
            is_missed |= not all(canary.fired for canary in canaries)
        return rules.Circumstances(
            state=self.seen.state,
            moved=moved or Ground.MOVED in self.objections,
            crashed=bool(self.seen.crashes),
            failed=Ground.EXPECTATION in self.objections,
            inconclusive=Ground.INCONCLUSIVE in self.objections,
            bad_migration=bool(self.standing.problems),
            require=self.demands.require,
            demand_missed=is_missed,
        )

    def _with_migrations(self, observations: list[Observation]) -> list[Observation]:
        """They ran on the database that the standing is about, unless they are tests."""
        applied = self.standing.applied
        return [each if each.is_a_test else replace(each, applied=applied) for each in observations]

    def judge(self) -> tuple[ProbeResult, Target]:
        seen, contrast = self.seen, self.contrast
        self.session.require_copies()
        if self.standing.problems and self.scenario is None:
            self.check_migrations()  # a task or a tool may have applied it
        target = self.served_target()
        every = [*self.observations, *self.apart, *data_findings.observations(self.session)]
        reach = Reach(target, self._with_migrations(every))
        job_report.doubt_unfollowed(seen, reach, self.demands.require)
        canaries = canary_results(target, self.demands, seen)
        moved = has_moved(self.target.change, tuple(seen.written))
        run = self._circumstances(target, canaries, moved=moved)
        verdict, ground = rules.judge(run, target.edit, reach.observations)
        if Ground.REFUSED in self.objections or (verdict is Verdict.FAILED and self._was_refused()):
            verdict, ground = Verdict.UNPROVEN, Ground.REFUSED
        before = contrast.before if contrast else None
        crashed = verdict is Verdict.FAILED and (bool(seen.crashes) or (self.status or 0) >= 500)
        server = self.session.server
        last_words = server.last_words() if server and crashed else ""
        olds = [played for each in (before.playbacks if before else ()) for played in each]
        result = ProbeResult(
            verdict,
            ground,
            summary="",
            next="",
            url=server.url if server else None,
            before=before.side if before else None,
            after=Answered(self.status, seen.stamp) if server else None,
            stale=tuple(seen.faults.values()),
            expectations=tuple(self.outcomes),
            canaries=canaries,
            crashes=tuple(seen.crashes),
            diff=tuple(contrast.diff()) if contrast else (),
            notes=tuple(dict.fromkeys((*seen.notes, *(contrast.notes if contrast else ())))),
            log=(contrast.log if contrast else "") or last_words,
            running=self._bystander(),
            report=seen.report,
            response=self.afters[0][-1].response if self.afters else None,
            secrets=frozenset(seen.secrets.union(*(old.response.secrets for old in olds))),
        )
        result = advice.explained(result, self.session, reach, self.scenario)
        result = data_findings.explained(result, self.session, self.standing)
        if self.scenario and self.afters:
            result = step_report.added_to(result, self.scenario, self.afters[0])
        return job_report.added_to(result, seen), target

    def batches(self, result: ProbeResult, how: str) -> list[Batch]:
        """What the run adds to the proof, where `how` names it. Each test stands by itself."""
        is_behind = result.ground is Ground.MIGRATION and self.standing.is_behind
        has_passed = result.ground in (*rules.PASSING, Ground.MIGRATION)
        tests = [each for each in self.observations if each.is_a_test]
        found = [Batch((each,), each.passed) for each in tests]
        if is_behind:
            # Such a migration stays open by itself. A model that lacks one has no place to show it.
            return [] if any(each.is_model for each in self.standing.problems) else found
        if not (has_passed or result.verdict is Verdict.FAILED):
            return []
        own = [each for each in self.observations if not each.is_a_test]
        if has_passed:
            own = [
                each for each in (*own, *data_findings.observations(self.session)) if each.passed
            ]
        named = (replace(each, how=how) for each in self._with_migrations(own))
        return [*found, Batch(tuple(named), has_passed)]

    def check_migrations(self) -> None:
        """Call it before any request, whose own writes would make the database look newer."""
        self.standing = data_findings.standing(self.session, self.target)
        data_findings.credit(self.session, self.seen)

    def _bystander(self) -> Bystander | None:
        server, config = self.session.bystander, self.session.real_config
        found = freshness.anew(config, server) if server and server.greeting else None
        if server is None or found is None:
            return None
        return Bystander(server.url, found.state, tuple(fault.path for fault in found.faults[:10]))


def report_of(server: Server | None) -> Report | None:
    return server.greeting.report if server and server.greeting else None

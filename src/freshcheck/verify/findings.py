"""All that was found for one verdict, and the result and the credits that follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..change.place import Place
from ..change.reading import has_moved
from ..data import migrations
from ..expect.expectation import Outcome
from ..proof.credits import Credit
from ..protocol import Mark, Report
from ..services.ownership import Server
from ..services.state import freshness
from ..sides.session import DataSession
from . import advice, data_findings, job_report
from .baseline import Before
from .canary_list import canary_results
from .contrast import Contrast
from .observations import Observations
from .playback import Playback
from .reach import Reach
from .result import Bystander, CanaryResult, ProbeResult, Side
from .scenario import Demands, Scenario
from .steps import report as step_report
from .target import Target
from .verdict import Evidence, Ground, Require, Verdict
from .verdict import judge as verdict_of


@dataclass
class Findings:
    session: DataSession
    demands: Demands
    target: Target
    seen: Observations = field(default_factory=Observations)
    fired_apart: set[Mark] = field(default_factory=set)  # for parts with verdicts of their own
    objections: set[Ground] = field(default_factory=set)
    standing: migrations.Standing = field(
        default_factory=lambda: migrations.Standing((), frozenset(), ())
    )
    scenario: Scenario | None = None
    afters: list[Playback] = field(default_factory=list)  # its plays on the new code
    outcomes: list[Outcome] = field(default_factory=list)
    status: int | None = None  # of the last answer
    running: Before | None = None  # what the server that was replaced answered
    contrast: Contrast | None = None
    flipped: bool | None = None
    is_a_repeat: bool = False  # what flipped is work that was proven already, or its undoing
    unchanged: bool = False  # an `--unchanged` was put to the old code
    earlier_refusals: int = 0  # how many the sandbox had made before the work began

    def ignore_earlier_refusals(self) -> None:
        self.earlier_refusals = len(self.session.sandbox.refusals) if self.session.sandbox else 0

    def _was_refused(self) -> bool:
        """What the app went on from at its boot may change an answer, but is no cause to crash."""
        refusals = self.session.sandbox.refusals if self.session.sandbox else ()
        return len(refusals) > (self.earlier_refusals if self.seen.crashes else 0)

    def record(self, *outcomes: Outcome) -> None:
        self.outcomes += outcomes
        if not all(outcome.passed for outcome in outcomes):
            self.objections.add(Ground.EXPECTATION)

    def consult_old_code(self, scenario: Scenario, contrast: Contrast) -> None:
        reach = self.reach()
        deleted = reach.deleted_branches(reach.target.edit.places)
        self.seen.fired |= contrast.entered_before(deleted, start=True)
        asked = {canary.mark for canary in deleted}
        older = [c for c in reach.deleted_branches(self._wanted(reach)) if c.mark not in asked]
        self.seen.fired |= contrast.entered_before(older, start=False)
        for outcome, conclusive in contrast.compare(self.afters) if scenario.compares else ():
            if conclusive:
                self.record(outcome)
            else:
                self.outcomes.append(outcome)
                self.objections.add(Ground.INCONCLUSIVE)
        self.unchanged = any(not changed for s in scenario.steps for _, changed in s.comparisons)
        if self._wants_a_before():
            self.flipped = contrast.flipped(self.afters)
            self.is_a_repeat = contrast.shows_only_an_undo
        if self.flipped is False and reach.may_repeat_a_flip:
            verdict, _ = verdict_of(self._weigh(reach, moved=False)[0])
            if verdict is Verdict.UNPROVEN:
                self.flipped = self.is_a_repeat = contrast.flipped_since_the_base(self.afters)

    def has_questions(self, reach: Reach) -> bool:
        """Whether the old code could settle something that is still open."""
        return bool(reach.deleted_branches(self._wanted(reach))) or self._wants_a_before()

    def _wanted(self, reach: Reach) -> Sequence[Place]:
        """The places whose canaries could still change the verdict or the proof."""
        if self.demands.require is Require.ALL:
            return reach.target.change.places
        unsettled = {state.place.id for state in reach.target.unsettled}
        older = (place for place in reach.target.change.places if place.id in unsettled)
        return (*reach.target.edit.places, *older)

    def _wants_a_before(self) -> bool:
        """Whether the verdict or the proof turns on what the old code would answer."""
        reach = self.reach()
        evidence = self._weigh(reach, moved=False)[0]
        hopes = {verdict_of(replace(evidence, flipped=flipped))[0] for flipped in (True, False)}
        if hopes != {Verdict.VERIFIED}:
            return Verdict.VERIFIED in hopes
        if self.unchanged:  # it proves all that the run reached
            return False
        return reach.a_flip_would_prove(reached_only=self.demands.require is Require.NONE)

    def credits(self, result: ProbeResult, reach: Reach, how: str) -> list[Credit]:
        if result.verdict is Verdict.FAILED:
            crashed = (self.status or 0) >= 500
            how += f" answered {self.status}" if crashed and self.scenario else ""
            return list(reach.failed(how, crashed=crashed or bool(result.crashes)))
        if result.verdict is not Verdict.VERIFIED:
            return []
        # A flip that a scenario of its own showed has been credited there.
        flipped = bool(self.flipped and self.scenario) and not self.is_a_repeat
        applied = self.standing.applied
        return list(reach.passed(how, flipped=flipped, unchanged=self.unchanged, applied=applied))

    def judge(self) -> tuple[ProbeResult, Reach]:
        seen, contrast = self.seen, self.contrast
        self.session.require_copies()
        if self.standing.problems and self.scenario is None:
            self.check_migrations()  # a task or a tool may have applied it
        written = tuple(seen.written)
        reach = self.reach()
        job_report.doubt_unfollowed(reach, self.demands.require)
        weighed, canaries = self._weigh(reach, moved=has_moved(self.target.change, written))
        verdict, ground = verdict_of(weighed)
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
            after=Side(self.status, seen.stamp) if server else None,
            stale=tuple(seen.faults.values()),
            expectations=tuple(self.outcomes),
            canaries=canaries,
            crashes=tuple(seen.crashes),
            diff=tuple(contrast.diff(self.afters)) if contrast else (),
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
        return job_report.added_to(result, seen), reach

    def _weigh(self, reach: Reach, *, moved: bool) -> tuple[Evidence, tuple[CanaryResult, ...]]:
        seen = self.seen
        canaries = canary_results(reach.target, self.demands, seen)
        weighed = Evidence(
            state=seen.state,
            moved=moved or Ground.MOVED in self.objections,
            crashed=bool(seen.crashes),
            failed=Ground.EXPECTATION in self.objections,
            inconclusive=Ground.INCONCLUSIVE in self.objections,
            bad_migration=bool(self.standing.problems),
            require=self.demands.require,
            demand_missed=any(canary.demanded and not canary.fired for canary in canaries),
            has_edit=bool(reach.target.edit.places),
            edit_fired=reach.edit_fired,
            left_unrun=reach.left_unrun,
            unchanged=self.unchanged,
            all_fired=reach.all_fired,
            flipped=self.flipped,
            only_loadable=reach.only_loadable,
            edit_loaded=reach.edit_loaded,
            copy_served=reach.copy_served,
            edit_tied=reach.edit_tied,
            edit_used=self.unchanged and reach.edit_used,
            migrated=reach.migrated(self.standing.applied),
        )
        return weighed, canaries

    def reach(self) -> Reach:
        if self.session.server:
            target = self.target.served(self.seen, report_of(self.session.running))
        else:
            target = self.target.narrowed((), ())
        return Reach(target, self.seen, self.session.restarted)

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

"""One run: fresh services, the work done on them, and one verdict.

`probe`, `check`, `contract`, `exec` and the pytest fixture all go through here:

    with Run(invocation, options, demands) as run:
        run.start()
        run.play(scenario)  # or `send` requests, or let another program work while `watching`
        result = run.conclude(name, redactor)

The tree is read before the server starts and again at the end, and a monitor vouches for the
server in between. So a verdict is always about one tree and one server.
"""

from __future__ import annotations

import contextlib
import copy
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..change.reading import Change, read_change
from ..client.request import Request
from ..client.response import Response
from ..data import migrations
from ..errors import UnreachableError
from ..evidence.observation import Observation, Result
from ..evidence.verdict import Ground, Require, Verdict
from ..invocation import Invocation
from ..proof.api import Proof
from ..proof.book import Batch
from ..protocol import Mark
from ..redaction import Redactor
from ..services.ownership import Server
from ..services.server_options import ServerOptions
from ..services.state import freshness
from ..services.state.monitor import Monitor
from ..sides.session import DataSession
from ..stamp import Stamp, State
from . import baseline, exchange, observing, playback, syntax_errors
from .contrast import Contrast
from .exchange import Answer
from .findings import Findings, report_of
from .playback import Playback
from .result import ProbeResult
from .scenario import Demands, Login, Scenario, Step
from .seen import Seen, taken_by
from .steps import report as step_report
from .steps.visitor import Visitor
from .target import Target

# On these grounds nothing that a run saw is about the code on the disk.
_VOID = (Ground.OLD_CODE, Ground.UNKNOWN, Ground.MOVED)
#: What every server that answers has shown. It ends the failure of one that did not start.
STARTED = Observation("the server's start", "start", Result.PASSED, again=("verify",))


class Run:
    """Its methods raise UnreachableError and StrangerError, which `result_of_error` can report."""

    def __init__(self, invocation: Invocation, options: ServerOptions, demands: Demands) -> None:
        self.session = DataSession(invocation.config, options)
        self.invocation, self.config = invocation, self.session.config
        self._exit = contextlib.ExitStack()
        self._is_open = False
        self._monitor: Monitor | None = None
        self._batches: list[Batch] = []  # of the parts that had verdicts of their own
        self._found = Findings(
            self.session, demands, Target.of(self.config, self._read_change(demands))
        )

    @property
    def demands(self) -> Demands:
        return self._found.demands

    @property
    def target(self) -> Target:
        return self._found.target

    @property
    def seen(self) -> Seen:
        return self._found.seen

    @property
    def observations(self) -> list[Observation]:
        return self._found.observations

    @property
    def objections(self) -> set[Ground]:
        return self._found.objections

    def served_target(self) -> Target:
        return self._found.served_target()

    def _read_change(self, demands: Demands) -> Change:
        return read_change(self.config.root, base=demands.base, ignore=self.config.ignore)

    def _aim(self, change: Change) -> Target:
        """The app's Python may know syntax that ours does not."""
        booted, replaced = report_of(self.session.server), report_of(self.session.running)
        return Target.of(self.config, change.parsed_for(booted), replaced, booted, self.target.uses)

    @property
    def change(self) -> Change:
        return self.target.change

    def marks(self) -> list[Mark]:
        demanded = (canary.mark for canary in self.demands.canaries)
        return list(dict.fromkeys((*self.target.marks, *demanded)))

    def __enter__(self) -> Run:
        self._exit.enter_context(self.session.open_sandbox())
        self.session.marks = self.marks
        self.session.compares_models = bool(migrations.model_files(self.config.root, self.change))
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop what was started for this run alone."""
        self._exit.close()

    @property
    def server(self) -> Server:
        assert self.session.server, "the run has not started"
        return self.session.server

    @property
    def is_sandboxed(self) -> bool:
        """Whether it runs on throwaway copies of the data, so that any request is harmless."""
        return self.session.sandbox is not None

    @property
    def migration_problems(self) -> tuple[migrations.Problem, ...]:
        return self._found.standing.problems

    def start_without_server(self) -> None:
        if self.is_sandboxed and self.session.survey is None:
            self.session.migrate()
        self._found.check_migrations()

    def restore_data(self) -> None:
        """Put a sandbox's copies back to their starting data. `server` is then a new one."""
        assert self._monitor
        self.seen.add_stale(self._monitor.look_after_answers())
        self.session.restore()
        self._monitor = Monitor(self.config, self.server, self.session.options.timeout)
        self.seen.add_stale(self._monitor.start)

    def open(self) -> DataSession:
        """Take the checkout's lock, and find its running server."""
        if not self._is_open:
            self._exit.enter_context(self.session)
            self._is_open = True
        return self.session

    def start(self, scenario: Scenario | None = None) -> None:
        """Restart the server. The old one is first given `scenario`, for a before."""
        session = self.open()
        syntax_errors.refuse_if_broken(session, self.change)
        as_read = self.change
        if scenario and session.may_restart:
            self._found.running = baseline.from_running(session, scenario, self._as_last_served())
        if scenario:
            baseline.begin_early(session, scenario, self.target, self._found.running)
        session.serve()
        self.seen.note(*session.notes)
        self._found.target = self._aim(as_read)
        self._monitor = Monitor(self.config, self.server, session.options.timeout)
        self.seen.add_stale(self._monitor.start)
        self._look_at_services()
        self._found.ignore_earlier_refusals()
        if scenario is None:
            self._found.check_migrations()

    def _look_at_services(self) -> None:
        self.seen.add_services(self.session.services.states(self.server.launch))
        self.session.services.has_jobs |= bool(self.seen.jobs)

    def _as_last_served(self) -> Target:
        running = report_of(self.session.running)
        if running is None:
            return self.target
        return self.target.narrowed(taken_by(running), running.written)

    @property
    def first_stamp(self) -> Stamp | None:
        return self._monitor.start.stamp if self._monitor else None

    @property
    def traces_other_programs(self) -> bool:
        """Whether their requests go through a relay that arms the canaries, on another port.

        Unasked, that is done only where no program can depend on the server's own address.
        """
        is_known = bool(self.config.url or self.session.running)
        return self.demands.asks_for_canaries or (bool(self.target.unsettled) and not is_known)

    def is_fresh(self) -> bool:
        """Whether the server began with no fault and no doubt, as another program needs it to."""
        assert self._monitor
        self.seen.add(self._monitor.start)
        return self.seen.state is State.FRESH

    def log_in(self, login: Login) -> Visitor:
        """For a command that sends its own requests. The login lasts until the run ends."""
        visitor = Visitor(self.config, self.server, self.session.options.timeout, self.seen.secrets)
        self._exit.callback(visitor.close)
        step_report.require_login(visitor, login)
        return visitor

    def unfired_marks(self) -> list[Mark]:
        """Arming takes longer than most requests, so a canary that has counted is left out."""
        fired = {mark for seen in self.observations if seen.passed for mark in seen.fired}
        return [mark for mark in self.marks() if mark not in fired]

    def credit(self, request: Request, answer: Answer) -> None:
        """Count a request whose status the caller judges. One that crashed is no evidence."""
        self.seen.credit(answer, status_expected=True)
        self._found.status, change = answer.response.status, self.target.scope.change
        seen = observing.of_step(
            change, Step(request), None, answer, passed=True, status_expected=False
        )
        self.observations.append(replace(seen, expects_errors=True))

    def send(self, request: Request, *, counts: bool = True) -> Response:
        """Send one request under canaries. Without `counts`, what it runs is not credited."""
        marks = self.unfired_marks() if counts else []
        timeout = self.session.options.timeout
        try:
            answer = exchange.send(self.config, self.server, request, timeout=timeout, marks=marks)
        except exchange.CutShortError as error:
            self._count_cut_short(error, Step(request), None)
            raise
        if counts:
            self.credit(request, answer)
        else:
            self.seen.add(answer.freshness)
        return answer.response

    def _count_cut_short(
        self, error: exchange.CutShortError, step: Step, scenario: Scenario | None
    ) -> None:
        self.seen.credit(error.answer, status_expected=False)
        self.seen.note(str(error))
        change, login = self.target.scope.change, scenario.login if scenario else None
        seen = observing.of_step(
            change, step, login, error.answer, passed=False, status_expected=False
        )
        self.observations.append(replace(seen, again=scenario.again if scenario else ()))

    def play(self, scenario: Scenario) -> None:
        """Play the steps under canaries, and on old code too if the rules ask for that."""
        found = self._found
        self.session.resets = scenario.reset
        found.ignore_earlier_refusals()
        if scenario.reset:
            with self.session.resetting(self.target.scope.change):
                self.session.reset()
        found.check_migrations()
        found.scenario, began = scenario, time.time()
        try:
            first = playback.play(self.session, self.server, scenario, self.marks())
        except exchange.CutShortError as error:
            self._count_cut_short(error, scenario.steps[error.position], scenario)
            return
        except UnreachableError as error:
            error.log = error.log or self.server.last_words()
            raise
        self._count(scenario, first)
        self._compare_with_old_code(scenario, first, began)

    def _count(self, scenario: Scenario, first: Playback) -> None:
        found, change = self._found, self.target.scope.change
        found.afters, found.status = [first], first[-1].response.status
        for position, played in enumerate(first):
            self.seen.credit(played.answer, status_expected=played.status_expected)
            outcomes = [*played.findings]
            if played.step.inspector and not played.obstacle:
                outcomes += played.step.inspector(self.server, played.response)
            number = 0 if played.login else scenario.number(position)
            found.record(*(replace(outcome, step=number) for outcome in outcomes))
            seen = observing.of_step(
                change,
                played.step if played.login else scenario.steps[position],
                scenario.login,
                played.answer,
                passed=all(outcome.passed for outcome in outcomes),
                status_expected=played.status_expected,
            )
            if played.login:  # which no passing run observes, so it could never be mended
                seen = replace(seen, result=Result.FAILED)
            self.observations.append(replace(seen, again=scenario.again))

    def _compare_with_old_code(self, scenario: Scenario, first: Playback, began: float) -> None:
        found, target = self._found, self.served_target()
        contrast = Contrast(self.session, scenario, target, found.running, found.afters, began)
        found.contrast = contrast
        has_questions = scenario.compares or (scenario.repeatable and found.has_questions(target))
        has_questions &= playback.reached([first], len(scenario.steps) - 1)
        if has_questions and self.seen.state is State.FRESH:
            if self.is_sandboxed:
                self.restore_data()
            found.afters.append(playback.replay(self.session, self.server, scenario))
            for played in found.afters[-1]:
                self.seen.add(played.answer.freshness)
        assert self._monitor
        self.seen.add_stale(self._monitor.look_after_answers())
        if self.seen.jobs and not self.seen.crashes:
            self._look_at_services()
        if has_questions and self.seen.state is State.FRESH:
            found.consult_old_code(target, contrast)
        if scenario.repeatable and self.seen.state is State.FRESH:
            found.ask_about_crashes(contrast)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Monitor the server while another program uses it. `look` has the outcome."""
        assert self._monitor
        self.session.release_lock()  # that program may run freshcheck itself
        with self._monitor.watching():
            yield

    def look(self) -> None:
        """Ask whether the same server is still there, and has stayed fresh."""
        assert self._monitor
        self.seen.add(self._monitor.look())
        self._look_at_services()

    def look_for_old_code(self) -> None:
        """After an error, ask a server that still answers whether old code is to blame."""
        if found := freshness.anew(self.config, self.server):
            self.seen.add(found)

    def object(self, ground: Ground) -> None:
        """Record a finding of the command's own: EXPECTATION, INCONCLUSIVE or MOVED."""
        self._found.objections.add(ground)

    def play_apart(self, scenario: Scenario, demands: Demands, name: str) -> ProbeResult:
        """Play a scenario that gets a verdict of its own, and count what it ran for this run."""
        own_base = demands.base not in (None, self.demands.base)
        target = self._aim(self._read_change(demands)) if own_base else self.target
        part = self._part(demands, target)
        self.play_in(part, scenario)
        result = part.verdict_so_far()
        self._take_over(part, result, name, flips_count=not own_base)
        self._found.status = part._found.status
        return result

    def play_in(self, part: Run, scenario: Scenario) -> None:
        """Play it in one of this run's parts, which may leave another server running."""
        server = self.server
        part.play(scenario)
        self.session.resume()
        if self.session.server is not server:
            self._monitor = Monitor(self.config, self.server, self.session.options.timeout)

    def part(self) -> Run:
        """For a task that gets a verdict of its own. Hand it to `count` afterwards."""
        part = self._part(Demands(Require.NONE), self.target)
        part.seen.report = self.seen.report
        return part

    def _part(self, demands: Demands, target: Target) -> Run:
        """A run on the same services, with findings of its own."""
        part = copy.copy(self)
        must_exercise = self.demands.require is not Require.NONE
        part._found = Findings(self.session, demands, target, must_exercise=must_exercise)
        part._found.ignore_earlier_refusals()
        return part

    def verdict_so_far(self) -> ProbeResult:
        """Nothing is added to the proof."""
        return self._found.judge()[0]

    def read_the_proof_again(self) -> None:
        """After something has added to it."""
        self._found.target = self.target.with_the_stored_proof()

    def count(self, part: Run, name: str) -> ProbeResult:
        """Judge a part, and count what it ran for this run."""
        result = part._found.judge()[0]
        self._take_over(part, result, name)
        return result

    def _take_over(
        self, part: Run, result: ProbeResult, name: str, *, flips_count: bool = True
    ) -> None:
        """What a scenario with a base of its own flips may be an older commit's doing."""
        self._batches += part._found.batches(result, name)
        self.seen.include(part.seen)
        for seen in part.observations if result.verdict is not Verdict.FAILED else ():
            self._found.apart.append(seen if flips_count else replace(seen, flipped=None))

    def conclude(
        self, how: str, redactor: Redactor, mended: Sequence[Observation] = ()
    ) -> ProbeResult:
        """Judge the run, and add it to the proof, where `how` names it.

        Those that are `mended` only end their failures. The result is not yet redacted.
        """
        result, target = self._found.judge()
        redactor.suspect(*result.secrets)
        batches = [] if result.ground in _VOID else self._batches + self._found.batches(result, how)
        redacted = [batch.redacted(redactor) for batch in batches]
        mended = Batch(tuple(mended), passed=True).redacted(redactor).observations
        mended = [*mended, STARTED] if self.session.server else mended
        proof = target.record(redacted, result.id, () if result.ground in _VOID else mended)
        self._batches = []
        damage = self.target.store.damage if self.target.store else ""
        return replace(
            result,
            places=proof.places,
            failures=proof.failures,
            notes=(*result.notes, damage) if damage else result.notes,
            next=_after_a_pass(proof) if result.verdict is Verdict.VERIFIED else result.next,
        )


def _after_a_pass(proof: Proof) -> str:
    return next(iter(proof.steps(1)), "Nothing: it passed.")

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
from collections.abc import Iterator
from dataclasses import replace

from ..change.reading import Change, read_change
from ..client.request import Request
from ..client.response import Response
from ..data import migrations
from ..errors import UnreachableError
from ..invocation import Invocation
from ..proof.credits import Credit
from ..protocol import Mark
from ..redaction import Redactor
from ..services.ownership import Server
from ..services.server_options import ServerOptions
from ..services.state import freshness
from ..services.state.monitor import Monitor
from ..sides.session import DataSession
from ..stamp import Stamp, State
from . import advice, baseline, exchange, playback, syntax_errors
from .contrast import Contrast
from .exchange import Answer
from .findings import Findings, report_of
from .observations import Observations, taken_by
from .result import ProbeResult
from .scenario import Demands, Login, Scenario
from .steps import report as step_report
from .steps.visitor import Visitor
from .target import Target
from .verdict import Ground, Require, Verdict


class Run:
    """Its methods raise UnreachableError and StrangerError, which `result_of_error` can report."""

    def __init__(self, invocation: Invocation, options: ServerOptions, demands: Demands) -> None:
        self.session = DataSession(invocation.config, options)
        self.invocation, self.config = invocation, self.session.config
        self._exit = contextlib.ExitStack()
        self._is_open = False
        self._monitor: Monitor | None = None
        self._credits: list[Credit] = []  # of the scenarios that were played apart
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
    def seen(self) -> Observations:
        return self._found.seen

    def _read_change(self, demands: Demands) -> Change:
        return read_change(self.config.root, base=demands.base, ignore=self.config.ignore)

    def _aim(self, change: Change) -> Target:
        """The app's Python may know syntax that ours does not."""
        parsed = change.parsed_for(report_of(self.session.server))
        return Target.of(self.config, parsed, report_of(self.session.running))

    @property
    def change(self) -> Change:
        return self.target.change

    def _marks(self) -> list[Mark]:
        demanded = (canary.mark for canary in self.demands.canaries)
        return list(dict.fromkeys((*self.target.marks(report_of(self.session.server)), *demanded)))

    def __enter__(self) -> Run:
        self._exit.enter_context(self.session.open_sandbox())
        self.session.marks = self._marks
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
        if self.is_sandboxed:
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

    def _as_last_served(self) -> Change:
        running = report_of(self.session.running)
        if running is None:
            return self.target.with_start
        return self.target.narrowed(taken_by(running), running.written).with_start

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
        """Arming takes longer than most requests, so a canary that has fired is left out."""
        return [mark for mark in self._marks() if mark not in self.seen.fired]

    def credit(self, answer: Answer) -> None:
        self.seen.credit(answer, status_expected=True)  # the caller judges statuses
        self._found.status = answer.response.status

    def send(self, request: Request, *, counts: bool = True) -> Response:
        """Send one request under canaries. Without `counts`, what it runs is not credited."""
        marks = self.unfired_marks() if counts else []
        timeout = self.session.options.timeout
        try:
            answer = exchange.send(self.config, self.server, request, timeout=timeout, marks=marks)
        except exchange.CutShortError as error:
            self.seen.credit_cut_short(error)
            raise
        if counts:
            self.credit(answer)
        else:
            self.seen.add(answer.freshness)
        return answer.response

    def play(self, scenario: Scenario) -> None:
        """Play the steps under canaries, and on the old code too if the verdict turns on it."""
        self.session.resets = scenario.reset
        self._found.ignore_earlier_refusals()
        if scenario.reset:
            with self.session.resetting(self.target.scope.change):
                self.session.reset()
        self._found.check_migrations()
        try:
            first = playback.play(self.session, self.server, scenario, self._marks())
        except exchange.CutShortError as error:
            self._found.scenario = scenario
            self.seen.credit_cut_short(error)
            return
        except UnreachableError as error:
            error.log = error.log or self.server.last_words()
            raise
        self._found.scenario, self._found.afters, self._found.status = (
            scenario,
            [first],
            first[-1].response.status,
        )
        for position, played in enumerate(first):
            self.seen.credit(played.answer, status_expected=played.status_expected)
            found = [*played.findings]
            if played.step.inspector and not played.obstacle:
                found += played.step.inspector(self.server, played.response)
            number = 0 if played.login else scenario.number(position)
            self._found.record(*(replace(outcome, step=number) for outcome in found))
        reach = self._found.reach()
        self._found.contrast = Contrast(self.session, scenario, reach.target, self._found.running)
        has_questions = self._found.has_questions(reach)
        wants_old_code = scenario.compares or (scenario.repeatable and has_questions)
        wants_old_code &= playback.reached([first], len(scenario.steps) - 1)
        if wants_old_code and self.seen.state is State.FRESH:
            if self.is_sandboxed:
                self.restore_data()
            self._found.afters.append(playback.replay(self.session, self.server, scenario))
            for played in self._found.afters[-1]:
                self.seen.add(played.answer.freshness)
        assert self._monitor
        self.seen.add_stale(self._monitor.look_after_answers())
        if self.seen.jobs and not self.seen.crashes:
            self._look_at_services()
        if wants_old_code and self.seen.state is State.FRESH:
            self._found.consult_old_code(scenario, self._found.contrast)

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
        server = self.server
        own_base = demands.base not in (None, self.demands.base)
        target = self._aim(self._read_change(demands)) if own_base else self.target
        part = self._part(demands, target)
        part.play(scenario)
        result, reach = part._found.judge()
        self._credits += part._found.credits(result, reach, name)
        self._found.fired_apart |= part.seen.fired - self.seen.fired
        self.seen.include(part.seen)
        self._found.status = part._found.status
        # What a scenario with a base of its own shows may be an older commit's doing.
        if scenario.repeatable:
            self._found.flipped = self._found.flipped or (
                result.ground is Ground.FLIPPED and not own_base
            )
        self.session.resume()
        if self.session.server is not server:
            self._monitor = Monitor(self.config, self.server, self.session.options.timeout)
        return result

    def part(self) -> Run:
        """For a task that gets a verdict of its own. If it passes, hand it to `count`."""
        part = self._part(Demands(Require.NONE), self.target)
        part.seen.report = self.seen.report
        return part

    def _part(self, demands: Demands, target: Target) -> Run:
        """A run on the same services, with findings of its own."""
        part = copy.copy(self)
        part._found = Findings(self.session, demands, target)
        part._found.ignore_earlier_refusals()
        return part

    def count(self, part: Run, name: str) -> ProbeResult:
        """Judge a part, and if it is verified count what it ran for this run."""
        result, reach = part._found.judge()
        if result.verdict is Verdict.VERIFIED:
            self._credits += part._found.credits(result, reach, name)
            self._found.fired_apart |= part.seen.fired - self.seen.fired
            self.seen.include(part.seen)
        return result

    def conclude(self, how: str, redactor: Redactor) -> ProbeResult:
        """Judge the run, and add it to the proof, where `how` names it.

        The result's own secrets are not yet redacted.
        """
        result, reach = self._found.judge()
        redactor.suspect(*result.secrets)
        own = copy.copy(self.seen)
        own.fired = own.fired - self._found.fired_apart
        credits = self._found.credits(result, replace(reach, seen=own), redactor.text(how))
        if result.ground not in (Ground.OLD_CODE, Ground.UNKNOWN, Ground.MOVED):
            credits += self._credits
        damage = self.target.archive.damage if self.target.archive else ""
        result = replace(
            result,
            places=reach.target.record(
                credits, result.id, passed=result.verdict is Verdict.VERIFIED
            ),
            notes=(*result.notes, damage) if damage else result.notes,
        )
        if result.verdict is Verdict.VERIFIED:
            result = replace(result, next=advice.after_a_pass(self.config.root, result))
        return result

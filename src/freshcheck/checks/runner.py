"""`freshcheck check`: the declared checks, on one boot."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ..errors import StrangerError, UnreachableError, UsageError
from ..evidence.observation import Observation, Result
from ..evidence.verdict import Ground, Require, Verdict
from ..invocation import Invocation
from ..services import commands
from ..services.server_options import Restart, ServerOptions
from ..services.tasks import wants_a_server
from ..verify import programs, reruns
from ..verify.result import ProbeResult, result_of_error
from ..verify.run import Run
from ..verify.scenario import Demands, Scenario
from . import tasks
from .declared import Check, read_checks, select, with_needs
from .result import Checked, CheckResult, of_two_runs, sum_up


def run_checks(
    invocation: Invocation,
    options: ServerOptions,
    names: Sequence[str] = (),
    *,
    full: bool = False,
    twice: bool = False,
    require: str | None = None,
    base: str | None = None,
    login: str | None = None,
    progress: Callable[[Checked], None] = lambda checked: None,
) -> CheckResult:
    config = invocation.config
    declared = read_checks(config)
    if not declared:
        raise UsageError(
            "This project declares no checks.",
            next="Add one with `freshcheck probe ... --save NAME`.",
        )
    if twice and options.restart is Restart.NEVER:
        raise UsageError("--twice needs a new boot, and --restart never forbids that.")
    chosen, held = select(declared, names, full=full)
    for check in chosen:
        if unset := [name for name in check.env if name not in invocation.env]:
            message = f"The check {check.name!r} needs {unset[0]}."
            raise UsageError(message, next=f"Export {unset[0]}.")
    options = _with_their_sandbox(options, chosen)
    sandbox = options.is_sandboxed(config)
    probes = {c.name: (c.scenario(login, sandbox=sandbox), c.demands()) for c in chosen if c.path}
    skipped = [Checked(c.name, c.kind, None, held[c.name]) for c in declared if c.name in held]
    demands = Demands.parse(config.root, Require.NONE, require=require, base=base)

    def once(options: ServerOptions) -> CheckResult:
        with Run(invocation, options, demands) as run:
            return _Round(run, probes, progress).perform(chosen, skipped)

    first = once(options)
    return of_two_runs(first, once(replace(options, restart=Restart.ALWAYS))) if twice else first


def _with_their_sandbox(options: ServerOptions, chosen: Sequence[Check]) -> ServerOptions:
    """The checks share one boot, so if one needs a sandbox, all run in it."""
    needy = [check for check in chosen if check.sandbox or check.empty]
    if not needy:
        return options
    if options.sandbox is False:
        raise UsageError(
            f"The check {needy[0].name!r} runs only in a sandbox.", next="Leave out --no-sandbox."
        )
    return replace(options, sandbox=True, empty=options.empty or any(c.empty for c in needy))


class _Round:
    """All the chosen checks, once. The server starts when the first of them needs it."""

    def __init__(
        self,
        run: Run,
        probes: dict[str, tuple[Scenario, Demands]],
        progress: Callable[[Checked], None],
    ) -> None:
        self._run, self._probes, self._progress = run, probes, progress
        self._options = run.session.options
        steps = (step for scenario, _ in probes.values() for step in scenario.steps)
        self._redactor = run.invocation.redactor(s for step in steps for s in step.request.secrets)
        self._services = contextlib.ExitStack()
        self._failure: ProbeResult | None = None  # why there is no server
        self._has_written = False
        self._done: dict[str, Checked] = {}

    def perform(self, chosen: list[Check], skipped: list[Checked]) -> CheckResult:
        served = [check for check in chosen if _needs_the_server(check)]
        # What a probe needs, the server may need in order to boot.
        early = [
            check
            for check in with_needs(served, chosen)
            if not any(map(_needs_the_server, with_needs([check], chosen)))
        ]
        with self._services:
            for check in (*early, *(check for check in chosen if check not in early)):
                began = time.monotonic()
                checked = self._check(check, serve=check not in early and bool(served))
                self._done[check.name] = replace(checked, seconds=time.monotonic() - began)
                self._progress(self._done[check.name])
            if self._has_a_server():
                with self._noting_failure():
                    self._run.look()
            if not self._done:
                self._run.object(Ground.INCONCLUSIVE)
            passed = [each for each in self._done.values() if each.verdict is Verdict.VERIFIED]
            whole = self._run.conclude("check", self._redactor, [*map(observation_of, passed)])
            whole = whole.redacted(self._redactor)
            self._run.close()  # before the services that the server may need
        return sum_up(whole, (*self._done.values(), *skipped), self._failure)

    def _has_a_server(self) -> bool:
        return self._run.session.server is not None and self._failure is None

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except (UnreachableError, StrangerError) as error:
            self._failure = result_of_error(error).redacted(self._redactor)

    def _check(self, check: Check, *, serve: bool) -> Checked:
        unmet = [name for name in check.needs if self._done[name].verdict is not Verdict.VERIFIED]
        if unmet:
            return Checked(check.name, check.kind, None, f"it needs {unmet[0]}, which did not pass")
        if serve and not (self._has_a_server() or self._failure):
            with self._noting_failure():
                self._run.start()
            self._run.session.release_lock()  # a task may run freshcheck itself
        if self._failure and _needs_the_server(check):
            return Checked(check.name, check.kind, None, "there is no server to ask")
        if check.path:
            return self._probe(check)
        if not self._has_a_server():
            return self._task(check, None)
        with self._run.watching():
            return self._task(check, self._run.server.url)

    def _task(self, check: Check, url: str | None) -> Checked:
        if check.ready:
            outcome = tasks.start_service(self._run.config, check, url, self._services)
        else:
            outcome = self._under_canaries(check)
        log = "" if outcome.passed else self._redactor.text(outcome.log)
        verdict = Verdict.VERIFIED if outcome.passed else Verdict.FAILED
        return Checked(check.name, check.kind, verdict, self._redactor.text(outcome.reason), log)

    def _under_canaries(self, check: Check) -> tasks.TaskResult:
        """What a task ran counts only if it passes. Its tests count one by one."""
        assert check.run
        run, part = self._run, self._run.part()
        env = commands.environment(run.config)
        relayed = self._has_a_server() and run.traces_other_programs
        with programs.following(part, env, relayed=relayed) as program:
            url = program.url if self._has_a_server() else None
            outcome = tasks.run_task(run.config, check, url, program.env)
        if not (outcome.passed or program.tests):
            return outcome
        code, with_server = int(not outcome.passed), _needs_the_server(check)
        reruns.observe(part, program, check.run, code, run.config.root, with_server=with_server)
        if not outcome.passed:
            part.object(Ground.EXPECTATION)
        result = run.count(part, f"exec {commands.text(check.run)}")
        if outcome.passed and result.verdict is Verdict.FAILED:
            return replace(outcome, passed=False, reason=result.summary)
        return outcome

    def _probe(self, check: Check) -> Checked:
        run, (scenario, demands) = self._run, self._probes[check.name]
        run.session.options = replace(self._options, timeout=check.timeout or self._options.timeout)
        try:
            # A check that needs others may rest on what they wrote.
            if run.is_sandboxed and self._has_written and not check.needs:
                run.restore_data()
                self._has_written = False
            self._has_written |= not all(step.repeatable for step in scenario.steps)
            result = run.play_apart(scenario, demands, f"check {check.name}")
        except (UnreachableError, StrangerError) as error:
            result = result_of_error(error)
        self._redactor.suspect(*scenario.secrets)
        run.seen.secrets |= scenario.secrets
        result = result.redacted(scenario.redactor(run.invocation))
        reason = "" if result.verdict is Verdict.VERIFIED else result.summary
        return Checked(check.name, check.kind, result.verdict, reason, result.log, result)


def observation_of(checked: Checked) -> Observation:
    """Of the check as a whole, for a failure that stands until this very check passes."""
    name, again = f"check {checked.name}", ("check", checked.name)
    if checked.verdict is Verdict.VERIFIED:
        return Observation(name, name, Result.PASSED)
    return Observation(name, name, Result.BROKE, checked.problems[0], again=again)


def _needs_the_server(check: Check) -> bool:
    return bool(check.path) or wants_a_server(check.run or "")

"""Plays earlier probes again: those whose evidence an edit has ended, and those that failed."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace

from ..client import variables
from ..errors import UsageError
from ..evidence.verdict import Ground, Verdict
from ..invocation import Invocation
from ..proof.advice import command_of
from ..redaction import MASK
from ..verify.result import ProbeResult
from ..verify.run import Run
from ..verify.scenario import Scenario
from ..verify.steps.logins import read_login
from ..verify.steps.parsing import ASSERTIONS, captured_by, read_steps, read_tables
from ..verify.steps.words import WrittenProbe
from ..verify.target import Target
from .result import Replayed

_MOST = 20


def earlier_probes(target: Target) -> list[WrittenProbe]:
    """Of those that send the same requests, only the latest says what is meant today."""
    if target.store is None or target.book is None:
        return []
    known = target.store.branch.probes
    commands = [each.again for each in target.book.failures() if not each.waiver]
    for state in target.unsettled:
        commands += (tuple(shlex.split(line)) for line in known.get(state.place.label, ()))
    found: dict[str, WrittenProbe] = {}
    for words in commands:
        with contextlib.suppress(LookupError, ValueError):
            if words[:1] == ("probe",):
                probe = WrittenProbe.read(words)
                found.setdefault(_requests_of(probe), probe)
    return list(found.values())[:_MOST]


def _requests_of(probe: WrittenProbe) -> str:
    sent = [{k: v for k, v in table.items() if k not in ASSERTIONS} for table in probe.tables]
    return ascii((probe.login, [sorted(table.items()) for table in sent]))


def replay(
    run: Run, probes: list[WrittenProbe], progress: Callable[[str], None], *, may_write: bool
) -> Iterator[Replayed]:
    """On a run that has started. Each begins on the starting data. Conclude the run afterwards."""
    has_written = False
    for probe in probes:
        command = command_of(probe.words())
        try:
            scenario = _scenario_of(run, probe)
        except UsageError as error:
            yield Replayed(command, None, str(error).rstrip("."))
            continue
        writes = scenario.reset or not all(step.repeatable for step in scenario.steps)
        if writes and not may_write:
            yield Replayed(command, None, "it writes, so it is sent only with --sandbox")
            continue
        progress(f"playing {scenario.name} again")
        if has_written:
            run.restore_data()
        untouched = _footprint(run)
        yield _played(run, probe, scenario, writes=writes)
        has_written = run.is_sandboxed and (writes or _footprint(run) != untouched)
    if has_written:
        run.restore_data()


def _footprint(run: Run) -> object:
    return run.session.sandbox.sandbox.footprint() if run.session.sandbox else None


def _scenario_of(run: Run, probe: WrittenProbe) -> Scenario:
    """Raises a UsageError that says why the probe cannot be sent."""
    invocation = Invocation.of_settings(run.invocation.config)
    login = read_login(invocation.config, probe.login)
    captured = login.captured if login else ()
    known = {variables.ORIGIN, *captured, *captured_by(read_tables(probe.tables)), *invocation.env}
    text = " ".join(probe.words())
    if unset := [name for name in variables.names_in(text) if name not in known]:
        raise UsageError(f"it holds a secret, and {unset[0]} is not set")
    if MASK in text:
        raise UsageError("an expectation held a secret, which was not stored")
    if "empty" in probe.switches and not run.session.options.empty:
        raise UsageError("it needs empty databases, so it is sent only with --empty")
    scenario = Scenario.of(
        invocation.config,
        read_steps(invocation, probe.tables, captured),
        repeatable="repeatable" in probe.switches,
        reset="reset" in probe.switches,
        login=login,
        sandbox=run.is_sandboxed,
    )
    return replace(scenario, again=probe.words())


def _played(run: Run, probe: WrittenProbe, scenario: Scenario, *, writes: bool) -> Replayed:
    command, part = command_of(probe.words()), run.part()
    run.play_in(part, scenario)
    run.seen.secrets |= scenario.secrets
    # Its first run has changed the dev data, so a second may rightly get another answer.
    has_left_its_mark = writes and {"sandbox", "empty", "reset"}.isdisjoint(probe.switches)
    if has_left_its_mark and part.verdict_so_far().ground is Ground.EXPECTATION:
        reason = "it does not hold, perhaps because its first run changed the dev data"
        return Replayed(command, Verdict.UNPROVEN, reason)
    result = run.count(part, scenario.name).redacted(scenario.redactor(run.invocation))
    return Replayed(command, result.verdict, _reason(result))


def _reason(result: ProbeResult) -> str:
    if result.verdict is Verdict.VERIFIED:
        return ""
    unmet = next((each for each in result.expectations if not each.passed), None)
    if unmet is None or result.crashes:
        return result.summary
    return unmet.note or f"got {unmet.actual!r:.80}"

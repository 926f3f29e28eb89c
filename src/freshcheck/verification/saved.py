"""Runs the saved checks. One that fails is a failure of the proof, unless the base fails it too."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..checks.declared import Check, read_checks, select, with_needs
from ..checks.result import Checked
from ..checks.runner import observation_of, run_checks
from ..errors import FreshcheckError
from ..evidence.verdict import Verdict
from ..explore.orders import Orders
from ..proof.book import Batch
from ..services.tasks import wants_a_server
from ..verify import baseline
from ..verify.observing import Sighting
from ..verify.programs import Program
from ..verify.reruns import Reruns
from ..verify.run import Run


def run_saved(orders: Orders, progress: Callable[[str], None]) -> tuple[Checked, ...]:
    """Those that `freshcheck check` runs. One that cannot be run here is named, and skipped."""
    declared = read_checks(orders.invocation.config)
    chosen, held = select(declared, (), full=False)
    for check in chosen:
        reasons = (_why_not(each, orders.may_write) for each in with_needs([check], declared))
        if reason := next(filter(None, reasons), ""):
            held[check.name] = reason
    names = [check.name for check in chosen if check.name not in held]
    skipped = [Checked(c.name, c.kind, None, held[c.name]) for c in declared if c.name in held]
    if not names:
        return tuple(skipped)
    progress("running the saved checks")
    result = run_checks(orders.invocation, orders.options, names, base=orders.base)
    return (*result.checks, *skipped)


def _why_not(check: Check, may_write: bool) -> str:
    if unset := [name for name in check.variables if name not in check.config.environ]:
        return f"{unset[0]} is not set"
    if check.kind == "service":
        return f"it needs the service {check.name}, so `freshcheck check` has to run it"
    if not may_write:
        if check.run or not all(step.repeatable for step in check.scenario(sandbox=True).steps):
            return "it may write, so it runs only with --sandbox"
    return ""


def judged(run: Run, checks: Sequence[Checked]) -> tuple[Checked, ...]:
    """Record the failures, and mark the checks that the base fails too. One that is gone passes."""
    declared = {check.name: check for check in read_checks(run.invocation.config)}
    failed = [each for each in checks if each.verdict is Verdict.FAILED]
    old = {each.name for each in failed if _fails_on_base(run, declared[each.name])}
    new = [observation_of(each) for each in failed if each.name not in old]
    ended = [observation_of(each) for each in failed if each.name in old]
    for failure in run.target.book.failures() if run.target.book else ():
        if failure.again[:1] == ("check",) and failure.again[1] not in declared:
            gone = observation_of(Checked(failure.again[1], "", None))
            ended += [gone, replace(gone, key=failure.key)]
    if new or ended:
        run.target.record([Batch(tuple(new), passed=False)], "", ended)
        run.read_the_proof_again()
    return tuple(_as_an_old_failure(each) if each.name in old else each for each in checks)


def _as_an_old_failure(checked: Checked) -> Checked:
    reason = f"{checked.problems[0]}, on the base too"
    return replace(checked, reason=reason, probe=None)


def _fails_on_base(run: Run, check: Check) -> bool:
    """False if that is not known, as for a check that needs others to run first."""
    if check.needs or check.empty != run.session.options.empty:
        return False
    if check.run:
        program = Program(Sighting(run.change), None, {})
        with_server = wants_a_server(check.run)
        reruns = Reruns(run, program, check.run, run.config.root, with_server=with_server)
        base = reruns.base()
        old = None if base is None else reruns.on(base)
        return old is not None and old.code != 0
    with contextlib.suppress(FreshcheckError):
        scenario = check.scenario(sandbox=True)
        before = baseline.from_base(run.session, scenario, run.change, one_boot=True)
        return not all(played.passed for played in before.playbacks[0])
    return False

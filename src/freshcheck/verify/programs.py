"""Follows another program for a run: its requests through a relay, and its own Python processes.

Each of its tests is one observation. All else that it does, with its requests and its jobs, is
another: the command's own.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from ..evidence.observation import Observation, Result
from ..protocol import Cause, Kind, Plan, Report, Tested
from ..services import commands, tasks
from ..services.commands import Command
from ..services.state.freshness import Freshness
from ..services.state.plans import PostedPlan
from ..system import disk, names, store, walk
from . import jobs
from .observing import Sighting
from .relay import relay
from .run import Run

# A test run may enqueue on a broker of its own, where no service will ever look.
_PICKUP = 3.0
# A command is new, so these are its only ways to run old code. Its own data may well change.
_OLD_CODE = (Cause.COPY, Cause.BYTECODE)
_EVERY_TEST = Plan()


@dataclass
class Program:
    """Start it with `url` and `env`. The rest is filled in once it has ended."""

    sighting: Sighting
    url: str | None  # None if there is no server
    env: Mapping[str, str]
    tests: list[Observation] = field(default_factory=list)  # but for those that were skipped
    records: list[Tested] = field(default_factory=list)  # of all its tests, as they were reported
    is_a_test_run: bool = False  # it is pytest or unittest, though it may have found no test
    seconds: float = 0.0

    def observation(self, command: Command, code: int | None) -> Observation:
        """The command's own. `code` is its exit code."""
        what = commands.text(command)
        result = Result.PASSED if code == 0 else Result.FAILED
        seen = self.sighting.observation(
            what, store.blind(disk.digest(ascii(what).encode())), result
        )
        return replace(seen, expects_errors=True)


@contextlib.contextmanager
def following(
    run: Run,
    env: Mapping[str, str],
    *,
    relayed: bool,
    choice: Plan = _EVERY_TEST,
    traced: bool = True,
) -> Iterator[Program]:
    """Run the program inside the block. `choice` is a plan that says only which tests to run."""
    root, marks = run.config.root, run.marks() if traced else []
    program = Program(Sighting(run.target.scope.change), None, env)
    with contextlib.ExitStack() as stack:
        program.url = run.session.server.url if run.session.server else None
        if program.url and relayed:
            program.url = stack.enter_context(relay(run, program.sighting))
        if not (run.target.scope.change.places or marks or run.demands.names or choice.tests):
            yield program
            return
        sources = walk.digests(str(root), sorted({mark.path for mark in marks}))
        posted = PostedPlan(root, choice._replace(marks=tuple(marks), sources=sources))
        stack.callback(posted.close)
        program.env, began = tasks.under_a_plan(env, root, posted.token), time.monotonic()
        yield program
        program.seconds = time.monotonic() - began
        _collect(run, program, posted)


def _collect(run: Run, program: Program, posted: PostedPlan) -> None:
    parts = posted.parts()
    tickets = {job.ticket for report in parts.values() for job in report.jobs}
    reports = [report for ticket, report in parts.items() if ticket not in tickets]
    for report in map(_of_the_app, reports):
        run.seen.add(Freshness(report.faults))
        run.seen.add_process(report, posted.fired(report), jobs.COMMAND)
        program.sighting.add_process(report)
        program.sighting.add_canaries(posted.fired(report), report.raised)
        _collect_tests(run, program, posted, report)
        if run.session.server is None:
            run.seen.report = report
    enqueued = [job for report in reports for job in report.jobs]
    timeout = run.session.options.timeout
    followed = jobs.follow(run.config, posted, enqueued, timeout, pickup=_PICKUP)
    run.seen.add_jobs(followed)
    program.sighting.add_jobs(followed)


def _collect_tests(run: Run, program: Program, posted: PostedPlan, report: Report) -> None:
    process = Sighting(run.target.scope.change)
    process.add_process(report)
    loaded = process.observation("", "", Result.PASSED)
    program.records += report.tests
    program.is_a_test_run |= report.is_a_test_run
    for test in report.tests:
        if test.passed is None:
            continue
        seen = replace(_of_test(loaded, test), fired=posted.fired(test))
        program.tests.append(seen)
        run.seen.add_fired(seen.fired, jobs.COMMAND)


def _of_test(process: Observation, test: Tested) -> Observation:
    return replace(
        process,
        what=test.id,
        key=test.id,
        result=Result.PASSED if test.passed else Result.BROKE,
        error=test.error,
        is_a_test=True,
        raised=test.raised,
        expects_errors=True,
    )


def _of_the_app(report: Report) -> Report:
    """Without the tests, and the files that nothing is built from: they are no part of the app."""
    modules = (each for each in report.inputs if each.kind is Kind.MODULE or each.built_from)
    return report._replace(
        inputs=tuple(each for each in modules if not names.is_aside(each.path)),
        faults=tuple(fault for fault in report.faults if fault.cause in _OLD_CODE),
        written=(),
    )

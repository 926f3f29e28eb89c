"""Runs a command again on old trees, each on a side, and adds what that shows to its observations.

It asks whether the base fails the tests that failed, which deleted branches the passing ones
enter there, and which open places they need.
"""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ..change.place import Place
from ..change.revert import Versions
from ..change.versions import tree_key
from ..client.request import Request
from ..data import escapes
from ..errors import FreshcheckError
from ..evidence import rules
from ..evidence.observation import Observation, Result
from ..evidence.verdict import Ground
from ..protocol import Mark, Plan, Tested
from ..services import commands, tasks
from ..services.commands import Command
from ..services.launches import Launch
from ..services.state.plans import PostedPlan
from ..sides.side import Side
from ..stamp import State
from ..system import names, walk
from . import baseline, exchange, needs
from .concealment import Concealer
from .programs import Program
from .run import Run

UNFINISHED = "it did not finish"

_SECONDS_FOR_NEEDS, _MOST_FOR_BRANCHES = 20.0, 100
_DURATION_OR_TIME = re.compile(r"\d+(\.\d+)? ?(m?s|sec\w*)\b|\d\d:\d\d:\d\d\S*|0x[0-9a-f]+")


@dataclass(frozen=True)
class Rerun:
    """How the command ended on one side."""

    code: int | None
    output: str  # its end, without times and the side's own folder and address
    tests: dict[str, Tested]
    broke_import: bool
    #: The marks that each test met, if any were armed. The command's own are under no name.
    met: dict[str, frozenset[Mark]] = field(default_factory=dict)

    def fails(self, test: str) -> bool:
        return test in self.tests and self.tests[test].error != ""

    def passes(self, test: str) -> bool:
        return test in self.tests and self.tests[test].passed is True

    def breaks(self, test: str) -> bool:
        """Whether the test fails, or else its class, its module or its folder does."""
        return any(self.fails(key) for key in self.tests if names.is_test_in(test, key))


#: Waits for a command that has been started on a side.
_Finish = Callable[[], Rerun | None]


class Reruns:
    """Close it to stop what was begun and never asked for.

    `with_server` says that the command is given a server's URL. `limit` is the seconds that it may
    take, by default three times as long as it took on the new code.
    """

    def __init__(
        self,
        run: Run,
        program: Program,
        command: Command,
        folder: Path,
        *,
        with_server: bool,
        limit: float | None = None,
    ) -> None:
        self._run, self._program, self._command = run, program, command
        self._folder, self._with_server, self._limit = folder, with_server, limit
        self._done: dict[Hashable, Rerun | None] = {}
        self._begun: dict[Hashable, tuple[_Finish, contextlib.ExitStack]] = {}

    def close(self) -> None:
        while self._begun:
            self._begun.popitem()[1][1].close()

    def begin(self, tree: Versions, only: Collection[str] = ()) -> None:
        """Start it in the background, for a later `on`."""
        key = _key(tree, only)
        if key in self._done or key in self._begun:
            return
        with contextlib.suppress(FreshcheckError), contextlib.ExitStack() as stack:
            side = stack.enter_context(self._run.session.side(tree))
            if finish := self._start(side, tuple(only), stack):
                self._begun[key] = finish, stack.pop_all()

    def on(self, tree: Versions, only: Collection[str] = (), *, anew: bool = False) -> Rerun | None:
        """None if no sandbox could run it, or if a refusal may have changed its outcome."""
        key = _key(tree, only)
        if anew:
            self._done.pop(key, None)
        self.begin(tree, only)
        if key in self._begun:
            finish, stack = self._begun.pop(key)
            with contextlib.suppress(FreshcheckError), stack:
                self._done[key] = finish()
        return self._done.setdefault(key, None)

    def _start(
        self,
        side: Side,
        only: tuple[str, ...],
        stack: contextlib.ExitStack,
        marks: Sequence[Mark] = (),
    ) -> _Finish | None:
        session, root = self._run.session, self._run.config.root
        escapes.refuse("The command", self._command)
        side.fill()
        if not (side.sandbox.holds_any_program or self._program.tests):
            return None  # the audit hook alone holds nothing but Python
        server = session.serve_beside(side) if self._with_server else None
        if server is None and session.survey and session.survey.ran:
            side.survey(side.python(), apply=())
        sources = walk.digests(str(side.config.tree), sorted({mark.path for mark in marks}))
        plan = Plan(marks=tuple(marks), sources=sources, tests=only, is_a_rerun=True)
        posted = stack.enter_context(contextlib.closing(PostedPlan(root, plan)))
        env = tasks.under_a_plan(commands.environment(side.config), root, posted.token)
        url = server.url if server else None
        launch = tasks.spawn(side.config, self._command, env, stack, url=url, folder=self._folder)
        return partial(self._finish, side, launch, posted)

    def _finish(self, side: Side, launch: Launch, posted: PostedPlan) -> Rerun | None:
        session, server = self._run.session, side.server
        ended = tasks.finish(launch, self._limit or max(60, 3 * self._program.seconds))
        reports = list(posted.parts().values())
        if server:  # Django imports its views only for a request
            timeout = session.options.timeout
            answer = exchange.send(side.config, server, Request("/"), timeout=timeout)
            reports += filter(None, [answer.freshness.report])
        alike = session.sandbox.refusals if session.sandbox else ()
        if ended.code != 0 and not set(alike).issuperset(side.refusals):
            return None
        output = ended.log.replace(str(side.config.tree), "")
        output = output.replace(server.url, "") if server else output
        tests = [test for report in reports for test in report.tests]
        met = {test.id: posted.fired(test).union(r.mark for r in test.raised) for test in tests}
        met[""] = frozenset(mark for report in reports for mark in posted.fired(report))
        return Rerun(
            ended.code,
            _DURATION_OR_TIME.sub("", output),
            {test.id: as_it_ended(test, ended) for test in tests},
            any(report.broke_import for report in reports),
            met,
        )

    def base(self) -> Versions | None:
        """The old code with its own tests. None if there is none."""
        run = self._run
        try:
            return baseline.tree_without(run.config, run.change, None) or None
        except baseline.NoBeforeError:
            return None

    def tree_without(self, places: Sequence[Place]) -> Versions | None:
        """It has today's tests."""
        run = self._run
        try:
            return baseline.tree_without(run.config, run.change, places, keeps_tests=True)
        except baseline.NoBeforeError:
            return None

    def with_the_base(
        self, observations: Sequence[Observation], beside: Collection[str] = ()
    ) -> list[Observation]:
        """The observations, each failed test knowing whether the base fails it in the same way.

        The tests of `beside` are run with them.
        """
        failed = [seen.key for seen in observations if seen.is_a_test and not seen.passed]
        tree = self.base() if failed else None
        base = None if tree is None else self.on(tree, [*beside, *to_fail_again(failed)])
        found = []
        for seen in observations:
            if base and seen.key in failed and base.fails(seen.key):
                is_alike = _kind_of(base.tests[seen.key].error) == _kind_of(seen.error)
                seen = replace(seen, breaks_on_base=is_alike)
            found.append(seen)
        return found

    def with_deleted_branches(self, observations: Sequence[Observation]) -> list[Observation]:
        """The observations, each with the open, deleted branches that it enters on the old code."""
        run = self._run
        places = run.served_target().left_open([seen for seen in observations if seen.passed])
        deleted = [rules.deleted_branches(places, s) if s.passed else [] for s in observations]
        asking = [seen for seen, own in zip(observations, deleted, strict=True) if own]
        marks = dict.fromkeys(mark for own in deleted for each in own for mark in each.old_marks)
        old = None
        with contextlib.suppress(FreshcheckError), contextlib.ExitStack() as stack:
            if asking:
                tree = baseline.tree_without(run.config, run.change, None, keeps_tests=True)
                only = tuple(seen.key for seen in asking if seen.is_a_test)[:_MOST_FOR_BRANCHES]
                finish = self._start(
                    stack.enter_context(run.session.side(tree)), only, stack, [*marks]
                )
                old = finish() if finish else None
        found = []
        for seen, own in zip(observations, deleted, strict=True):
            met = old.met.get(seen.key if seen.is_a_test else "", ()) if old else ()
            entered = frozenset(
                each.mark for each in own if not set(met).isdisjoint(each.old_marks)
            )
            found.append(replace(seen, entered_before=entered) if entered else seen)
        return found

    def with_needs(
        self,
        observations: Sequence[Observation],
        only: Collection[str] | None = None,
        seconds: float = _SECONDS_FOR_NEEDS,
        *,
        is_likely: bool = False,
    ) -> list[Observation]:
        """`only` are the tests to ask, by default those of changed files, if there are such.

        No further place is taken back after `seconds`, and none for tests that take longer.
        """
        places = needs.candidates(self._run.served_target(), observations)
        if only is None:
            tests = [seen.key for seen in observations if seen.is_a_test and seen.passed]
            changed = {file.path for file in self._run.change.differences}
            only = [test for test in tests if test.partition("::")[0] in changed] or tests
            share = len(only) / len(tests) if tests else 1
            if self._program.seconds * share > seconds:
                return list(observations)
        deadline = time.monotonic() + seconds

        def take_back(group: Sequence[Place]) -> set[int] | None:
            tree = self.tree_without(group)
            old = self.on(tree, only) if tree else None
            if tree is None or old is None or old.broke_import:
                return None
            return {
                position
                for position, seen in enumerate(observations)
                if seen.passed and self._goes_otherwise(seen, old, tree, only)
            }

        def begin(group: Sequence[Place]) -> None:
            if tree := self.tree_without(group):
                self.begin(tree, only)

        def has_time() -> bool:
            return time.monotonic() < deadline

        with contextlib.closing(self):
            return needs.with_needs(
                observations, places, take_back, has_time, begin, is_likely=is_likely
            )

    def _goes_otherwise(
        self, seen: Observation, old: Rerun, tree: Versions, only: Collection[str]
    ) -> bool:
        """Than on today's tree, on a side too."""
        if seen.is_a_test:
            if not old.fails(seen.key) or old.tests[seen.key].error == UNFINISHED:
                return False
            if _kind_of(old.tests[seen.key].error) == "ImportError":
                return False
            if self._run.is_sandboxed:
                return True
            control = self.on({}, only)
            return control is not None and control.passes(seen.key)
        if self._program.tests or old.code is None:
            return False
        control = self.on({})
        if control is None or control.code != 0 or old.code != 0:
            return control is not None and control.code == 0
        if old.output == control.output:
            return False
        # Its output is its answer, if that is the same from one run to the next.
        return self.on({}, anew=True) == control and self.on(tree, anew=True) == old


def _key(tree: Versions, only: Collection[str]) -> Hashable:
    return tree_key(tree), frozenset(only)


def to_fail_again(failed: Collection[str]) -> list[str]:
    """The tests to ask for. A module that did not import need only be imported, and run none."""
    return [f"{key}::" if key.endswith(".py") else key for key in failed]


def as_it_ended(test: Tested, ended: tasks.Ended) -> Tested:
    """The test, with no outcome if the command was stopped during it."""
    is_cut = test.ended >= ended.stopped_at and not test.passed
    return test._replace(passed=None, error=UNFINISHED) if is_cut else test


def _kind_of(error: str) -> str:
    """The exception's class. pytest gives a failed `assert` without it."""
    return "AssertionError" if error.startswith("assert") else error.partition(":")[0]


def observe(
    run: Run,
    program: Program,
    command: Command,
    code: int | None,
    folder: Path,
    *,
    with_server: bool,
) -> None:
    """Give the run the observations of a command that the user wrote, and that has ended.

    It is not run again if `sandbox-allow` could let that reach something real, unasked.
    """
    own = program.observation(command, code)
    flags = ["--sandbox"] * run.is_sandboxed + ["--no-server"] * (not with_server)
    argv = ["sh", "-c", command] if isinstance(command, str) else command
    words = Concealer(run.config).flags({"cmd": argv})["cmd"]
    own = replace(own, again=("exec", *flags, "--", *words))
    found = [*(replace(test, again=own.again) for test in program.tests), own]
    is_harmless = run.is_sandboxed or not run.config.sandbox_allow
    if is_harmless and run.seen.state is State.FRESH and Ground.MOVED not in run.objections:
        reruns = Reruns(run, program, command, folder, with_server=with_server)
        if code:
            found = reruns.with_the_base(found)
        else:
            found = reruns.with_needs(reruns.with_deleted_branches(found))
    failed = [seen for seen in found if seen.is_a_test and not seen.passed]
    if failed and own.result is Result.FAILED and all(seen.breaks_on_base for seen in failed):
        found.pop()  # its exit code is no fault of the change's
    run.observations.extend(found)

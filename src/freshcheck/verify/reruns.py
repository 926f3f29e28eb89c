"""Runs a command again on old trees, each on a side, and adds what that shows to its observations.

It asks whether the base fails the tests that failed, and which open places the passing ones need.
"""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..change.place import Place
from ..change.revert import Versions
from ..client.request import Request
from ..data import escapes
from ..errors import FreshcheckError
from ..evidence.observation import Observation, Result
from ..evidence.verdict import Ground
from ..protocol import Plan, Tested
from ..services import commands, tasks
from ..services.commands import Command
from ..services.state.plans import PostedPlan
from ..sides.side import Side
from ..stamp import State
from . import baseline, exchange, needs
from .concealment import Concealer
from .programs import Program
from .run import Run

# No further place is taken back after this long, and none at all for a command that took longer.
_SECONDS_FOR_NEEDS = 20.0
_DURATION_OR_TIME = re.compile(r"\d+(\.\d+)? ?(m?s|sec\w*)\b|\d\d:\d\d:\d\d\S*|0x[0-9a-f]+")


@dataclass(frozen=True)
class Rerun:
    """How the command ended on one side."""

    code: int | None
    output: str  # its end, without times and the side's own folder and address
    tests: dict[str, Tested]
    broke_import: bool

    def fails(self, test: str) -> bool:
        return test in self.tests and self.tests[test].passed is False

    def passes(self, test: str) -> bool:
        return test in self.tests and self.tests[test].passed is True


class Reruns:
    """`with_server` says that the command is given a server's URL."""

    def __init__(
        self, run: Run, program: Program, command: Command, folder: Path, *, with_server: bool
    ) -> None:
        self._run, self._program, self._command = run, program, command
        self._folder, self._with_server = folder, with_server
        self._done: list[tuple[Versions, tuple[str, ...], Rerun | None]] = []

    def on(self, tree: Versions, only: Collection[str] = (), *, anew: bool = False) -> Rerun | None:
        """None if no sandbox could run it, or if a refusal may have changed its outcome."""
        only = tuple(only)
        for known_tree, known_tests, found in () if anew else self._done:
            if (known_tree, known_tests) == (tree, only):
                return found
        found = None
        with contextlib.suppress(FreshcheckError), self._run.session.side(tree) as side:
            found = self._on_a_side(side, only)
        self._done.append((tree, only, found))
        return found

    def _on_a_side(self, side: Side, only: tuple[str, ...]) -> Rerun | None:
        session, root = self._run.session, self._run.config.root
        escapes.refuse("The command", self._command)
        side.fill()
        if not (side.sandbox.holds_any_program or self._program.tests):
            return None  # the audit hook alone holds nothing but Python
        server = session.serve_beside(side) if self._with_server else None
        if server is None and session.survey and session.survey.ran and not self._program.tests:
            side.survey(side.python(), apply=())
        url, limit = server.url if server else None, max(60, 3 * self._program.seconds)
        with contextlib.closing(PostedPlan(root, Plan(tests=only, is_a_rerun=True))) as posted:
            env = tasks.under_a_plan(commands.environment(side.config), root, posted.token)
            ended = tasks.run(side.config, self._command, env, limit, url=url, folder=self._folder)
            reports = list(posted.parts().values())
        if server:  # Django imports its views only for a request
            timeout = session.options.timeout
            answer = exchange.send(side.config, server, Request("/"), timeout=timeout)
            reports += filter(None, [answer.freshness.report])
        alike = session.sandbox.refusals if session.sandbox else ()
        if ended.code != 0 and not set(alike).issuperset(side.refusals):
            return None
        output = ended.log.replace(str(side.config.tree), "").replace(url or "\0", "")
        return Rerun(
            ended.code,
            _DURATION_OR_TIME.sub("", output),
            {test.id: test for report in reports for test in report.tests},
            any(report.broke_import for report in reports),
        )

    def tree_without(self, places: Sequence[Place]) -> Versions | None:
        """It has today's tests."""
        run = self._run
        try:
            return baseline.tree_without(run.config, run.change, places, keeps_tests=True)
        except baseline.NoBeforeError:
            return None

    def with_the_base(self, observations: Sequence[Observation]) -> list[Observation]:
        """The observations, each failed test knowing whether the base fails it in the same way."""
        run = self._run
        failed = [seen.key for seen in observations if seen.is_a_test and not seen.passed]
        base = None
        with contextlib.suppress(baseline.NoBeforeError):
            if failed and run.change.files:
                base = self.on(baseline.tree_without(run.config, run.change, None), failed)
        found = []
        for seen in observations:
            if base and seen.key in failed and base.fails(seen.key):
                is_alike = _kind_of(base.tests[seen.key].error) == _kind_of(seen.error)
                seen = replace(seen, breaks_on_base=is_alike)
            found.append(seen)
        return found

    def with_needs(self, observations: Sequence[Observation]) -> list[Observation]:
        """Of the tests, only those of changed files are asked, if there are such."""
        places = needs.candidates(self._run.served_target(), observations)
        tests = [seen.key for seen in observations if seen.is_a_test and seen.passed]
        changed = {file.path for file in self._run.change.differences}
        only = [test for test in tests if test.partition("::")[0] in changed] or tests
        share = len(only) / len(tests) if tests else 1
        if self._program.seconds * share > _SECONDS_FOR_NEEDS:
            return list(observations)
        deadline = time.monotonic() + _SECONDS_FOR_NEEDS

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

        return needs.with_needs(
            observations, places, take_back, lambda: time.monotonic() < deadline
        )

    def _goes_otherwise(
        self, seen: Observation, old: Rerun, tree: Versions, only: Sequence[str]
    ) -> bool:
        """Than on today's tree, on a side too."""
        if seen.is_a_test:
            if not old.fails(seen.key) or _kind_of(old.tests[seen.key].error) == "ImportError":
                return False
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
        found = reruns.with_the_base(found) if code else reruns.with_needs(found)
    failed = [seen for seen in found if seen.is_a_test and not seen.passed]
    if failed and own.result is Result.FAILED and all(seen.breaks_on_base for seen in failed):
        found.pop()  # its exit code is no fault of the change's
    run.observations.extend(found)

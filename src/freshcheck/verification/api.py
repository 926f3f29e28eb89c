"""`freshcheck verify` as one function, with an argument for each flag."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import replace

from ..change.place import Place
from ..change.reading import read_change
from ..detection import choice, testing
from ..errors import FreshcheckError, NoSandboxError, StrangerError, UnreachableError, UsageError
from ..evidence.observation import Result
from ..evidence.verdict import Ground, Require, Verdict
from ..explore.api import explore, route_table
from ..explore.orders import Orders
from ..explore.search import Progress
from ..invocation import Invocation, Strings
from ..proof.advice import command_of
from ..proof.api import Proof, read_proof
from ..proof.book import Batch
from ..proof.searches import Searches
from ..services.commands import Command
from ..services.server_options import Restart, ServerOptions
from ..verify import baseline
from ..verify.observing import Sighting
from ..verify.result import result_of_error
from ..verify.route_table import RouteTable
from ..verify.run import STARTED, Run
from ..verify.scenario import Demands
from ..verify.steps.words import WrittenProbe
from . import replays, saved
from .result import Obstacle, TestOutcome, TestRun, VerifyResult
from .testing import Tester


def verify(
    *,
    login: Strings | None = None,
    headers: Strings = (),
    base: str | None = None,
    restart: str = Restart.ALWAYS,
    isolated: bool = False,
    takeover: bool = False,
    keep: bool = False,
    sandbox: bool | None = None,
    empty: bool = False,
    timeout: float = ServerOptions.timeout,
    url: str | None = None,
    command: Strings | None = None,
    root: str | os.PathLike[str] | None = None,
    on_step: Callable[[str], None] = lambda doing: None,
    progress: Progress = lambda reached, places, request: None,
) -> VerifyResult:
    """Run the change's tests, the saved checks and the earlier probes, and then search as `diff`.

    `root` is a folder of the project, by default the current one, and `login` is `--as`: one name
    or several. Every verdict is returned; only bad arguments or settings raise, as
    `freshcheck.errors.UsageError`.
    """
    invocation = Invocation.here(root, url=url, command=command)
    options = ServerOptions.of(restart, isolated, takeover, keep, timeout, sandbox, empty)
    proof = read_proof(invocation.config, base=base)
    location = {"--url": url, "--command": command}
    orders = Orders.of(invocation, options, proof, login, headers, base, location)
    verification = _Verification(orders, proof, on_step, progress)
    result = verification.perform() if proof.places else verification.only_the_changed_tests()
    proof = read_proof(invocation.config, base=base)
    step = _step_for_the_tests(result, orders)
    with Searches.editing(invocation.root) as searches:
        for state in proof.unsettled:
            searches.note_tests(state.place, searches.of(state.place).test_file, step)
    notes = map(orders.redactor().text, dict.fromkeys((*result.notes, *proof.notes)))
    return replace(result, proof=proof, notes=tuple(notes))


def _step_for_the_tests(result: VerifyResult, orders: Orders) -> str:
    """Empty if they have shown all that they can."""
    if obstacle := result.obstacle:
        again = command_of(("verify", *orders.words()))
        return f"If you have not yet: {obstacle.next} Then run `{again}`."
    if result.test_run.was_cut_short:
        again = command_of(("verify", *orders.words(longer=True)))
        return f"The time was up before the tests had run. Run `{again}`."
    return ""


class _Verification:
    """One part that cannot be done leaves the others to be done."""

    def __init__(
        self, orders: Orders, proof: Proof, on_step: Callable[[str], None], progress: Progress
    ) -> None:
        self._orders, self._config = orders, orders.invocation.config
        self._on_step, self._progress = on_step, progress
        self._result = VerifyResult(proof)
        self._no_sandbox: NoSandboxError | None = None  # for the server

    def perform(self) -> VerifyResult:
        orders = self._orders
        with self._noting_obstacles():
            checks = saved.run_saved(orders, self._on_step)
            self._result = replace(self._result, checks=checks)
        table, edit = RouteTable(()), list[Place]()
        with contextlib.ExitStack() as stack:
            run = None
            with self._noting_obstacles():
                run = stack.enter_context(orders.run())
                probes, edit = replays.earlier_probes(run.target), run.target.edit
                table = self._start(run)
                self._judge_the_checks(run)
            self._run_the_tests(table, run)
            if run and run.session.server and not self._no_sandbox:
                with self._noting_obstacles():
                    run.read_the_proof_again()
                    self._play_again(run, probes)
                    self._search(run, table, edit)
        if self._no_sandbox and not self._result.tests:
            raise self._no_sandbox
        return self._result

    def only_the_changed_tests(self) -> VerifyResult:
        """With no place there is no proof to fail, so a failing test is an obstacle."""
        change = read_change(self._config.root, base=self._orders.base, ignore=self._config.ignore)
        if any(file.is_test and not file.removed for file in change.differences):
            self._run_the_tests(RouteTable(()))
        for test in self._result.test_run.having(TestOutcome.FAILED)[:1]:
            step = "Fix that, and run `freshcheck verify` again."
            self._meet(Obstacle("failed", f"{test.id} fails: {test.error}", step))
        return self._result

    def _note(self, *notes: str) -> None:
        self._result = replace(self._result, notes=(*self._result.notes, *notes))

    def _meet(self, obstacle: Obstacle | None) -> None:
        self._result = replace(self._result, obstacle=self._result.obstacle or obstacle)

    @contextlib.contextmanager
    def _noting_obstacles(self) -> Iterator[None]:
        try:
            yield
        except NoSandboxError as error:
            self._no_sandbox = self._orders.explained(error)
            self._note(f"No request was sent. {self._no_sandbox} {self._no_sandbox.next}")
        except (UnreachableError, StrangerError) as error:
            found = result_of_error(error).redacted(self._orders.redactor())
            self._meet(Obstacle(found.verdict.value, found.summary, found.next, found.log))

    def _start(self, run: Run) -> RouteTable:
        """Boot the server, if the project has one."""
        session = run.open()
        try:
            if session.recipe is None and session.running is None and not self._config.url:
                return RouteTable(())
            self._on_step("starting the server")
            baseline.begin(session, run.change)
            run.start()
            table = route_table(run)
            run.look()
        except UnreachableError as error:
            self._record_a_failed_start(run, error)
            raise
        finally:
            session.release_lock()  # a test may run freshcheck itself
        self._record_the_start(run)
        return table

    def _record_the_start(self, run: Run) -> None:
        """It shows that the migrations are applied, and that the app does without what is gone."""
        sighting = Sighting(run.target.scope.change)
        if run.seen.report:
            sighting.add_process(run.seen.report)
        run.observations.append(sighting.observation(STARTED.what, STARTED.key, Result.PASSED))
        self._conclude(run, STARTED.what)
        run.observations.clear()

    def _record_a_failed_start(self, run: Run, error: UnreachableError) -> None:
        """It is a failure of the proof if the base does start."""
        with contextlib.suppress(FreshcheckError):
            with run.session.side(baseline.tree_without(run.config, run.change, None)) as side:
                side.serve()
            why = error.log.strip().rpartition("\n")[2] or str(error)
            failed = Batch((replace(STARTED, result=Result.BROKE, error=why),), passed=False)
            run.target.record([failed.redacted(self._orders.redactor())], "")

    def _conclude(self, run: Run, how: str) -> None:
        redactor = self._orders.redactor()
        result = run.conclude(how, redactor).redacted(redactor)
        run.read_the_proof_again()
        if result.verdict is not Verdict.VERIFIED and result.ground is not Ground.UNKNOWN:
            self._meet(Obstacle(result.verdict.value, result.summary, result.next, result.log))

    def _judge_the_checks(self, run: Run) -> None:
        checks = saved.judged(run, self._result.checks)
        self._result = replace(self._result, checks=checks)

    def _run_the_tests(self, table: RouteTable, served: Run | None = None) -> None:
        command, orders = self._test_command(), self._orders
        if not command:
            return
        if self._result.verdict == Verdict.STALE:
            self._tell_of_the_tests("not run, since they would not count until that is mended")
            return
        if not (orders.may_write or orders.options.accepts_real_data):
            self._tell_of_the_tests(
                "not run, since `sandbox-allow` would let them write to real data; add --sandbox"
            )
            return
        options = ServerOptions(sandbox=True, empty=orders.options.empty, timeout=orders.timeout)
        self._on_step("choosing the tests")
        try:
            with Run(orders.invocation, options, Demands(Require.NONE, base=orders.base)) as run:
                if served:
                    run.session.learn_from(served.session)
                tester = Tester(run, command, table, self._on_step)
                self._result = replace(self._result, test_run=tester.perform())
                self._meet(tester.obstacle)
        except FreshcheckError as error:
            self._tell_of_the_tests(
                orders.redactor().text(f"not run. {error} {error.next}".strip())
            )

    def _tell_of_the_tests(self, remark: str) -> None:
        self._result = replace(self._result, test_run=TestRun(remarks=(remark,)))

    def _test_command(self) -> Command:
        """Empty if there is none."""
        if self._config.test:
            return self._config.test
        try:
            found = testing.command_for(self._config, choice.choose(self._config))
        except UsageError:
            found = ""
        if found:
            self._note(
                f"No `test` is set, so freshcheck chose `{found}`. `freshcheck init` saves it."
            )
        else:
            self._tell_of_the_tests("none found, and no `test` command is set")
        return found

    def _play_again(self, run: Run, probes: list[WrittenProbe]) -> None:
        if not probes:
            return
        try:
            for each in replays.replay(
                run, probes, self._on_step, may_write=self._orders.may_write
            ):
                self._result = replace(self._result, probes=(*self._result.probes, each))
        finally:
            self._conclude(run, "the earlier probes")

    def _search(self, run: Run, table: RouteTable, edit: list[Place]) -> None:
        self._on_step("looking for requests that reach the change")
        found = explore(run, self._orders, table, self._progress, also=edit)
        self._result = replace(self._result, search=found)
        self._note(*found.notes)
        if found.verdict == "stale":
            self._meet(Obstacle(found.verdict, found.summary, found.next))
        elif found.verdict == "unproven" and not (found.requests or found.not_reached):
            self._note(f"{found.summary} {found.next}")

"""The contract check itself: restart, read the descriptions, send the plan, compare, judge."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..checks.declared import Check
from ..client.request import Request
from ..client.response import Response
from ..errors import NoSandboxError, StrangerError, UnreachableError, UsageError
from ..evidence.verdict import Ground, Verdict
from ..stamp import State
from ..system import disk
from ..verify import baseline, hazards
from ..verify.result import result_of_error
from ..verify.route_table import RouteTable
from ..verify.run import Run
from ..verify.scenario import Login, Scenario, Step
from . import advice, conformance, differences, handlers, plan, sources
from .openapi.description import Description, Operation
from .openapi.grammar import SAFE_METHODS
from .plan import Call
from .records import Records
from .result import ContractResult, DescriptionChange, OperationResult, Skip
from .sources import DescriptionFinder
from .stand_in import StandIn

#: Told how many requests are done, how many there are, and which operation is next.
Progress = Callable[[int, int, str], None]


@dataclass(frozen=True)
class ContractOptions:
    """What the user asked for."""

    finder: DescriptionFinder
    shared: Request  # the headers that go with every request
    saved: Sequence[Check]
    methods: frozenset[str]
    exclude: Sequence[str]
    drift: bool
    allow_breaking: bool
    progress: Progress
    login: Login | None = None


def run_contract(options: ContractOptions, run: Run) -> ContractResult:
    try:
        with run:
            return _ContractRun(options, run).perform()
    except (UnreachableError, StrangerError) as error:
        return ContractResult(**vars(result_of_error(error)))


def _digest(options: ContractOptions) -> str:
    return disk.Disk().digest(str(options.finder.file)) if options.finder.file else ""


class _ContractRun:
    def __init__(self, options: ContractOptions, run: Run) -> None:
        self._options, self._run = options, run
        # Taken before the description is read, so that any later edit to it makes the run unproven.
        self._digest = _digest(options)
        self._in_tree = options.finder.in_tree()
        self._published: Description | None = None
        self._held: Description | None = None
        self._checked: list[OperationResult] = []
        self._skipped: list[Skip] = []
        self._records = Records()
        self._root_path = ""
        self._anonymous = options.shared
        self._guesses = False  # whether a request of the plan may hold what nobody wrote
        self._stand_in = StandIn(run, options.login, options.shared)

    def perform(self) -> ContractResult:
        run = self._run
        run.start()
        try:
            if run.seen.state is not State.STALE:
                self._log_in()
                self._read_descriptions()
                with contextlib.closing(self._stand_in):
                    self._send_plan()
        except (UsageError, UnreachableError) as error:
            run.look_for_old_code()
            # An error from a stale server says nothing about the new code: report `stale`.
            if run.seen.state is not State.STALE and not run.seen.crashes:
                if isinstance(error, UsageError):
                    raise
                error.log = error.log or run.server.last_words()
                failure = replace(result_of_error(error), url=run.server.url)
                return self._with_findings(ContractResult(**vars(failure)))
        else:
            run.look()
        return self._judge()

    @cached_property
    def _table(self) -> RouteTable:
        run = self._run
        return RouteTable.of(run.server, run.config.root, run.session.options.timeout)

    def _log_in(self) -> None:
        if self._options.login:
            shared = self._run.log_in(self._options.login).signed(self._anonymous)
            self._options = replace(self._options, shared=shared)

    def _read_descriptions(self) -> None:
        finder = self._options.finder
        if self._options.drift or finder.by_server or not self._in_tree:
            misses: list[str] = []
            self._published = finder.on_server(self._run.server.url, self._fetch, misses)
            if not (self._published or self._in_tree):
                raise finder.not_found(misses)
            if not self._published:
                self._run.seen.note(advice.no_drift(misses))
        self._root_path = finder.root_path(self._published, self._fetch)
        if self._published:
            self._published = self._published.without_root_path(self._root_path)
        if self._in_tree:
            self._in_tree = self._in_tree.without_root_path(self._root_path)
        self._held = self._published if finder.by_server else self._in_tree or self._published

    def _fetch(self, path: str) -> Response:
        return self._run.send(sources.description_request(path, self._options.shared), counts=False)

    def _send_plan(self) -> None:
        options = self._options
        assert self._held
        planned = plan.make_plan(
            self._held,
            options.shared,
            options.saved,
            methods=options.methods,
            exclude=options.exclude,
        )
        self._skipped += planned.skipped
        self._guesses = any(not isinstance(each, Call) or each.guessed for each in planned.steps)
        for done, step in enumerate(planned.steps):
            for call in [step] if isinstance(step, Call) else self._calls_with_ids(step):
                if self._run.seen.state is State.STALE:
                    return
                options.progress(done, len(planned.steps), call.operation.name)
                self._send(call)

    def _calls_with_ids(self, operation: Operation) -> list[Call]:
        found = plan.calls_for(operation, self._options.shared, self._records)
        if not isinstance(found, Skip):
            return found
        if all(each.operation != operation.name for each in self._checked):
            self._skip(found)
        return []

    def _skip(self, skip: Skip) -> None:
        if skip not in self._skipped:
            self._skipped.append(skip)

    def _hazard(self, request: Request) -> str:
        """The reason not to send it. Without credentials, there is nobody to log out."""
        if hazards.is_avoided(request.path, self._run.config.avoid):
            return hazards.AVOIDED
        if not self._options.shared.headers:
            return ""
        route = self._table.route_of(request.method, request.path)
        return hazards.LOGS_OUT if hazards.logs_out(request.path, route) else ""

    def _answer(self, call: Call) -> Response:
        """What freshcheck found or made goes to a sandbox, with the writes whose ids it uses."""
        run = self._run
        is_chosen = call.guessed or (self._guesses and call.request.method not in SAFE_METHODS)
        is_for_real = call.saved or not is_chosen or run.session.options.accepts_real_data
        if run.is_sandboxed or is_for_real:
            return run.send(call.request)
        try:
            return self._stand_in.send(call.request, self._options.shared)
        except NoSandboxError:
            if call.guessed or self._stand_in.has_booted:
                raise
            return run.send(call.request)

    def _send(self, call: Call) -> None:
        operation, request = call.operation, f"{call.request.method} {call.request.path}"
        if reason := self._hazard(call.request):
            self._skip(Skip(operation.name, reason))
            return
        began = time.monotonic()
        try:
            response = self._answer(call)
        except NoSandboxError as error:
            self._skip(Skip(operation.name, str(error)))
            return
        except UnreachableError as error:
            raise UnreachableError(
                f"{request}: {error}",
                next=f"Fix it, allow more time with --timeout, or --exclude '{operation.name}'.",
            ) from None
        seconds, status = time.monotonic() - began, response.status
        meant = call.saved is not None and call.saved.means(response)
        name = call.saved.name if call.saved else ""
        anonymous = not (call.saved or self._options.shared.headers)
        if status in (401, 403) and operation.secured and anonymous:
            self._skip(
                Skip(operation.name, f"it answers {status}: pass credentials with -H or --as")
            )
            return
        if call.guessed and 400 <= status < 500 and operation.response_for(status) is None:
            # The app may rightly reject a value that nobody vouched for.
            self._skip(
                Skip(operation.name, f"it answers {status} to guessed values: add an example")
            )
            return
        self._records.learn(call.request, response)
        found = conformance.check_response(operation, response)
        # A redirect that only `default` covers is most likely to a login page.
        diverted = status >= 300 and not {str(status), "3XX"} & operation.responses.keys()
        refused = (status >= 400 or diverted) and not meant and not found.violations
        note = ""
        if refused:
            note = f"it answers {status} as described, so its success was not checked"
        elif found.unchecked:
            note = f"its body was not checked: {found.unchecked}"
        self._checked.append(
            OperationResult(
                operation.name, request, status, found.violations, refused, note, name, seconds
            )
        )

    def _judge(self) -> ContractResult:
        options, run = self._options, self._run
        fresh = run.seen.state is State.FRESH
        published, drift = None, []
        if fresh and options.drift and self._published and self._in_tree:
            published = self._published.name
            drift = differences.compare(self._published, self._in_tree)
        breaking = self._breaking() if fresh and run.demands.base else []
        violated = any(each.violations for each in self._checked)
        if violated or drift or (breaking and not options.allow_breaking):
            run.object(Ground.EXPECTATION)
        missed = self._edited_but_unchecked() if fresh else []
        if breaking is None or all(each.refused for each in self._checked):
            run.object(Ground.INCONCLUSIVE)
        if _digest(options) != self._digest:
            run.object(Ground.MOVED)
        result = ContractResult(
            **vars(run.conclude("contract", run.invocation.redactor())),
            published=published,
            base=run.demands.base if fresh and breaking is not None else None,
            drift=tuple(drift),
            breaking=tuple(breaking or ()),
            breaking_allowed=options.allow_breaking,
        )
        if result.verdict is Verdict.FAILED and any(c.status >= 500 for c in self._checked):
            result = replace(result, log=run.server.last_words())
        names = [operation.name for operation in missed]
        return advice.explained(self._with_findings(result), names)

    def _edited_but_unchecked(self) -> list[Operation]:
        if not (self._held and self._run.target.edit):
            return []
        checked = {each.operation for each in self._checked if not each.refused}
        return handlers.edited_but_unchecked(self._run, self._table, self._held.operations, checked)

    def _with_findings(self, result: ContractResult) -> ContractResult:
        return replace(
            result,
            description=self._held.name if self._held else None,
            described=len(self._held.operations) if self._held else 0,
            operations=tuple(self._checked),
            skipped=tuple(self._skipped),
        )

    def _breaking(self) -> list[DescriptionChange] | None:
        """The changes since the base that break clients, or None if it has no description."""
        finder, revision = self._options.finder, self._run.change.revision
        assert revision and self._held
        by_file = self._held is self._in_tree
        old = finder.in_revision(revision) if by_file else None
        if old is None and self._published:
            old = self._published_by_base(self._published.name)
        elif old is None:
            self._run.seen.note(f"The base has no {self._held.name}.")
        if old is None:
            return None
        old = old.without_root_path(self._root_path)
        return [each for each in differences.compare(old, self._held) if each.breaks]

    def _published_by_base(self, path: str) -> Description | None:
        def fetch(target: str) -> Response:
            scenario = Scenario(
                (Step(sources.description_request(target, self._anonymous)),),
                login=self._options.login,
            )
            old = baseline.from_base(self._run.session, scenario, self._run.change)
            return old.playbacks[0][0].response

        try:
            return self._options.finder.at_path(self._run.server.url, path, fetch)
        except (baseline.NoBeforeError, UsageError) as error:
            self._run.seen.note(f"The base gave no description. {error}")
            return None

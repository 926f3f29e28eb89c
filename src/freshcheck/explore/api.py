"""The search as one function, with an argument for each flag of `freshcheck diff`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace

from ..change.place import Place, PlaceKind
from ..change.reading import has_moved
from ..errors import NoSandboxError, StrangerError, UnreachableError
from ..evidence.verdict import Ground
from ..invocation import Invocation, Strings
from ..proof.api import read_proof
from ..services.server_options import Restart, ServerOptions
from ..stamp import State
from ..verify import advice, baseline
from ..verify.result import result_of_error
from ..verify.route_table import RouteTable
from ..verify.run import Run
from ..verify.time_limit import TimeLimit
from . import comparing, history
from .candidate import Candidate, Source
from .conclusion import Conclusion
from .orders import Orders
from .result import REACHED, DiffResult
from .search import Progress, Search
from .sender import Sender
from .wanted import Wanted


def diff(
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
    progress: Progress = lambda reached, places, request: None,
) -> DiffResult:
    """Find requests that reach the open places, and compare their answers and their effects.

    `root` is a folder of the project, by default the current one, and `login` is `--as`: one name
    or several. Every outcome is returned; only bad arguments or settings raise, as
    `freshcheck.errors.UsageError`.
    """
    invocation = Invocation.here(root, url=url, command=command)
    options = ServerOptions.of(restart, isolated, takeover, keep, timeout, sandbox, empty)
    proof = read_proof(invocation.config, base=base)
    given = {"--url": url, "--command": command}
    orders = Orders.of(invocation, options, proof, login, headers, base, given)
    if not proof.in_git:
        return DiffResult("unproven", "Outside git there is no change to look for.", proof.next)
    try:
        with orders.run() as run:
            if not run.target.edit:
                return _NO_CHANGE
            baseline.begin(run.open(), run.change)
            run.start()
            return explore(run, orders, route_table(run), progress)
    except NoSandboxError as error:
        raise orders.explained(error) from None
    except (UnreachableError, StrangerError) as error:
        failure = result_of_error(error).redacted(orders.redactor())
        return DiffResult(
            failure.verdict.value,
            failure.summary,
            failure.next,
            stale=failure.stale,
            log=failure.log,
        )


_NO_CHANGE = DiffResult(
    REACHED, "There is no change to look for.", "If the edit is committed, add --base HEAD~1."
)


def route_table(run: Run) -> RouteTable:
    """Asking may make the app import its views, so ask before anything is timed."""
    return RouteTable.of(run.server, run.config.root, run.session.options.timeout)


def explore(
    run: Run, orders: Orders, table: RouteTable, progress: Progress, also: Sequence[Place] = ()
) -> DiffResult:
    """Search and compare in a run that has started.

    It looks for the open places, or else for the edit. With `also`, it looks for no place that is
    proven, but still compares the routes that lead to those.
    """
    limit = TimeLimit(orders.timeout)
    sender = Sender(run, orders.logins, orders.shared, limit, may_write=orders.may_write)
    with contextlib.closing(sender):
        return _explore(run, sender, orders, table, progress, also)


def _explore(
    run: Run,
    sender: Sender,
    orders: Orders,
    table: RouteTable,
    progress: Progress,
    also: Sequence[Place],
) -> DiffResult:
    config = run.config
    run.look()
    if stale := _stale(run):
        return stale
    if run.seen.report is None:
        return DiffResult(
            "unproven",
            "The server is not attached, so no canary can say which request reaches the edit.",
            "Let freshcheck start it, or add the middleware. `freshcheck doctor` says how.",
        )
    places, wanted = _places(run, also)
    if not places:
        return replace(_NO_CHANGE, notes=tuple(run.seen.notes))
    for name in sender.logins:
        sender.visitor(name)
    with sender.limit.paused():
        search = Search(run, sender, places, wanted, table)
    home = Candidate("GET", "/", source=Source.SERVED)
    for candidate in (*history.candidates(config), *search.assets.guesses(), home):
        search.frontier.add(candidate)
    search.perform(progress)
    run.session.require_copies()
    if stale := _stale(run):
        return stale
    progress(search.reached, len(places), "asking the old code")
    compared = comparing.compare(run, sender, search.findings)
    if has_moved(run.change, run.seen.report.written):
        step = "Run it again once the files are at rest."
        return DiffResult("unproven", "The tree changed during the search.", step)
    redactor = run.invocation.redactor()
    redactor.suspect(*run.seen.secrets)
    conclusion = Conclusion(run, sender, search, table, redactor, orders.given_logins, orders.flags)
    result = conclusion.result(places, compared)
    conclusion.record_failures(compared)
    conclusion.remember(result)
    return result


def _places(run: Run, also: Sequence[Place]) -> tuple[list[Place], Wanted]:
    """Migrations and unread files are left out."""
    target = run.target.served(run.seen, None)
    sought = target.left_open() or ([] if also else target.edit)
    if paths := [place.path for place in sought if place.kind is PlaceKind.MIGRATION]:
        more = f", nor {len(paths) - 1} more" if len(paths) > 1 else ""
        run.seen.note(
            f"No request runs the migration {paths[0]}{more}. Run any probe with --sandbox."
        )
    sought = [place for place in sought if place.kind is not PlaceKind.MIGRATION]
    wanted = Wanted(sought, target.unsettled)
    leading = (place for place in also if not place.is_used_by_loading)
    others = {place.id for place in leading if place.kind is not PlaceKind.MIGRATION}
    return [*sought, *(p for p in target.places if p.id in others and p not in wanted)], wanted


def _stale(run: Run) -> DiffResult | None:
    if run.seen.state is not State.STALE:
        return None
    faults = tuple(run.seen.faults.values())
    step = advice.for_session(run.session, faults)
    return DiffResult("stale", advice.SUMMARIES[Ground.OLD_CODE], step, stale=faults)

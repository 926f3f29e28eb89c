"""The search as one function, with an argument for each flag of `freshcheck diff`."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace

from ..change.place import Place, PlaceKind
from ..change.reading import has_moved
from ..client.flags import build_request
from ..config import Config
from ..data.permissions import Allowed
from ..errors import NoSandboxError, StrangerError, UnreachableError, UsageError
from ..evidence.verdict import Ground, Require
from ..invocation import Invocation, Strings, many
from ..proof import known_requests
from ..proof.api import read_proof
from ..services.server_options import Restart, ServerOptions
from ..stamp import State
from ..verify import advice, baseline, hazards
from ..verify.result import result_of_error
from ..verify.route_table import RouteTable
from ..verify.run import Run
from ..verify.scenario import Demands, Login
from ..verify.steps.logins import read_login
from ..verify.time_limit import TimeLimit
from . import comparing, history
from .candidate import Candidate, Source
from .conclusion import Conclusion
from .result import REACHED, DiffResult
from .search import Progress, Search
from .sender import Sender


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
    config = invocation.config
    options = ServerOptions.of(restart, isolated, takeover, keep, timeout, sandbox, empty)
    given_logins = [] if login is None else list(many(login))
    logins = read_logins(config, given_logins)
    given = build_request(invocation, "/", headers=many(headers))
    # What `sandbox-allow` opens on this machine is real, so a write to it has to be asked for.
    may_write = options.is_sandboxed(config) or not (
        options.accepts_real_data or Allowed(config).has_local_data
    )
    if not options.accepts_real_data:
        options = replace(options, sandbox=True)
    if not may_write and any(hazards.overrides_method(*header) for header in given.headers):
        raise UsageError("That header would make a write of every GET.", next="Add --sandbox.")
    proof = read_proof(config, base=base)
    if not proof.in_git:
        return DiffResult("unproven", "Outside git there is no change to look for.", proof.next)
    # Work that was committed since `hook start` is still open.
    base = base or next((each.base[:12] for each in proof.unsettled if each.base), None)
    values = {"--base": base, "--url": url, "--command": _as_text(command)}
    switches = {"--isolated": isolated, "--empty": empty, "--sandbox": sandbox and not empty}
    flags = [word for flag, value in values.items() if value is not None for word in (flag, value)]
    flags += [
        flag for flag, is_on in (switches | {"--no-sandbox": sandbox is False}).items() if is_on
    ]
    flags += ["--timeout", f"{timeout:g}"] if timeout > ServerOptions.timeout else []
    try:
        with Run(invocation, options, Demands(Require.NONE, base=base)) as run:
            if not run.target.edit:
                return _NO_CHANGE
            run.seen.secrets.update(given.secrets)
            shared = tuple(("headers", header) for header in many(headers))
            baseline.begin(run.open(), run.change)
            run.start()
            sender = Sender(run, logins, shared, TimeLimit(timeout), may_write=may_write)
            with contextlib.closing(sender):
                return explore(run, sender, given_logins, flags, progress)
    except NoSandboxError as error:
        redactor = invocation.redactor(given.secrets)
        step = f"{error.next.replace(', or use --no-sandbox', '')} {_WITHOUT_A_SANDBOX}".strip()
        raise NoSandboxError(redactor.text(str(error)), next=redactor.text(step)) from None
    except (UnreachableError, StrangerError) as error:
        failure = result_of_error(error).redacted(invocation.redactor(given.secrets))
        return DiffResult(
            failure.verdict.value,
            failure.summary,
            failure.next,
            stale=failure.stale,
            log=failure.log,
        )


_WITHOUT_A_SANDBOX = (
    "Or, with --no-sandbox, `diff` sends GETs to your real data, for routes that lead to the edit."
)
_NO_CHANGE = DiffResult(
    REACHED, "There is no change to look for.", "If the edit is committed, add --base HEAD~1."
)


def _as_text(command: Strings | None) -> str | None:
    return command if command is None or isinstance(command, str) else shlex.join(command)


def read_logins(config: Config, names: Sequence[str]) -> dict[str, Login | None]:
    """By their names: those given, or else the `login` setting's, and then no login at all."""
    return {name: read_login(config, name) for name in (*(names or [config.login or ""]), "")}


def explore(
    run: Run, sender: Sender, given_logins: Sequence[str], flags: Sequence[str], progress: Progress
) -> DiffResult:
    """Search and compare in a run that has started. `flags` go into each printed probe."""
    config = run.config
    # Its first request may be the one that makes the app import its views, which is part of a boot.
    with sender.limit.paused():
        table = RouteTable.of(run.server, config.root, run.session.options.timeout)
    run.look()
    if stale := _stale(run):
        return stale
    if run.seen.report is None:
        return DiffResult(
            "unproven",
            "The server is not attached, so no canary can say which request reaches the edit.",
            "Let freshcheck start it, or add the middleware. `freshcheck doctor` says how.",
        )
    places = _places(run)
    if not places:
        return replace(_NO_CHANGE, notes=tuple(run.seen.notes))
    for name in sender.logins:
        sender.visitor(name)
    search = Search(run, sender, places, table)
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
    conclusion = Conclusion(run, sender, search, table, redactor, given_logins, flags)
    result = conclusion.result(places, compared)
    conclusion.record_failures(compared)
    for request in reversed(result.requests):
        path = request.path if request.method == "GET" else ""
        if request.probe:
            known_requests.remember(config.root, request.places, path, request.probe)
    return result


def _places(run: Run) -> list[Place]:
    """Those that are open, or else the edit. Migrations and unread files are left out."""
    target = run.target.served(run.seen, None)
    places = target.left_open() or target.edit
    if paths := [place.path for place in places if place.kind is PlaceKind.MIGRATION]:
        more = f", nor {len(paths) - 1} more" if len(paths) > 1 else ""
        run.seen.note(
            f"No request runs the migration {paths[0]}{more}. Migrate, and run any probe."
        )
    return [place for place in places if place.kind is not PlaceKind.MIGRATION]


def _stale(run: Run) -> DiffResult | None:
    if run.seen.state is not State.STALE:
        return None
    faults = tuple(run.seen.faults.values())
    step = advice.for_session(run.session, faults)
    return DiffResult("stale", advice.SUMMARIES[Ground.OLD_CODE], step, stale=faults)

"""One unit of work that the command asked to follow: its plan, its canaries and its report."""

from __future__ import annotations

import _thread
import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..protocol import (
    AFTERMATH,
    ENV_LAUNCH,
    ENV_SANDBOX,
    Fault,
    Mark,
    Plan,
    Raised,
    Recorded,
    Report,
    Route,
    Tested,
)
from ..stamp import Stamp
from ..system import mailbox
from . import guard
from .canary import tracing
from .hosts import needed_host
from .process import Process
from .zones import Zone

if TYPE_CHECKING:
    from .canary.arming import Canaries
    from .crashes.log import CrashLog

# The last report has to be written before the command stops waiting for it.
_LONGEST_WAIT = AFTERMATH - 0.25
_POLL = 0.01

_kept_armed = contextlib.ExitStack()


class Work:
    """A request, a job or a command, with its token. With no plan under that, it is only echoed."""

    def __init__(self, process: Process, token: str, *, whole_process: bool = False) -> None:
        self.token, self._is_whole_process = token, whole_process
        self.trace: tracing.Trace | None = None
        self.plan, self.has_plan = Plan(), False
        self.tests: list[Tested] = []
        self.is_a_test_run = False
        self._process = process
        self._report: str | None = None
        self._judged: tuple[Stamp, tuple[Fault, ...]] | None = None
        self._canaries: Canaries | None = None
        self._crashes: CrashLog | None = None
        self._recorded: Callable[[], Recorded] | None = None
        self._answered_at: float | None = None
        self._is_closed = False
        self._writing = _thread.RLock()
        self._session: tuple[str, ...] = ()
        self._login_error = ""
        self._routes: tuple[Route, ...] = ()
        self._reported = -1  # how many canaries had fired at the last report
        self._undo = contextlib.ExitStack()
        self._quietly(self._open)

    def _quietly(self, function: Callable[..., None], *args: object) -> None:
        guard.quietly(self._process.ledger, function, *args)

    def _open(self) -> None:
        process = self._process
        claimed = mailbox.claim(process.ledger.zones.root, self.token)
        if claimed is None:
            return
        self.plan, self._report = Plan.loads(claimed[0]), claimed[1]
        self.has_plan = True
        if self.plan.hello:
            time.sleep(self.plan.linger)
            if self.plan.templates:
                from .observe import template_caches

                template_caches.clear(process.ledger, self.plan.templates)
            if self.plan.log_in or self.plan.log_out:
                from .django_login import carry_out

                self._session, self._login_error = carry_out(self.plan)
            if self.plan.routes:
                from .routes import route_table

                self._routes = route_table(process.ledger.zones)
            return
        # Not at the top: a server that is never probed does without them.
        from .crashes.log import CrashLog
        from .effects import recording
        from .following import following

        self._crashes = CrashLog(process.ledger, self._report_crash)
        self.trace = tracing.Trace(self._crashes, self.token)
        self._recorded = self._undo.enter_context(recording(process, self.trace))
        if not self._is_whole_process:
            self._undo.enter_context(following())
        if self.plan.marks:
            from .canary.arming import armed

            canaries = armed(self.plan, process.ledger, process.imports)
            self._canaries = self._undo.enter_context(canaries)
            if ENV_SANDBOX in os.environ:
                _keep_armed(armed(self.plan, process.ledger, process.imports))

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a part of the app for this request. What it raises is a crash."""
        try:
            return tracing.run_in(self.trace, function, *args)
        except Exception as error:
            self.crashed(error)
            raise

    def next_chunk(self, chunks: Iterator[bytes]) -> bytes | None:
        """None at the body's end. A WSGI server sends the status with the first bytes."""
        chunk: bytes | None = self.run(next, chunks, None)
        if chunk is None or chunk:
            self.status_sent()
        return chunk

    def status_sent(self) -> None:
        if self.trace:
            self.trace.has_status = True

    def crashed(self, error: BaseException, *, caused_status: bool = False) -> None:
        if self.trace and self._crashes:
            self._crashes.record(error, caused_status=caused_status or not self.trace.has_status)

    def _report_crash(self) -> None:
        """At once, since other work may outlast the command's wait."""
        if self._answered_at is not None:
            self._quietly(self._write, False)

    def stamp(self) -> Stamp:
        stamp = self._process.stamp(full=self._report is not None)
        self._judged = stamp, self._process.faults
        return stamp

    def answered(self) -> None:
        """The response is out, though the app may work on, as with a background task."""
        self._answered_at = self._answered_at or time.monotonic()
        self._quietly(self._write, False)

    def streaming(self) -> None:
        """Call before a part of a stream goes out. The command may stop reading at any part."""
        trace = self.trace
        count = len(trace.fired) + len(trace.named) + len(trace.jobs) if trace else 0
        if self._judged and count != self._reported:
            self._reported = count
            self._quietly(self._write, False)

    def close(self) -> None:
        """The app has returned. If it left work running, a thread waits for that, to a limit."""
        if not self._is_closed:
            self._is_closed = True
            self._quietly(self._close)

    def finish(self) -> None:
        """Write the last report now, for a process that may exit as soon as this returns."""
        if self._report is not None:
            self.stamp()
            self._finish()

    def forked(self) -> None:
        """In the child, which goes on with a report of its own."""
        self._writing = _thread.RLock()
        if self._report and self.trace:
            self.trace.jobs = []
            self.trace.effects = self.trace.effects and type(self.trace.effects)()
            name = mailbox.new_ticket(self.token) + mailbox.REPORT
            self._report = os.path.join(os.path.dirname(self._report), name)

    def _close(self) -> None:
        log = self._crashes
        if log and (log.is_busy() or log.untaken()):
            self.answered()
            with contextlib.suppress(RuntimeError):  # no thread is left
                _thread.start_new_thread(self._quietly, (self._wait_and_finish, log))
                return
        self._finish()

    def _wait_and_finish(self, log: CrashLog) -> None:
        deadline = (self._answered_at or 0) + _LONGEST_WAIT
        # Twice in a row, since a callback may be about to take a result or to start more work.
        idle = 0
        while idle < 2 and time.monotonic() < deadline:
            time.sleep(_POLL)
            idle = 0 if log.is_busy() else idle + 1
        self._finish()

    def _finish(self) -> None:
        """Take the canaries out before the last report, so that the probe leaves none behind."""
        if self._crashes:
            self._quietly(self._crashes.close)
        self._quietly(self._undo.close)
        with self._writing:
            self._quietly(self._write, True)
            self._report = self._canaries = None
        if self.trace:
            self.trace.raises.clear()

    def _unwatched(self) -> tuple[Mark, ...]:
        if self._canaries is None or (self.trace and self.trace.left_the_process):
            return self.plan.marks
        return tuple(self._canaries.unwatched())

    def canaries_in(
        self, trace: tracing.Trace | None
    ) -> tuple[tuple[int, ...], tuple[Raised, ...]]:
        """Those that fired, by their positions in the plan, and those that only raised."""
        if trace is None or self._canaries is None:
            return (), ()
        from .canary.raises import is_an_answer

        fired, positions, raised = trace.fired, self._canaries.positions, []
        for number, each in list(trace.raises.items()):
            if number in positions and number not in fired:
                is_answer = is_an_answer(each, self._process.ledger.zones)
                raised.append(Raised(self.plan.marks[positions[number]], each.text, is_answer))
        return tuple(sorted(positions[n] for n in fired if n in positions)), tuple(raised)

    def _write(self, done: bool) -> None:
        with self._writing:
            self._post_report(done)

    def _post_report(self, done: bool) -> None:
        if self._report is None:
            return
        if self._judged is None:  # the app raised, and its server will answer for it
            self.stamp()
        assert self._judged is not None
        ledger = self._process.ledger
        fired, raised = self.canaries_in(self.trace)
        written = {path: ledger.zones.zone(path) for path in list(ledger.writes.paths)}
        report = Report(
            stamp=self._judged[0],
            pid=os.getpid(),
            root=ledger.zones.root,
            launch=os.environ.get(ENV_LAUNCH, ""),
            attached=self._process.attached,
            python=_interpreter(),
            python_version=sys.version.split()[0],
            prefix=sys.prefix,
            faults=self._judged[1],
            inputs=tuple(ledger.inputs()),
            written=tuple(ledger.zones.relative(p) for p in written if written[p] is Zone.PROJECT),
            fired=fired,
            named=tuple(sorted(self.trace.named.copy())) if self.trace else (),
            done=done,
            unwatched=self._unwatched(),
            import_path=tuple(os.path.abspath(p) for p in sys.path if isinstance(p, str)),
            modules=tuple(name for name in sys.modules.copy() if "." not in name),
            shadowed=self._process.shadowed,
            host=needed_host() if self.plan.hello else "",
            crashes=tuple(dict.fromkeys(self._crashes.crashes)) if self._crashes else (),
            opened=tuple(self.trace.opened) if self.trace else (),
            session=self._session,
            login_error=self._login_error,
            routes=self._routes,
            effects=self._recorded() if self._recorded else None,
            service=self._process.service,
            jobs=tuple(self.trace.jobs) if self.trace else (),
            raised=raised,
            tests=tuple(self.tests),
            is_a_test_run=self.is_a_test_run,
            broke_import=bool(self._crashes and self._crashes.broke_import),
            unserved=self.plan.hello and self._process.is_unserved(),
        )
        if self.plan.reloader:
            from .watch_set import with_watch_set

            report = with_watch_set(report)
        # A command that has stopped waiting has taken its plan away.
        with contextlib.suppress(OSError):
            if os.path.exists(mailbox.plan_for(self._report)):
                mailbox.post(self._report, report.dumps())


def _keep_armed(canaries: contextlib.AbstractContextManager[Canaries]) -> None:
    """A sandbox's server has no other client, so the next request can use the same canaries."""
    with _kept_armed.pop_all():
        _kept_armed.enter_context(canaries)


def _interpreter() -> str:
    if hasattr(sys.modules.get("uwsgi"), "opt"):  # uWSGI puts its own binary in `sys.executable`
        return os.path.join(sys.prefix, "bin", "python{}.{}".format(*sys.version_info))
    return sys.executable

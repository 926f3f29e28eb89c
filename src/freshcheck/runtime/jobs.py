"""What the adapters of the job queues share: tickets, and the work that a ticket stands for.

A job that traced work enqueues gets a *ticket*, which leads to the same plan and to a report of its
own. The ticket travels in the message, where a worker with no freshcheck ignores it. If the message
has no room, it is left in the mailbox under the job's id.

A job is all that its queue does for it: the function, its callbacks, and storing its result. It
has crashed if any of that raises, or if the queue logs an exception meanwhile.
"""

from __future__ import annotations

import functools
from contextvars import ContextVar, Token
from typing import Any

from ..protocol import Job
from ..system import mailbox
from . import process, roll_call
from .canary import tracing
from .work import Work

#: The name of the header, option or field that holds the ticket.
KEY = "freshcheck"
_ERROR = 40  # as in `logging`, which a server that is never probed may do without

_running: ContextVar[RunningJob | None] = ContextVar("freshcheck.job", default=None)


def enqueued(name: object, queue: object, *, for_later: bool = False, key: object = None) -> str:
    """Note a job, and return its ticket. A retry, a scheduled job and an untraced one get none.

    `key` is the job's id, for a queue whose message cannot carry the ticket.
    """
    trace = tracing.active()
    if trace is None:
        return ""
    ticket = ""
    if not for_later:
        ticket = mailbox.new_ticket(trace.token) if key is None else leave_ticket(key)
    if ticket == trace.token:  # the running job itself, as a retry
        ticket = ""
    trace.jobs.append(Job(ticket, str(name), str(queue)))
    trace.on_news()
    return ticket


def leave_ticket(key: object) -> str:
    trace = tracing.active()
    return mailbox.leave_ticket(_root(), trace.token, str(key)) if trace else ""


def ticket_left_for(key: object) -> str:
    return mailbox.ticket_left_for(_root(), str(key))


def _root() -> str:
    return process.begin().ledger.zones.root


def is_noted(ticket: str | None) -> bool:
    """Whether a job with this ticket is to be left as it is, when it is enqueued once more."""
    trace = tracing.active()
    return trace is None or mailbox.token_of(ticket or "") == mailbox.token_of(trace.token)


def crashed(error: BaseException) -> None:
    """The job in hand raised, in a worker or in the request, and its queue will swallow that."""
    if job := _running.get():
        job.crashed(error)
    elif log := tracing.crash_log():
        log.record(error)


def worker_ready(library: str) -> None:
    """Call when a worker is about to take its first job."""
    if roll_call.join(library, ready=True):
        process.begin().app_loaded()
        process.begin().end_boot(is_idle=True)


class RunningJob:
    """One job in a worker. Without a ticket that is still good, its methods do nothing.

    `logger` is the queue's own, if an exception that it logs at `level` is the job's.
    """

    def __init__(self, ticket: object, *, logger: str = "", level: int = _ERROR) -> None:
        self.logger, self.level, self.has_crashed = logger, level, False
        self._work: Work | None = None
        self._outer: tuple[Token[tracing.Trace | None], Token[RunningJob | None]] | None = None
        if roll_call.has_joined():  # a pool's processes are started before their parent is ready
            process.begin().app_loaded()
            process.begin().end_boot()
        if isinstance(ticket, str) and mailbox.is_ticket(ticket):
            self._work = Work(process.begin(), ticket)
            self._work.answered()  # tells the command that the job was taken
            if logger:
                _hear_logged_exceptions()

    def __enter__(self) -> None:
        self.enter()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.crashed(error)
        self.finish()

    def enter(self) -> None:
        """Trace what this thread runs, until `finish`."""
        if self._work and self._work.trace:
            self._outer = tracing.current.set(self._work.trace), _running.set(self)

    def crashed(self, error: BaseException) -> None:
        if self._work is None:
            return
        self.has_crashed = True
        self._work.status_sent()  # no response's status can excuse it
        if not isinstance(error, Exception):  # a time limit, or `sys.exit`
            error = RuntimeError(f"ended by {error!r}").with_traceback(error.__traceback__)
        self._work.crashed(error)

    def finish(self) -> None:
        if self._outer:
            tracing.current.reset(self._outer[0])
            _running.reset(self._outer[1])
            self._outer = None
        if self._work:
            self._work.finish()


@functools.cache
def _hear_logged_exceptions() -> None:
    """Through the factory of records, which leaves the app's handlers and its log as they are."""
    import logging

    make_record = logging.getLogRecordFactory()

    def hearing(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record, job = make_record(*args, **kwargs), _running.get()
        error = record.exc_info[1] if record.exc_info else None
        is_the_queues = job and f"{record.name}.".startswith(f"{job.logger}.")
        if job and error and is_the_queues and record.levelno >= job.level and not job.has_crashed:
            job.crashed(error)
        return record

    logging.setLogRecordFactory(hearing)

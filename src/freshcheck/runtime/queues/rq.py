"""Follows a job through RQ. The ticket is a field of the job's hash: `meta` is the app's own."""

from __future__ import annotations

import functools
from typing import Any

from .. import jobs
from ..import_hooks import Patches

_TICKET = "_freshcheck_ticket"


def _job(module: Any) -> None:
    to_dict, restore, perform = module.Job.to_dict, module.Job.restore, module.Job.perform

    @functools.wraps(to_dict)
    def with_ticket(job: Any, *args: Any, **kwargs: Any) -> Any:
        fields = to_dict(job, *args, **kwargs)
        if ticket := vars(job).get(_TICKET):
            fields[jobs.KEY] = ticket
        return fields

    @functools.wraps(restore)
    def reading_ticket(job: Any, raw_data: Any) -> Any:
        if ticket := raw_data.get(jobs.KEY.encode()):
            setattr(job, _TICKET, ticket.decode())
        return restore(job, raw_data)

    @functools.wraps(perform)
    def traced(job: Any) -> Any:
        try:
            result = perform(job)
        except BaseException as error:
            jobs.crashed(error)  # also inside the request, for a queue with `is_async=False`
            if job.retries_left:
                jobs.enqueued(job.func_name, job.origin, for_later=True)
            raise
        if type(result).__name__ == "Retry":
            jobs.enqueued(job.func_name, job.origin, for_later=True)
        return result

    module.Job.to_dict, module.Job.restore, module.Job.perform = with_ticket, reading_ticket, traced


def _queue(module: Any) -> None:
    _noting(module.Queue, "schedule_job", for_later=True)
    _noting(module.Queue, "enqueue_job", for_later=False)
    _noting(module.Queue, "_enqueue_job", for_later=False)  # `enqueue_many` goes straight here


def _noting(owner: type, method: str, *, for_later: bool) -> None:
    original = getattr(owner, method)

    @functools.wraps(original)
    def enqueue(queue: Any, job: Any, *args: Any, **kwargs: Any) -> Any:
        if queue.is_async and not jobs.is_noted(vars(job).get(_TICKET)):
            setattr(job, _TICKET, jobs.enqueued(job.func_name, queue.name, for_later=for_later))
        return original(queue, job, *args, **kwargs)

    setattr(owner, method, enqueue)


def _worker(module: Any) -> None:
    for kind in module.Worker.__mro__:
        if "perform_job" in vars(kind):
            _performing(kind)
        if "handle_exception" in vars(kind):
            _failing(kind)
        if "register_birth" in vars(kind):
            _announcing(kind)


def _performing(kind: Any) -> None:
    original = kind.perform_job

    @functools.wraps(original)
    def perform_job(worker: Any, job: Any, *args: Any, **kwargs: Any) -> Any:
        with jobs.RunningJob(vars(job).get(_TICKET), logger="rq"):
            return original(worker, job, *args, **kwargs)

    kind.perform_job = perform_job


def _failing(kind: Any) -> None:
    """RQ comes here for whatever fails a job: its function, a callback, or storing its result."""
    original = kind.handle_exception

    @functools.wraps(original)
    def handle_exception(worker: Any, job: Any, *exc_info: Any) -> Any:
        jobs.crashed(exc_info[1])
        return original(worker, job, *exc_info)

    kind.handle_exception = handle_exception


def _announcing(kind: Any) -> None:
    original = kind.register_birth

    @functools.wraps(original)
    def register_birth(worker: Any) -> None:
        original(worker)
        jobs.worker_ready("rq")

    kind.register_birth = register_birth


PATCHES: Patches = {"rq.job": _job, "rq.queue": _queue, "rq.worker": _worker}

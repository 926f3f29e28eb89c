"""Follows a job through arq. Its message has no spare field, so the ticket goes by the job's id."""

from __future__ import annotations

import functools
import os
from typing import Any

from .. import jobs
from ..import_hooks import Patches


def _connections(module: Any) -> None:
    enqueue_job = module.ArqRedis.enqueue_job

    @functools.wraps(enqueue_job)
    async def noting(pool: Any, function: str, *args: Any, **options: Any) -> Any:
        for_later = bool(options.get("_defer_until") or options.get("_defer_by"))
        key = options["_job_id"] = options.get("_job_id") or os.urandom(16).hex()
        if not for_later:
            jobs.leave_ticket(key)  # a worker may take the job before the call returns
        job = await enqueue_job(pool, function, *args, **options)
        if job is not None:  # otherwise a job with that id exists already
            queue = options.get("_queue_name") or pool.default_queue_name
            jobs.enqueued(function, queue, key=key, for_later=for_later)
        return job

    module.ArqRedis.enqueue_job = noting


def _worker(module: Any) -> None:
    run_job, poll = module.Worker.run_job, module.Worker._poll_iteration

    @functools.wraps(run_job)
    async def traced(worker: Any, job_id: str, *args: Any, **kwargs: Any) -> Any:
        import logging

        # A result that cannot be stored is only a warning to arq.
        with jobs.RunningJob(jobs.ticket_left_for(job_id), logger="arq", level=logging.WARNING):
            return await run_job(worker, job_id, *args, **kwargs)

    @functools.wraps(poll)
    async def announcing(worker: Any) -> Any:
        """Its first look at the queue comes after `on_startup`, which is part of the boot."""
        module.Worker._poll_iteration = poll
        jobs.worker_ready("arq")
        return await poll(worker)

    module.Worker.run_job, module.Worker._poll_iteration = traced, announcing


def _jobs(module: Any) -> None:
    serialize_result = module.serialize_result

    @functools.wraps(serialize_result)
    def storing(*args: Any, **kwargs: Any) -> Any:
        """A job that arq cannot even start, as for an unknown function, fails only here."""
        if kwargs.get("success") is False and isinstance(kwargs.get("result"), Exception):
            jobs.crashed(kwargs["result"])
        return serialize_result(*args, **kwargs)

    module.serialize_result = storing


PATCHES: Patches = {"arq.connections": _connections, "arq.jobs": _jobs, "arq.worker": _worker}

"""Follows a job through Huey. Its message has no spare field, so the ticket goes by the id."""

from __future__ import annotations

import functools
from typing import Any

from .. import jobs
from ..import_hooks import Patches


def _api(module: Any) -> None:
    enqueue, execute, emit = module.Huey.enqueue, module.Huey.execute, module.Huey._emit

    @functools.wraps(enqueue)
    def noting(huey: Any, task: Any) -> Any:
        # A group or a chord comes back here with each of its tasks.
        if isinstance(task, module.Task) and not huey.immediate:
            jobs.enqueued(task.name, huey.name, key=task.id, for_later=not huey.ready_to_run(task))
        return enqueue(huey, task)

    @functools.wraps(execute)
    def traced(huey: Any, task: Any, *args: Any, **kwargs: Any) -> Any:
        if huey.immediate:
            return execute(huey, task, *args, **kwargs)
        with jobs.RunningJob(jobs.ticket_left_for(task.id), logger="huey"):
            return execute(huey, task, *args, **kwargs)

    @functools.wraps(emit)
    def hearing(huey: Any, signal: str, task: Any, *args: Any, **kwargs: Any) -> Any:
        if signal == "error":
            jobs.crashed(args[0])
        elif signal == "timeout":
            jobs.crashed(TimeoutError(f"{task.name} ran out of time"))
        elif signal == "retrying":
            jobs.enqueued(task.name, huey.name, for_later=True)
        return emit(huey, signal, task, *args, **kwargs)

    module.Huey.enqueue, module.Huey.execute, module.Huey._emit = noting, traced, hearing


def _consumer(module: Any) -> None:
    start = module.Consumer.start

    @functools.wraps(start)
    def announcing(consumer: Any) -> None:
        jobs.worker_ready("huey")
        start(consumer)

    module.Consumer.start = announcing


PATCHES: Patches = {"huey.api": _api, "huey.consumer": _consumer}

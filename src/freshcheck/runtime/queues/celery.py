"""Follows a job through Celery by its signals. The ticket is a message header."""

from __future__ import annotations

import sys
from typing import Any

from .. import jobs, roll_call
from ..import_hooks import Patches

_RUNNING = "_freshcheck_job"


def _publishing(sender: str, headers: Any, body: Any, routing_key: str, **_: Any) -> None:
    fields = body if isinstance(body, dict) else headers  # protocol 1 has them in the body
    for_later = bool(fields.get("eta") or fields.get("retries"))
    if sender == "celery.chord_unlock":  # it polls for a chord's header, and then sends the body
        for_later = False
    headers.pop(jobs.KEY, None)  # a retry copies the headers
    if ticket := jobs.enqueued(sender, routing_key, for_later=for_later):
        headers[jobs.KEY] = ticket


def _starting(task: Any, **_: Any) -> None:
    request = task.request
    if not request.is_eager:
        ticket = request.get(jobs.KEY) or (request.headers or {}).get(jobs.KEY)
        job = jobs.RunningJob(ticket, logger="celery")
        setattr(request, _RUNNING, job)
        job.enter()


def _failed(sender: Any, exception: BaseException, **_: Any) -> None:
    if isinstance(exception, tuple(sender.throws)):
        return
    if job := sender.request.get(_RUNNING):
        job.crashed(exception)
    elif sender.request.is_eager:
        jobs.crashed(exception)


def _retrying(sender: Any, reason: Any, **_: Any) -> None:
    if isinstance(error := getattr(reason, "exc", None), BaseException):
        _failed(sender, error)


def _ended(task: Any, **_: Any) -> None:
    if job := vars(task.request).pop(_RUNNING, None):
        # What a handler or the result back end raises is still on its way out of Celery's tracer.
        error, traceback = sys.exc_info()[1:]
        if error and traceback and traceback.tb_frame.f_code.co_name == "trace_task":
            job.crashed(error)
        job.finish()


def _booting(**_: Any) -> None:
    roll_call.join("celery")


def _ready(**_: Any) -> None:
    jobs.worker_ready("celery")


def _connect(signals: Any) -> None:
    signals.before_task_publish.connect(_publishing)
    signals.task_prerun.connect(_starting)
    signals.task_failure.connect(_failed)
    signals.task_retry.connect(_retrying)
    signals.task_postrun.connect(_ended)
    signals.worker_init.connect(_booting)
    signals.worker_process_init.connect(_booting)  # a spawned child inherits nothing
    signals.worker_ready.connect(_ready)


PATCHES: Patches = {"celery.signals": _connect}

"""Follows a task of Django's own framework by its signals, on any back end.

The `django-tasks` package is the same framework for Django before 6. The ticket goes by the id.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

from .. import jobs
from ..import_hooks import Patches

_running: dict[str, jobs.RunningJob] = {}  # by the task's id


def _has_a_queue(result: Any) -> bool:
    """The default back end runs a task inside the request, and the dummy one never does."""
    kinds = {kind.__name__ for kind in type(result.task.get_backend()).__mro__}
    return kinds.isdisjoint(("ImmediateBackend", "DummyBackend"))


def _enqueued(task_result: Any, **_: Any) -> None:
    task = task_result.task
    if _has_a_queue(task_result):
        for_later = task.run_after is not None
        jobs.enqueued(task.module_path, task.queue_name, key=task_result.id, for_later=for_later)


def _started(task_result: Any, **_: Any) -> None:
    if _has_a_queue(task_result):
        job = _running[task_result.id] = jobs.RunningJob(jobs.ticket_left_for(task_result.id))
        job.enter()


def _finished(task_result: Any, **_: Any) -> None:
    """For a task that failed, the signal is sent from the handler of its exception."""
    if task_result.status == "FAILED":
        jobs.crashed(sys.exc_info()[1] or RuntimeError(f"{task_result.task.module_path} failed"))
    if job := _running.pop(task_result.id, None):
        job.finish()


def _connect(signals: Any) -> None:
    signals.task_enqueued.connect(_enqueued)
    signals.task_finished.connect(_finished)
    signals.task_started.connect(_started)


def _db_worker(module: Any) -> None:
    run = module.Worker.run

    @functools.wraps(run)
    def announcing(worker: Any) -> Any:
        jobs.worker_ready("django-tasks")
        return run(worker)

    module.Worker.run = announcing


PATCHES: Patches = {
    "django.tasks.signals": _connect,
    "django_tasks.signals": _connect,
    "django_tasks_db.management.commands.db_worker": _db_worker,
    "django_tasks.backends.database.management.commands.db_worker": _db_worker,
}

"""Follows a job through Dramatiq, around its middleware. The ticket is a message option."""

from __future__ import annotations

import sys
from typing import Any

from .. import jobs
from ..import_hooks import Patches

_running: dict[int, jobs.RunningJob] = {}  # by the `id` of the message


def _broker(module: Any) -> None:
    before, after = module.Broker.emit_before, module.Broker.emit_after

    def emit_before(broker: Any, signal: str, *args: Any, **kwargs: Any) -> None:
        if signal == "enqueue" and type(broker).__name__ != "StubBroker":
            _enqueuing(*args)
        elif signal == "process_message":
            ticket = args[0].options.get(jobs.KEY)
            job = _running[id(args[0])] = jobs.RunningJob(ticket, logger="dramatiq")
            job.enter()
        before(broker, signal, *args, **kwargs)

    def emit_after(broker: Any, signal: str, *args: Any, **kwargs: Any) -> None:
        after(broker, signal, *args, **kwargs)  # retries and pipelines are enqueued here
        if signal == "worker_boot":
            jobs.worker_ready("dramatiq")
        elif signal in ("process_message", "skip_message"):
            _ended(broker, args[0], kwargs.get("exception"))

    module.Broker.emit_before, module.Broker.emit_after = emit_before, emit_after


def _enqueuing(message: Any, delay: int | None) -> None:
    message.options.pop(jobs.KEY, None)  # a retry copies the options
    queue = message.queue_name.removesuffix(".DQ")
    if ticket := jobs.enqueued(message.actor_name, queue, for_later=delay is not None):
        message.options[jobs.KEY] = ticket


def _ended(broker: Any, message: Any, error: BaseException | None) -> None:
    if job := _running.pop(id(message), None):
        if error and not _is_expected(broker, message, error):
            job.crashed(error)
        job.finish()


def _is_expected(broker: Any, message: Any, error: BaseException) -> bool:
    errors, actor = sys.modules["dramatiq.errors"], broker.actors.get(message.actor_name)
    throws = (actor and actor.options.get("throws")) or ()
    return isinstance(error, (errors.Retry, errors.RateLimitExceeded, throws))


PATCHES: Patches = {"dramatiq.broker": _broker}

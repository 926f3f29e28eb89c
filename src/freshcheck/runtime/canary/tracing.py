"""Follows the probe's request wherever it runs, so that a canary fires for that request alone.

A context variable goes along into tasks, anyio's threads and Django's bridge by itself. Where it
does not, `runtime/following/` takes it across.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import Context, ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...protocol import Job
    from ..crashes.log import CrashLog
    from ..effects.log import EffectLog
    from .raises import Raise


class Trace:
    """What one request, job or command set off."""

    def __init__(self, crashes: CrashLog | None = None, token: str = "") -> None:
        self.token = token
        self.effects: EffectLog | None = None
        self.jobs: list[Job] = []
        self.on_news: Callable[[], None] = lambda: None
        self.crashes = crashes
        self.has_status = False  # the response has begun, so no exception can change its status
        self.runs: dict[int, int] = {}  # for each canary, how often it fired and nothing raised
        self.in_hand: set[int] = set()  # the canaries that have fired since their statement began
        self.raises: dict[int, Raise] = {}
        self.named: set[str] = set()
        self.left_the_process = False
        self.opened: dict[str, None] = {}  # the files that it read, in order

    @property
    def fired(self) -> set[int]:
        return {index for index, count in list(self.runs.items()) if count > 0}


current: ContextVar[Trace | None] = ContextVar("freshcheck.trace", default=None)
_everything: Trace | None = None


def trace_everything(trace: Trace | None) -> None:
    """In a command or a sandbox's service, where no other client's work runs."""
    global _everything
    _everything = trace


def active() -> Trace | None:
    return current.get() or _of_parent_greenlet() or _everything


def canary(name: str) -> None:
    """Mark a spot that `freshcheck probe --canary NAME` can demand. Outside a probe, a no-op."""
    if (trace := active()) and str(name) not in trace.named:
        trace.named.add(str(name))
        trace.on_news()


def fire(index: int) -> None:
    trace = active()
    if trace is None or index in trace.in_hand:
        return
    trace.in_hand.add(index)
    count = trace.runs[index] = trace.runs.get(index, 0) + 1
    if count == 1 and index not in trace.raises:
        trace.on_news()


def crash_log() -> CrashLog | None:
    trace = current.get()
    return trace.crashes if trace else None


def request_crashed(error: BaseException | None) -> None:
    """Call with an exception that the request's own code let through."""
    if (trace := current.get()) and trace.crashes:
        trace.crashes.record(error, caused_status=not trace.has_status)
    elif _everything:  # a test's client got a 500, so the framework did not take it for an answer
        for index, each in list(_everything.raises.items()):
            if each.error is error:
                _everything.raises[index] = each._replace(is_deliberate=False)


def _of_parent_greenlet() -> Trace | None:
    """The trace of the greenlet that made this one. Under gevent or eventlet that is the hub."""
    module = sys.modules.get("greenlet")
    if not hasattr(module, "greenlet") or "eventlet" in sys.modules:  # it may be half imported
        return None
    assert module
    running = module.getcurrent()
    if type(running) is not module.greenlet or running.parent is None:
        return None
    context: Context = running.parent.gr_context or Context()
    return context.get(current)


def run_in(trace: Trace | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = current.set(trace)
    try:
        return function(*args, **kwargs)
    finally:
        current.reset(token)

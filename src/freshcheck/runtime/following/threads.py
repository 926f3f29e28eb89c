"""Carries the probe's trace into threads and greenlets, which drop context variables.

The patches last only while a probe does. The trace cannot follow work to another process, so there
they only note that some went. They also enter each thread and job in the crash log.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from contextvars import Context
from functools import cache, partial, wraps
from types import FrameType
from typing import Any

from ..canary.patching import Hook, replace
from ..canary.tracing import Trace, crash_log, current, run_in

Undo = contextlib.ExitStack


@cache
def watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_note_departure)


def _threads(module: Any, undo: Undo) -> None:
    original = module.Thread.start

    def start(thread: Any) -> None:
        trace = current.get()
        if trace is None:
            original(thread)
            return
        token = object()
        if (log := trace.crashes) and any(map(log.is_own, _codes(thread, sys._getframe(1)))):
            log.threads.add(token)
        thread.run = partial(_run_thread, trace, thread.run, token)
        try:
            original(thread)
        except RuntimeError:  # it was started before, or no thread is left
            if log:
                log.threads.discard(token)
            raise

    replace(undo, module.Thread, "start", start)


def _codes(thread: Any, starter: FrameType) -> list[object]:
    """The code that starts a thread, and the code that it will run."""
    targets = (thread.run, vars(thread).get("_target"), vars(thread).get("function"))
    return [starter.f_code, *(getattr(target, "__code__", None) for target in targets)]


def _run_thread(trace: Trace, run: Callable[[], None], token: object) -> None:
    try:
        run_in(trace, run)
    except Exception as error:
        if trace.crashes:
            trace.crashes.record(error)
        raise
    finally:
        if trace.crashes:
            trace.crashes.threads.discard(token)


def _pool(owner: type, method: str, undo: Undo) -> None:
    original = getattr(owner, method)

    def submit(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Another interpreter gets its job as a pickle, and has no canaries to fire.
        if any(kind.__name__ == "InterpreterPoolExecutor" for kind in type(pool).__mro__):
            _note_departure()
        elif trace := current.get():
            function = partial(run_in, trace, function)
        # Only the job is traced. A pool thread that starts here will serve other clients too.
        future = run_in(None, original, pool, function, *args, **kwargs)
        if (log := crash_log()) and method == "submit":
            log.watch(future, wait=True)
        return future

    replace(undo, owner, method, submit)


def _gevent(module: Any, undo: Undo) -> None:
    module.Greenlet.add_spawn_callback(_join_trace)
    undo.callback(module.Greenlet.remove_spawn_callback, _join_trace)


def _eventlet(module: Any, undo: Undo) -> None:
    original_init, original_spawn = module.GreenThread.__init__, module._spawn_n

    def init(thread: Any, parent: Any) -> None:
        original_init(thread, parent)
        _join_trace(thread)

    def spawn(*args: Any) -> Any:
        timer, greenlet = original_spawn(*args)
        _join_trace(greenlet)
        return timer, greenlet

    replace(undo, module.GreenThread, "__init__", init)
    replace(undo, module, "_spawn_n", spawn)


def _join_trace(greenlet: Any) -> None:
    if trace := current.get():
        # A copy, since the app may have given it the context of another that is running.
        context = (greenlet.gr_context or Context()).copy()
        context.run(current.set, trace)
        greenlet.gr_context = context


def _leaves(owner: type, method: str, undo: Undo) -> None:
    """`method` hands work to another Python process."""
    original: Callable[..., Any] = getattr(owner, method)

    @wraps(original)
    def noting(*args: Any, **kwargs: Any) -> Any:
        _note_departure()
        return original(*args, **kwargs)

    replace(undo, owner, method, noting)


def _process_pool(module: Any, undo: Undo) -> None:
    _leaves(module.ProcessPoolExecutor, "submit", undo)


def _note_departure() -> None:
    if trace := current.get():
        trace.left_the_process = True


HOOKS: dict[str, Hook] = {
    "threading": _threads,
    "concurrent.futures.thread": lambda m, undo: _pool(m.ThreadPoolExecutor, "submit", undo),
    "gevent": _gevent,
    "gevent.threadpool": lambda m, undo: _pool(m.ThreadPool, "spawn", undo),
    "eventlet.greenthread": _eventlet,
    "multiprocessing.process": lambda m, undo: _leaves(m.BaseProcess, "start", undo),
    "multiprocessing.pool": lambda m, undo: _leaves(m.Pool, "_check_running", undo),
    "concurrent.futures.process": _process_pool,
    "joblib.externals.loky.process_executor": lambda m, undo: _leaves(
        m.ProcessPoolExecutor, "submit", undo
    ),
}

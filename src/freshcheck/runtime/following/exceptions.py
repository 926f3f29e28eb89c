"""Patches that tell the probe's crash log of futures, and of exceptions that a framework catches.

Threads and executors are in `threads`.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..canary import patching, tracing

_ASYNCIO = ("asyncio", "uvloop", "freshcheck")


def _django(module: Any, undo: contextlib.ExitStack) -> None:
    def receive(sender: object, **details: Any) -> None:
        tracing.request_crashed(sys.exc_info()[1])

    module.got_request_exception.connect(receive, weak=False)
    undo.callback(module.got_request_exception.disconnect, receive)


def _flask(module: Any, undo: contextlib.ExitStack) -> None:
    def receive(sender: object, exception: BaseException, **details: Any) -> None:
        # Flask-RESTX and Flask-RESTful send the signal for an `abort(404)` too.
        http = sys.modules["werkzeug.exceptions"].HTTPException
        if not (isinstance(exception, http) and (exception.code or 0) < 500):
            tracing.request_crashed(exception)

    with contextlib.suppress(RuntimeError):  # before Flask 2.3, signals need blinker installed
        module.got_request_exception.connect(receive, weak=False)
        undo.callback(module.got_request_exception.disconnect, receive)


def _werkzeug_debugger(module: Any, undo: contextlib.ExitStack) -> None:
    """The debugger swallows what a streamed body raises."""
    original = module.DebugTraceback.__init__

    def init(self: Any, exc: BaseException, *args: Any, **kwargs: Any) -> None:
        if sys._getframe(1).f_code.co_name == "debug_application":
            tracing.request_crashed(exc)
        original(self, exc, *args, **kwargs)

    patching.replace(undo, module.DebugTraceback, "__init__", init)


def _tasks(loop_class: type, undo: contextlib.ExitStack) -> None:
    original = loop_class.create_task  # type: ignore[attr-defined]

    def create_task(loop: Any, coro: Any, *args: Any, **kwargs: Any) -> Any:
        task = original(loop, coro, *args, **kwargs)
        if log := tracing.crash_log():
            codes = getattr(coro, "cr_code", None), _caller_of_asyncio(sys._getframe())
            log.watch(task, wait=any(map(log.is_own, codes)))
        return task

    patching.replace(undo, loop_class, "create_task", create_task)


def _caller_of_asyncio(frame: FrameType | None) -> object:
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _ASYNCIO:
        if frame.f_code.co_name == "_run":  # the loop's own callback
            return None
        frame = frame.f_back
    return frame and frame.f_code


def _gathering(module: Any, undo: contextlib.ExitStack) -> None:
    """`gather` takes its children's exceptions, and keeps the first in a future of its own."""
    original = module._GatheringFuture.__init__

    def init(future: Any, *args: Any, **kwargs: Any) -> None:
        original(future, *args, **kwargs)
        if log := tracing.crash_log():
            log.watch(future, wait=log.is_own(_caller_of_asyncio(sys._getframe())))

    patching.replace(undo, module._GatheringFuture, "__init__", init)


def _chaining(module: Any, undo: contextlib.ExitStack) -> None:
    """`run_in_executor` and `run_coroutine_threadsafe` copy one future's result to another."""
    original = module._chain_future

    def chain(source: Any, destination: Any) -> None:
        original(source, destination)
        if log := tracing.crash_log():
            log.forget(source)
            log.watch(destination, wait=log.is_own(_caller_of_asyncio(sys._getframe())))

    patching.replace(undo, module, "_chain_future", chain)


def _results(module: Any, undo: contextlib.ExitStack) -> None:
    """Unlike asyncio's, an executor's future does not note that its exception was taken."""

    def noting(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def take(future: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return original(future, *args, **kwargs)
            finally:
                if future.done():
                    future._log_traceback = False

        return take

    for name in ("result", "exception"):
        patching.replace(undo, module.Future, name, noting(getattr(module.Future, name)))


SIGNALS: dict[str, patching.Hook] = {"django.core.signals": _django, "flask.signals": _flask}
HOOKS: dict[str, patching.Hook] = {
    **SIGNALS,
    "werkzeug.debug.tbtools": _werkzeug_debugger,
    "asyncio.base_events": lambda module, undo: _tasks(module.BaseEventLoop, undo),
    "uvloop": lambda module, undo: _tasks(module.Loop, undo),
    "asyncio.tasks": _gathering,
    "asyncio.futures": _chaining,
    "concurrent.futures._base": _results,
}

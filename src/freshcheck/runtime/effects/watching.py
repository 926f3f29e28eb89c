"""Wraps a library's method, so that a watcher sees each call that probed work makes to it.

A *watcher* is a generator function. It gets the work's `EffectLog` and the call's arguments, and
runs up to its `yield` before the call. If the call returns, the `yield` gives it the result.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
from collections.abc import Callable, Generator, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from ..canary import patching, tracing

if TYPE_CHECKING:
    from .log import EffectLog

Watching = Generator[None, Any, None]
Watcher = Callable[..., Watching]

_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE

# True during a watched call. What that call does through another one, as `executemany` may through
# `execute`, is not recorded a second time.
_is_inside: ContextVar[bool] = ContextVar("freshcheck.watched", default=False)


def current_log() -> EffectLog | None:
    trace = tracing.active()
    if trace is None or _is_inside.get():
        return None
    return trace.effects


def watch(undo: contextlib.ExitStack, owner: Any, name: str, watcher: Watcher) -> None:
    """Until `undo` closes. The method may be a coroutine or a generator, and its class may be C."""
    original = getattr(owner, name)

    def plain(*args: Any, **kwargs: Any) -> Any:
        if (log := current_log()) is None:
            return original(*args, **kwargs)
        with _watched(log, watcher, args, kwargs) as results:
            results.append(original(*args, **kwargs))
        return results[0]

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        if (log := current_log()) is None:
            return await original(*args, **kwargs)
        with _watched(log, watcher, args, kwargs) as results:
            results.append(await original(*args, **kwargs))
        return results[0]

    def generated(*args: Any, **kwargs: Any) -> Any:
        if (log := current_log()) is None:
            return (yield from original(*args, **kwargs))
        with _watched(log, watcher, args, kwargs) as results:
            results.append((yield from original(*args, **kwargs)))
        return results[0]

    ours: Callable[..., Any] = plain
    if inspect.iscoroutinefunction(original):
        ours = awaited
    elif inspect.isgeneratorfunction(original):
        ours = generated
    replace(undo, owner, name, functools.wraps(original)(ours))


def unrecorded(log: EffectLog, /, *args: Any, **kwargs: Any) -> Watching:
    """The watcher of a call whose queries are a library's housekeeping, and not the app's."""
    yield


@contextlib.contextmanager
def _watched(
    log: EffectLog, watcher: Watcher, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Iterator[list[Any]]:
    """Append the call's result to the list. An error in the watcher never reaches the app."""
    results: list[Any] = []
    steps = None
    _is_inside.set(True)
    try:
        with log.guarded():
            steps = watcher(log, *args, **kwargs)
            next(steps, None)
        yield results
        with log.guarded(), contextlib.suppress(StopIteration):
            if steps:
                steps.send(results[0])
    finally:
        _is_inside.set(False)


def replace(undo: contextlib.ExitStack, owner: Any, name: str, ours: object) -> None:
    if isinstance(owner, type) and owner.__flags__ & _IMMUTABLE:
        _replace_in_c_class(undo, owner, name, ours)
    else:
        patching.replace(undo, owner, name, ours)


def _replace_in_c_class(undo: contextlib.ExitStack, owner: type, name: str, ours: object) -> None:
    """Set the method in the class's own dictionary, since `setattr` is refused.

    A subclass would do for new connections, but not for those that a pool already holds, and
    every request would pay for it.
    """
    try:
        import ctypes

        clear_caches = ctypes.PYFUNCTYPE(None, ctypes.py_object)(
            ("PyType_Modified", ctypes.pythonapi)
        )
    except ImportError:
        raise AttributeError(name) from None
    (namespace,) = gc.get_referents(vars(owner))
    if name not in namespace:
        raise AttributeError(name)
    original = namespace[name]

    def put(method: object, replaced: object) -> None:
        """`replaced` has to stay alive until Python's caches have let go of it."""
        namespace[name] = method
        clear_caches(owner)

    put(ours, original)
    undo.callback(put, original, ours)

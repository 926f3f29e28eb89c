"""Follows all that a service does while the command sends one request. It is for sandboxes.

Nobody else gives a sandbox's service work, so its jobs need no ticket and its queue no adapter.
A job has crashed if a traceback through the project's code is printed or logged. The service is
*at rest* when no function of the project is running that was not running at the start.
"""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Collection, Iterator
from types import CoroutineType, FrameType
from typing import Any

from ..system import mailbox
from . import guard, process
from .canary import heap, tracing
from .work import Work
from .zones import Zone

_QUIET = 0.3  # after a canary or a crash, for the next job of a chain to be taken

_followed: _Following | None = None
_last_token = ""


def attend(names: Collection[str]) -> None:
    """Call often, with the names in the launch's folder of calls."""
    global _followed, _last_token
    if _followed and _followed.is_over(names):
        tracing.trace_everything(None)
        _followed.work.finish()
        _followed = None
    for name in names:
        token, ending = os.path.splitext(name)
        if ending == mailbox.FOLLOW and token != _last_token and _followed is None:
            _install_hooks()
            _followed, _last_token = _Following(token), token
            _followed.work.answered()  # tells the command that it may send its request


class _Following:
    def __init__(self, token: str) -> None:
        self._token, self._process = token, process.begin()
        self._news_at = 0.0
        self._process.app_loaded()
        self._at_rest = self._running()
        self.work = Work(self._process, mailbox.new_ticket(token), whole_process=True)
        self._at_rest |= self._running()  # a loop that polls has more than one phase
        self.work.status_sent()  # no response's status can excuse a crash
        if self.work.trace:
            self.work.trace.on_news = self._report_news
            tracing.trace_everything(self.work.trace)

    def is_over(self, names: Collection[str]) -> bool:
        if self._token + mailbox.FOLLOW in names:
            return False
        if self._token + mailbox.FINISH not in names:  # the command has stopped waiting
            return True
        return time.monotonic() - self._news_at > _QUIET and self._running() <= self._at_rest

    def shown(self, error: BaseException | None) -> None:
        if not isinstance(error, Exception):
            return
        traceback = error.__traceback__
        while traceback and not self._is_own(traceback.tb_frame):
            traceback = traceback.tb_next
        if traceback:
            self._news_at = time.monotonic()
            self.work.crashed(error)

    def _report_news(self) -> None:
        """At once, since a forked child ends with no exit handlers."""
        self._news_at = time.monotonic()
        self.work.answered()

    def _running(self) -> set[tuple[str, str]]:
        """The project's functions, each by its file and its name."""
        frames = filter(self._is_own, _frames())
        return {(frame.f_code.co_filename, frame.f_code.co_name) for frame in frames}

    def _is_own(self, frame: FrameType) -> bool:
        file, zones = frame.f_code.co_filename, self._process.ledger.zones
        return not file.startswith("<") and zones.zone(os.path.abspath(file)) is Zone.PROJECT


def _frames() -> Iterator[FrameType]:
    """Those on any thread's stack, and those of coroutines that are waiting."""
    frame: FrameType | None
    for frame in sys._current_frames().values():
        while frame is not None:
            yield frame
            frame = frame.f_back
    if "asyncio" in sys.modules:
        for coroutine in heap.instances(CoroutineType):
            if frame := coroutine.cr_frame:
                yield frame


@functools.cache
def _install_hooks() -> None:
    """`logging` and `traceback` format through one class. A thread's last words go around it."""
    import threading
    import traceback

    initialise, thread_hook = traceback.TracebackException.__init__, threading.excepthook

    @functools.wraps(initialise)
    def formatting(self: Any, exc_type: Any, exc_value: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, exc_type, exc_value, *args, **kwargs)
        if kwargs.get("_seen") is None:  # or it is the cause of another
            _shown(exc_value)

    def thread_ending(args: threading.ExceptHookArgs) -> None:
        _shown(args.exc_value)
        thread_hook(args)

    setattr(traceback.TracebackException, "__init__", formatting)  # noqa: B010
    threading.excepthook = thread_ending
    os.register_at_fork(after_in_child=_forked)


def _shown(error: BaseException | None) -> None:
    if followed := _followed:
        guard.quietly(process.begin().ledger, followed.shown, error)


def _forked() -> None:
    if _followed:
        _followed.work.forked()

"""The crashes of one request, and the background work that may yet add to them."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType
from typing import Any

from ...protocol import Crash
from .. import guard
from ..ledger.ledger import Ledger
from .describe import describe, is_from_an_import, is_own

_MOST = 20


class CrashLog:
    """`on_crash` is called after each new entry."""

    def __init__(self, ledger: Ledger, on_crash: Callable[[], None]) -> None:
        self.crashes: list[Crash] = []
        self.broke_import = False
        self.threads: set[object] = set()  # one token for each that is worth waiting for
        self._ledger, self._on_crash = ledger, on_crash
        self._errors: list[BaseException] = []
        self._futures: dict[Any, bool] = {}  # each with whether it is worth waiting for

    def record(self, error: BaseException | None, *, caused_status: bool = False) -> None:
        """A framework's signal and the middleware may both tell of the same exception."""
        if not isinstance(error, Exception) or len(self._errors) >= _MOST:
            return
        if any(error is known for known in self._errors):
            return
        self._errors.append(error)
        guard.quietly(self._ledger, self._describe, error, caused_status)
        self._on_crash()

    def _describe(self, error: BaseException, caused_status: bool) -> None:
        self.crashes.append(describe(error, self._ledger.zones, caused_status=caused_status))
        self.broke_import |= is_from_an_import(error)

    def is_own(self, code: object) -> bool:
        """Libraries start threads and tasks that never end, so only the project's are awaited."""
        return isinstance(code, CodeType) and self.is_own_file(code.co_filename)

    def is_own_file(self, file: str) -> bool:
        return bool(guard.quietly(self._ledger, is_own, file, self._ledger.zones))

    def watch(self, future: Any, *, wait: bool) -> None:
        """`future` is asyncio's or an executor's."""
        self._futures[future] = wait

    def forget(self, future: Any) -> None:
        """Its outcome goes on to another future."""
        self._futures.pop(future, None)

    def is_busy(self) -> bool:
        awaited = (future for future, wait in list(self._futures.items()) if wait)
        return bool(self.threads) or any(map(_is_running, awaited))

    def untaken(self) -> list[BaseException]:
        """The exceptions that lie in futures, and that nobody has asked for so far."""
        # The public `exception()` would silence asyncio's own "never retrieved" in the app's log.
        done = (future for future in list(self._futures) if future.done())
        failed = (future for future in done if getattr(future, "_log_traceback", True))
        errors = (getattr(future, "_exception", None) for future in failed)
        return [error for error in errors if error is not None]

    def close(self) -> None:
        for error in self.untaken():
            self.record(error)
        self._futures.clear()
        self._errors.clear()


def _is_running(future: Any) -> bool:
    if future.done():
        return False
    return not (hasattr(future, "get_loop") and future.get_loop().is_closed())

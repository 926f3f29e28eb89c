"""Notes the marked statements that raise, since such a statement has not run.

`instrument` puts each marked statement in a `try`. It calls `begin` first, and `raised` from a
handler that lets the exception go on.
"""

from __future__ import annotations

import dis
import os
import sys
from types import TracebackType
from typing import NamedTuple

from ...system import names
from ..zones import Zone, Zones
from .tracing import active

#: The first and the last line of a statement or a header, and the canaries in it.
Lines = tuple[int, int, tuple[int, ...]]

_MESSAGE_LIMIT = 300


class Raise(NamedTuple):
    """The exception of a marked statement."""

    text: str
    is_deliberate: bool  # it began at a `raise`, as with `abort(403)`
    #: Kept only if it matters who catches it, since it keeps its frames alive.
    error: BaseException | None


def begin(indexes: tuple[int, ...]) -> None:
    if trace := active():
        trace.in_hand.difference_update(indexes)


def raised(table: tuple[Lines, ...]) -> None:
    trace = active()
    _, error, traceback = sys.exc_info()
    if trace is None or traceback is None or not isinstance(error, Exception):
        return
    for first, last, indexes in table:
        if not first <= (traceback.tb_lineno or 0) <= last:
            continue
        is_deliberate = _is_at_a_raise(_innermost(traceback))
        is_a_raise_statement = is_deliberate and traceback.tb_next is None
        if is_a_raise_statement and not isinstance(error, AssertionError):
            return
        may_be_expected = is_deliberate or "unittest" in sys.modules or "pytest" in sys.modules
        for index in indexes:
            has_fired = index in trace.in_hand
            if has_fired:
                trace.runs[index] -= 1
            if trace.runs.get(index, 0) <= 0:
                kept = error if has_fired and may_be_expected else None
                is_news = index not in trace.raises
                trace.raises[index] = Raise(_text(error), is_deliberate, kept)
                if is_news:
                    trace.on_news()


def is_an_answer(found: Raise, zones: Zones) -> bool:
    """Whether a test caught the exception, or it was raised on purpose for a framework to catch."""
    if found.error is None:
        return False
    traceback = found.error.__traceback__
    if traceback is None:  # `assertRaises` drops it
        return True
    catcher = traceback.tb_frame.f_code
    path = os.path.abspath(catcher.co_filename)
    if catcher.co_filename.startswith("<") or zones.zone(path) is not Zone.PROJECT:
        return found.is_deliberate and not _became_a_500(traceback)
    is_in_a_test_run = "unittest" in sys.modules or "pytest" in sys.modules
    is_a_test = catcher.co_name.startswith("test") or names.is_test(zones.relative(path))
    return is_in_a_test_run and is_a_test


def _became_a_500(traceback: TracebackType | None) -> bool:
    """Starlette raises such an error on, and its test client may then drop it."""
    while traceback:
        if traceback.tb_frame.f_globals.get("__name__") == "starlette.middleware.errors":
            return True
        traceback = traceback.tb_next
    return False


def _innermost(traceback: TracebackType) -> TracebackType:
    while traceback.tb_next:
        traceback = traceback.tb_next
    return traceback


def _is_at_a_raise(traceback: TracebackType) -> bool:
    code = traceback.tb_frame.f_code.co_code
    return code[traceback.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def _text(error: BaseException) -> str:
    try:
        message = str(error)[:_MESSAGE_LIMIT]
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__

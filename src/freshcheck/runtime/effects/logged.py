"""Watches what the `logging` module is given at the level ERROR or above."""

from __future__ import annotations

import contextlib
from typing import Any

from ..canary import patching
from ..canary.patching import Hook
from .parameters import plain
from .watching import current_log

_ERROR = 40


def _message(record: Any) -> str:
    """As a handler wrote it. Formatting it once more could run a query, as a queryset's does."""
    if isinstance(written := getattr(record, "message", None), str):
        return written
    if isinstance(record.msg, BaseException):
        return f"{type(record.msg).__name__}: {plain(record.msg.args)}"
    template = str(plain(record.msg))
    try:
        return template % tuple(map(plain, record.args)) if record.args else template
    except (TypeError, ValueError):
        return template


def _logging(module: Any, undo: contextlib.ExitStack) -> None:
    """Not through `watch`, since what a handler does, such as sending mail, is an effect too."""
    original = module.Logger.callHandlers

    def call_handlers(logger: Any, record: Any) -> None:
        original(logger, record)
        if record.levelno >= _ERROR and (log := current_log()):
            with log.guarded():
                log.logged(_message(record))

    patching.replace(undo, module.Logger, "callHandlers", call_handlers)


PATCHES: dict[str, Hook] = {"logging": _logging}

"""Tells the command at once that an app failed to load, since a reloader outlives that."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any

from ..protocol import ENV_LAUNCH
from ..runtime import guard, process
from ..system import mailbox


def report_from(owner: object, name: str) -> None:
    """Post what the function `name`, which loads the app, raises during boot."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except (Exception, SystemExit) as error:
            if process.begin().ledger.booting and getattr(error, "code", 1) not in (0, None):
                post(error, mailbox.CRASH)
            raise

    setattr(owner, name, patched)


def post(failure: BaseException | str, ending: str) -> None:
    guard.quietly(process.begin().ledger, _post, failure, ending)


def _post(failure: BaseException | str, ending: str) -> None:
    import traceback

    if isinstance(failure, SystemExit) and failure.__context__:
        failure = failure.__context__
    if not isinstance(failure, str):
        failure = "".join(traceback.format_exception(failure))
    with contextlib.suppress(OSError, KeyError):
        mailbox.post(os.path.join(mailbox.user_box(), os.environ[ENV_LAUNCH] + ending), failure)

"""The command line: parse, call one library function, print.

`--help` and the hooks must be quick, so each command is imported only when it runs.
"""

from __future__ import annotations

import _thread
import gc
import os
import signal
import sys
import time
from typing import NoReturn

from ..errors import FreshcheckError
from . import hook_formats


class _Signalled(BaseException):
    """Unwinds the stack like Ctrl-C, so that what was started gets stopped."""


def _unwind(number: int, frame: object) -> NoReturn:
    raise _Signalled(number)


def _on_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    """Send a signal again if it landed in a finaliser, where Python drops what is raised."""
    if not isinstance(unraisable.exc_value, _Signalled):
        sys.__unraisablehook__(unraisable)
        return
    # A bare thread: `Thread.start` waits, and a signal that lands here would be dropped as well.
    _thread.start_new_thread(_signal_again, unraisable.exc_value.args)


def _signal_again(number: int) -> None:
    time.sleep(0.02)
    os.kill(os.getpid(), number)


def main() -> NoReturn:
    # Nearly all that a command allocates is imported code, which the collector need not search.
    gc.set_threshold(100_000)
    # Wherever their packages are installed, httpx would import its own command line, and HTTP/2.
    for unused in ("httpx._main", "h2"):
        sys.modules[unused] = None  # type: ignore[assignment]
    sys.unraisablehook = _on_unraisable
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and (name == "SIGINT" or signal.getsignal(number) is not signal.SIG_IGN):
            signal.signal(number, _unwind)
    try:
        code = _run(sys.argv[1:])
    except _Signalled as signalled:
        code = 128 + signalled.args[0]
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141
    gc.freeze()
    sys.exit(code)


def _run(args: list[str]) -> int:
    flags = args[2:]
    names_its_agent = len(flags) == 2 and flags[0] == "--agent" and flags[1] in hook_formats.NAMES
    if args[:2] == ["hook", "stop"] and (names_its_agent or not flags):
        # It runs whenever an agent stops, and click would be a fifth of its time.
        from .agent_events import stop

        return stop(None, flags[1] if flags else None, as_json=False)
    from .group import cli

    try:
        return int(cli.main(args, prog_name="freshcheck", standalone_mode=False) or 0)
    except BrokenPipeError:
        raise
    except Exception as error:
        if os.environ.get("FRESHCHECK_DEBUG") and not isinstance(error, FreshcheckError):
            raise
        from .exits import report_error

        ours = args[: args.index("--")] if "--" in args else args
        return report_error(error, as_json="--json" in ours)

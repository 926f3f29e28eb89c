"""Stamps a server, a service or a command that freshcheck launched, with no line added to the app.

The patches for each server are in `servers/`.
"""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import sys
from typing import Any

from ..protocol import ENV_COMMAND, ENV_ROOT, ENV_SANDBOX, ENV_SERVICE, ENV_SWITCH
from ..runtime import command, process, queues, roll_call
from ..system import mailbox
from . import boot_errors, servers


def attach(bootstrap: str) -> None:
    """Called by the `sitecustomize` in the folder `bootstrap`, before any of the app's code."""
    if ENV_SANDBOX in os.environ:
        _enter_sandbox()
    if process.is_switched_off():
        return
    if ENV_COMMAND in os.environ:
        token, _, root = os.environ[ENV_COMMAND].partition(":")
        command.follow(process.begin(attached=True, folder=root), token)
        return
    if ENV_ROOT not in os.environ:
        return
    # Only a process that serves gets this far. A reloader's parent must keep attaching children.
    process.begin(attached=True).when_booted.append(lambda: _leave_subprocesses_alone(bootstrap))
    servers.install()
    queues.install()
    _explain_failed_boots()
    if ENV_SERVICE in os.environ:
        process.begin().service = os.environ[ENV_SERVICE]
        roll_call.join()


def _enter_sandbox() -> None:
    """Python goes on after an error in `sitecustomize`, and the app would then use real data."""
    try:
        from ..runtime import sandbox

        sandbox.install()
    except Exception as error:
        print(f"freshcheck cannot keep this process in its sandbox: {error}", file=sys.stderr)
        os._exit(1)


def _leave_subprocesses_alone(bootstrap: str) -> None:
    if ENV_SANDBOX in os.environ:  # they stay in the sandbox, with no ledger
        os.environ[ENV_SWITCH] = "0"
        return
    entries = os.environ.pop("PYTHONPATH", "").split(os.pathsep)
    if rest := os.pathsep.join(entry for entry in entries if entry != bootstrap):
        os.environ["PYTHONPATH"] = rest


def _explain_failed_boots() -> None:
    """A server in a terminal has no log for the command to read, and a hung one writes nothing."""
    previous = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if isinstance(error, Exception):
            boot_errors.post(error, mailbox.UNCAUGHT)
        previous(kind, error, traceback)

    sys.excepthook = excepthook
    if sys.platform != "win32":
        # Every other program ignores this signal, so the command can send it to the whole launch.
        with contextlib.suppress(RuntimeError, ValueError, OSError):
            faulthandler.register(signal.SIGURG, file=2)

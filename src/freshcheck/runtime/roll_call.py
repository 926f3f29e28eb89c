"""Lets the command ask a process that has no port for its ledger.

Each process that joins leaves a file named after its pid in its launch's folder of the mailbox, and
a thread watches that folder for calls. A signal would not do: it goes unanswered for as long as the
main thread is in C code.
"""

from __future__ import annotations

import contextlib
import os
from _thread import start_new_thread  # these two as they are before gevent patches them
from time import sleep

from ..protocol import ENV_COMMAND, ENV_LAUNCH, ENV_SANDBOX
from ..system import mailbox
from . import guard, process, service_work
from .work import Work

_PAUSE = 0.05
_folder = ""


def has_joined() -> bool:
    return bool(_folder)


def join(library: str = "", *, ready: bool = False) -> bool:
    """Answer calls from now on, in forks too. False in a process that belongs to no launch."""
    global _folder
    if ENV_LAUNCH not in os.environ or ENV_COMMAND in os.environ:
        return False
    own = process.begin()
    own.service = own.service or os.environ.get("HONCHO_PROCESS_NAME") or library
    with contextlib.suppress(OSError):
        if not _folder:
            _folder = mailbox.roll(os.environ[ENV_LAUNCH])
            os.register_at_fork(after_in_child=_listen)
            _listen()
        guard.quietly(own.ledger, _sign, ready)
    return True


def _sign(ready: bool) -> None:
    name = str(os.getpid())
    with contextlib.suppress(OSError):
        os.makedirs(_folder, 0o700, exist_ok=True)
        for each in (name, name + mailbox.READY) if ready else (name,):
            os.close(os.open(os.path.join(_folder, each), os.O_CREAT | os.O_WRONLY, 0o600))


def _listen() -> None:
    with contextlib.suppress(RuntimeError):  # no thread is left
        start_new_thread(_answer_calls, ())


def _answer_calls() -> None:
    guard.thread.busy = True
    sleep(_PAUSE)  # a fork that ends or execs at once never signs
    _sign(ready=False)
    answered: set[str] = set()
    while True:
        with contextlib.suppress(OSError):
            names = os.listdir(_folder)
            if ENV_SANDBOX in os.environ:
                guard.quietly(process.begin().ledger, service_work.attend, names)
            calls = set(filter(mailbox.is_token, names))
            for token in calls - answered:
                own = process.begin()
                own.app_loaded()
                Work(own, mailbox.new_ticket(token)).finish()
            answered = calls
        sleep(_PAUSE)

"""Restarts that somebody else carries out: `freshcheck run`, or the `restart-command` setting."""

from __future__ import annotations

import signal
import time
from pathlib import Path

from .. import state
from ..config import Config
from ..errors import StrangerError, UnreachableError
from ..system import mailbox
from . import boot, commands, launches, locking, logs
from .host import processes
from .ownership import Server
from .state import hello

# How long the old process may go on answering after `restart-command` has returned.
_PATIENCE = 8.0


def ticket_path(root: Path) -> Path:
    return state.folder(root) / "ticket.json"


def restart(config: Config, running: Server | None, timeout: float, *, may_keep: bool) -> Server:
    if running and not config.restart_command:
        return _in_place(config, running, timeout, may_keep=may_keep)
    with locking.lend(config.root):
        return _by_command(config, running, timeout)


def _in_place(config: Config, running: Server, timeout: float, *, may_keep: bool) -> Server:
    """Have `freshcheck run` restart its server, or keep one that is new and has served nothing."""
    if may_keep and running.is_watched and (running.greeting is None or running.is_unserved):
        server = _ask_supervisor(config, running, timeout, may_keep=True)
        if server.is_unserved or not (server.launch and server.launch.kept):
            return server
    return _ask_supervisor(config, running, timeout, may_keep=False)


def _ask_supervisor(config: Config, running: Server, timeout: float, *, may_keep: bool) -> Server:
    """Signal `freshcheck run`, and wait for the launch that carries this request's ticket."""
    ticket = mailbox.new_token()
    state.save(ticket_path(config.root), {"ticket": ticket, "may_keep": may_keep})
    if supervisor := running.supervisor():
        processes.ask(lambda: supervisor.send_signal(signal.SIGUSR1))
    deadline = time.monotonic() + timeout
    while running.supervisor() and time.monotonic() < deadline:
        for launch in launches.recorded(config.root):
            if launch.ticket == ticket and launch.leader:
                return boot.wait(launch, ready=config.ready, timeout=timeout)
        time.sleep(0.01)
    raise UnreachableError(
        "`freshcheck run` did not restart its server.",
        next="Look at its terminal: it may be suspended, or have ended.",
    )


def _by_command(config: Config, running: Server | None, timeout: float) -> Server:
    """Run `restart-command`, and wait until another process answers."""
    assert config.url and config.restart_command
    old = running.greeting.stamp if running and running.greeting else None
    commands.run("restart-command", config.restart_command, config.root, config=config)
    began = time.monotonic()
    while (waited := time.monotonic() - began) < timeout:
        greeting = hello.hello(config.url, config.root, timeout=1)
        stamp = greeting.stamp if greeting else None
        # Another worker of the old server has another boot too, but it loaded no later.
        if old and stamp and (stamp.boot == old.boot or stamp.loaded < old.loaded):
            if waited > min(_PATIENCE, timeout - 2):
                raise StrangerError(
                    f"`restart-command` ran, but the old process still answers on {config.url}.",
                    next="Correct `restart-command`, so that it restarts that server.",
                )
        elif greeting and (stamp or greeting.status < 500) and _is_ready(config.url, config.ready):
            return Server(config.url, greeting=greeting, fronted=True)
        time.sleep(0.05)
    raise UnreachableError(
        f"{config.url} was not ready {timeout:g} s after `restart-command`.",
        next="Read that server's own log, or allow more time with --timeout.",
        log=logs.tail(logs.path(config.root, "restart-command")),
    )


def _is_ready(url: str, path: str | None) -> bool:
    answer = hello.get(url, path, 5) if path else None
    return not path or (answer is not None and answer.status < 400)

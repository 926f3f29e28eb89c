"""`freshcheck run`: the server in the foreground, restarted in place for a probe or an edit.

The server shares the supervisor's process group and terminal, so the keyboard, job control and
`breakpoint()` reach it exactly as they would with no supervisor.
"""

from __future__ import annotations

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from ... import state
from ...config import Config
from ...detection.choice import choose
from ...errors import FreshcheckError, UnreachableError, UsageError
from ...protocol import ENV_BANNER, ENV_REFUSE
from .. import commands, delegation, discover, launches, locking
from ..host import ports, processes
from ..launches import Launch, LaunchRole, Recipe
from ..proxy import Proxy
from . import background
from .gate import Gate
from .service_watch import supervising
from .trigger import Watch

_ENDING = ("SIGINT", "SIGTERM", "SIGQUIT")
_PASSED_ON = ("SIGHUP", "SIGUSR2")
_SHUTDOWN = 10.0  # how long a server may take to end after a signal


def run(
    config: Config,
    folder: Path,
    *,
    watch: bool,
    refuse: bool,
    banner: bool,
    say: Callable[[str], None],
) -> int:
    """Run the command in `folder`. Returns its exit code, as a shell would give it."""
    if not config.command and not config.restart_command and (chosen := choose(config)):
        say(chosen.note)
        config = replace(config, command=chosen.command)
    if not config.command:
        raise UsageError(
            "There is no command to run.",
            next="Give one, as in `freshcheck run -- uvicorn app:app`.",
        )
    switches = {name: "1" for name, on in ((ENV_REFUSE, refuse), (ENV_BANNER, banner)) if on}
    env = commands.environment(config) | switches
    return Supervisor(config, Recipe(config.command, config.root, folder, env), say).run(watch)


class Supervisor:
    def __init__(
        self, config: Config, recipe: Recipe, say: Callable[[str], None], log: Path | None = None
    ) -> None:
        """`log` is the file that has this process's output, if no terminal does."""
        self._config, self._recipe, self._say, self._log = config, recipe, say, log
        self._setup = background.setup_of(config, recipe) if log else ""
        if log:
            self._recipe = recipe._replace(env={**recipe.env, "PYTHONUNBUFFERED": "1"})
        self._launch: Launch | None = None
        self._url: str | None = None
        self._wake = threading.Event()
        self._asked = False
        self._deadline, self._signalled = math.inf, -math.inf
        self._watch: Watch | None = None
        self._gate: Gate | None = None

    def run(self, watch: bool) -> int:
        with contextlib.ExitStack() as cleanup:
            with locking.hold_or_borrow(self._config.root):
                self._prepare(cleanup, watch)
                self._build()
                self._handle_signals()
                cleanup.callback(self._stop)
                self._start(heal=watch)
                services = supervising(
                    self._config, watch=watch, in_background=bool(self._log), say=self._say
                )
                cleanup.enter_context(services)
            return self._supervise()

    def _prepare(self, cleanup: contextlib.ExitStack, watch: bool) -> None:
        config, recipe = self._config, self._recipe
        commands.require_program(recipe.command, recipe.folder, recipe.env)
        launches.clear_leftovers(config.root)
        # This may be what `restart-command` starts, so an answer on `url` does not show a server.
        running = discover.find(replace(config, restart_command=None))
        if running and (running.launch or config.url):
            raise UsageError(
                f"This checkout's server is already running{running.url and ' on ' + running.url}.",
                next="Stop it with `freshcheck down`.",
            )
        takes_port = commands.takes_port(config.command)
        self._url = config.url or (ports.url_for(ports.own(config.root)) if takes_port else None)
        if watch:
            self._watch = cleanup.enter_context(contextlib.closing(Watch(config, self._wake.set)))
            # The proxy listens on loopback, which would cut off a server that is meant for others.
            if self._url and takes_port and "0.0.0.0" not in commands.text(recipe.command):
                self._gate = Gate(self._wake.set)
                cleanup.callback(Proxy(*ports.split(self._url), self._gate.enter).close)
        if self._url:
            self._say(
                f"serving on {self._url}" + (", through a private port" if self._gate else "")
            )

    def _supervise(self) -> int:
        restarted = reported = False
        while True:
            booting = self._watch is not None and not (self._watch.is_up or self._watch.is_broken)
            self._wake.wait(0.005 if booting else 0.05)
            self._wake.clear()
            assert self._launch
            code = self._launch.exit_code()
            if time.monotonic() > self._deadline or (code is not None and self._is_ending()):
                return _as_a_shell_would(code)
            if self._deadline < math.inf:
                continue
            if self._log and not self._log.parent.is_dir():
                return 1  # the checkout is gone, and with it any way to run `down`
            ticket = self._take_ticket(running=code is None) if self._asked else None
            if ticket is not None or self._has_edit(running=code is None):
                self._restart(ticket)
                restarted, reported = True, False
            elif code is not None and not self._watch and (code == 0 or not restarted):
                return _as_a_shell_would(code)
            elif code is not None and not reported:
                reported = True
                waiting_for = "an edit" if self._watch else "the next probe"
                self._say(f"the server exited with {code}; waiting for {waiting_for}")

    def _is_ending(self) -> bool:
        """A debugger outlives Ctrl-C and gunicorn outlives SIGHUP, so those only may be the end."""
        return self._deadline < math.inf or time.monotonic() < self._signalled + _SHUTDOWN

    def _has_edit(self, *, running: bool) -> bool:
        """Requests that were waiting at the gate before this look may pass if it finds nothing."""
        if self._watch is None or self._launch is None:
            return False
        waiting = self._gate.waiting() if self._gate else []
        edited = self._watch.edited(self._launch, running=running, thorough=bool(waiting))
        if edited:
            self._say(f"{edited} changed; restarting")
        elif self._gate and (self._watch.is_up or self._watch.is_broken):
            self._gate.admit(waiting, self._watch.backend if self._watch.is_up else None)
        return bool(edited)

    def _take_ticket(self, *, running: bool) -> str | None:
        """A probe's request for a clean process. None if the one that runs will do."""
        self._asked, order, launch = False, {}, self._launch
        with contextlib.suppress(FreshcheckError):
            order = state.load(delegation.ticket_path(self._config.root))
        ticket: str = order.get("ticket", "")
        may_keep = order.get("may_keep") and running
        if may_keep and launch and self._watch and self._watch.is_undisturbed(launch):
            self._launch = launch._replace(ticket=ticket, kept=True).save()
            return None
        self._say("restarting for a probe")
        return ticket

    def _restart(self, ticket: str | None) -> None:
        old = self._launch
        assert old
        if self._gate:
            self._gate.drain()
        processes.stop(old.members)
        if self._watch:
            self._watch.wait_for_quiet()
        try:
            if ticket is None:  # a probe has run the build itself
                self._build()
        except UnreachableError as error:
            self._say(f"{error}\n{error.log}")
            if self._watch:
                self._watch.failed()
            return
        self._start(heal=True, ticket=ticket or "")
        old.stop()

    def _build(self) -> None:
        if self._config.build:
            commands.run("build", self._config.build, self._config.root, config=self._config)

    def _start(self, *, heal: bool, ticket: str = "") -> None:
        recipe = self._recipe
        port = ports.any_free() if self._gate else ports.split(self._url)[1] if self._url else None
        launch = launches.prepare(recipe.root, LaunchRole.FOREGROUND, recipe.command, self._url)
        if self._watch:
            self._watch.starting(ports.url_for(port, self._url) if port else None)
        watched = self._watch is not None
        launch = launch._replace(ticket=ticket, log=self._log, watched=watched, setup=self._setup)
        self._launch = launches.spawn(launch, recipe, port, heal=heal)

    def _stop(self) -> None:
        if self._launch:
            self._launch.stop()

    def _handle_signals(self) -> None:
        signal.signal(signal.SIGUSR1, self._on_request)
        for name in (*_ENDING, *_PASSED_ON):
            number = getattr(signal, name)
            if signal.getsignal(number) is not signal.SIG_IGN or name == "SIGINT":
                signal.signal(number, self._on_signal)

    def _on_request(self, number: int, frame: object) -> None:
        self._asked = True

    def _on_signal(self, number: int, frame: object) -> None:
        name = signal.Signals(number).name
        from_keyboard = name in ("SIGINT", "SIGQUIT") and has_the_keyboard()
        self._signalled = time.monotonic()
        if name in _ENDING and not from_keyboard:
            self._deadline = min(self._deadline, self._signalled + _SHUTDOWN)
        leader = self._launch.leader.process() if self._launch and self._launch.leader else None
        if leader and not from_keyboard:
            for process in _below_shells(leader):
                processes.ask(partial(process.send_signal, number))


def _below_shells(process: psutil.Process) -> list[psutil.Process]:
    """The processes to signal: a shell does not pass signals on to its program."""
    children = processes.ask(process.children) or []
    program = os.path.basename(processes.ask(process.exe) or "")
    if not children or program not in processes.SHELLS:
        return [process]
    return [below for child in children for below in _below_shells(child)]


def _as_a_shell_would(code: int | None) -> int:
    return 128 + signal.SIGKILL if code is None else code if code >= 0 else 128 - code


def has_the_keyboard() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False

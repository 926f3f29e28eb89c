"""Waits for a launch to serve, and says why as soon as it is clear that it will not."""

from __future__ import annotations

import re
import signal
import threading
import time
from functools import partial
from importlib import import_module

from ..errors import StrangerError, UnreachableError
from ..system import mailbox
from . import cmdline, commands, discover, logs
from .host import ports, processes
from .launches import Launch
from .ownership import Server
from .state import hello, outside

_ERROR = r"(?m)^\s*(\w+\.)*\w*(Error|Exception)\b|Application startup failed"
_STACK = r'(?m)^\W*(File ".*", line \d|at .*:\d)|Application startup failed'
_PORT_TAKEN = r"(?i)already in use|is in use|EADDRINUSE"
# A reloader outlives its app's crash. Once the log ends in an error and stays so, stop waiting.
_SILENCE_AFTER_ERROR = 6.0


def wait(launch: Launch, *, ready: str | None, timeout: float) -> Server:
    """Return the server once it answers. Raises UnreachableError or StrangerError."""
    _import_what_comes_next()
    return _Boot(launch, ready, timeout).wait()


def _import_what_comes_next() -> None:
    """These are slow, and are left out of the command's start-up to be imported during a boot."""
    for module in ("freshcheck.client.http", "httpcore", "freshcheck.services.state.mismatches"):
        import_module(module)


class _Boot:
    def __init__(self, launch: Launch, ready: str | None, timeout: float) -> None:
        self._launch, self._ready, self._timeout = launch, ready, timeout
        self._began = self._checked = self._log_since = time.monotonic()
        self._deadline = self._began + timeout
        self._log = self._waiting_for = ""
        self._listened = False

    def wait(self) -> Server:
        try:
            while not (server := self._serving()):
                self._check()
                time.sleep(self._pause())
        except UnreachableError as error:
            if self._launch.url and re.search(_PORT_TAKEN, error.log):
                self._refuse_strangers(self._launch.url)  # what was taken for a proxy was none
            raise
        return server

    def _pause(self) -> float:
        """How long to sleep before the next look, which takes processor time from the boot."""
        if not self._launch.url:  # each look searches the launch's processes for a port
            return 0.05
        waited = time.monotonic() - self._began
        return min(max(waited / 100, 0.002), 0.02)

    def _serving(self) -> Server | None:
        """The server, if it is ready now. Otherwise `_waiting_for` says what it lacks."""
        launch = self._launch
        url = launch.url or discover.listening_url(launch.members(), launch.root)
        self._waiting_for = f"nothing listens on {url or 'any port'}"
        if url is None or not ports.is_open(*ports.split(url)):
            return None
        self._waiting_for = f"{url} accepts connections but does not answer"
        greeting = self._greet(url)
        # A proxy in front answers for a server that is still booting.
        if greeting is None or (not greeting.stamp and greeting.status in (502, 503, 504)):
            return None
        self._check_crash()
        if self._ready:
            answer = hello.get(url, self._ready, max(self._deadline - time.monotonic(), 0.1))
            status = answer.status if answer else "nothing"
            self._waiting_for = f"the `ready` path {self._ready} answers {status}"
            if answer is None or answer.status >= 400:
                time.sleep(0.1)
                return None
        self._launch = launch if launch.url else launch._replace(url=url).save()
        if greeting.report and greeting.report.launch == launch.id:
            return Server(url, (), self._launch, greeting, self._fronted(url))
        return self._by_listeners(url, greeting)

    def _greet(self, url: str) -> hello.Hello | None:
        """Ask the server for its report, and meanwhile go on checking the launch.

        A server may accept connections long before it answers, and may crash in between.
        """
        answers: list[hello.Hello | None] = []

        def ask() -> None:
            answers.append(hello.hello(url, self._launch.root, timeout=self._timeout + 5))

        asking = threading.Thread(target=ask, daemon=True)
        asking.start()
        while asking.is_alive():
            asking.join(0.05)
            if not answers:
                self._check()
        return answers[0] if answers else None

    def _fronted(self, url: str) -> bool:
        """Whether `url` is a proxy's: none of the launch's own sockets has its port."""
        if commands.takes_port(self._launch.command):
            return False
        return ports.split(url)[1] not in processes.ports_of(self._launch.members())

    def _by_listeners(self, url: str, greeting: hello.Hello) -> Server | None:
        """The server, where no report vouches for the answer: the port must be the launch's."""
        launch, (host, port) = self._launch, ports.split(url)
        fronted = self._fronted(url)
        mentioned = cmdline.mentioned_ports(launch.command) - {port}
        if fronted and (mentioned or greeting.status >= 500):
            self._waiting_for = f"another program answers on {url}, and does not reach the server"
            holders = [p for p in launch.members() if mentioned & processes.ports_of([p])]
            # This greeting may be from before the server listened, so ask once more.
            listened, self._listened = self._listened, bool(holders)
            if not (holders and listened):
                time.sleep(0.05)
                return None
        else:
            holders = processes.listeners(host, port)
            self._refuse_strangers(url)
        if not holders:
            raise StrangerError(
                f"{url} is answered by a process that this user cannot inspect.",
                next="For a server in a container, set `restart-command`, not `command`.",
            )
        if not greeting.stamp:
            launch = outside.remember_inputs(launch)
        return Server(url, tuple(holders), launch, greeting, fronted)

    def _refuse_strangers(self, url: str) -> None:
        launch = self._launch
        holders = processes.listeners(*ports.split(url))
        ours = {*launch.members(), launch.owner.process() if launch.owner else None}
        if strangers := [process for process in holders if process not in ours]:
            raise discover.stranger_error(strangers, url)

    def _check(self) -> None:
        """Raise if the launch has crashed, ended or run out of time."""
        now = time.monotonic()
        if now - self._checked < 0.05:
            return
        self._checked = now
        self._check_crash()
        if self._launch.has_ended():
            code = self._launch.exit_code()
            raise self._failure(
                "exited" + ("" if code is None else f" with {code}") + " during boot"
            )
        log = logs.tail(self._launch.log, 3)
        if log != self._log:
            self._log, self._log_since = log, now
        silent = now - self._log_since > _SILENCE_AFTER_ERROR
        if silent and self._ends_in_a_crash(log) and self._has_reloader():
            raise self._failure("logged an error during boot and never began to serve")
        if now > self._deadline:
            self._dump_stacks()
            raise self._failure(
                f"was not ready after {self._timeout:g} s: {self._waiting_for}",
                "Check the command, its port and `ready`, or allow more time with --timeout.",
            )

    def _ends_in_a_crash(self, end: str) -> bool:
        """Whether the log ends in a traceback. An error with no stack was handled by the app."""
        return bool(re.search(_ERROR, end) and re.search(_STACK, logs.tail(self._launch.log)))

    def _has_reloader(self) -> bool:
        """Whether a reloader may keep the launch alive after the app has crashed."""
        wrappers = (*processes.SHELLS, "uv")
        return sum(processes.ask(p.name) not in wrappers for p in self._launch.members()) > 1

    def _check_crash(self) -> None:
        if self._launch.note(mailbox.CRASH):
            raise self._failure("could not load the app")

    def _dump_stacks(self) -> None:
        for process in self._launch.members():
            processes.ask(partial(process.send_signal, signal.SIGURG))
        time.sleep(0.2)

    def _failure(
        self, what: str, advice: str = "Fix the error, then try again."
    ) -> UnreachableError:
        message = f"The server ({commands.text(self._launch.command)}) {what}."
        return UnreachableError(message, next=advice, log=self._launch.last_words())

"""A proven-fresh server, held for the length of a test run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..config import Config
from ..errors import StrangerError, UnreachableError
from ..evidence.verdict import Require, Verdict
from ..invocation import Invocation
from ..protocol import Fault
from ..services import commands, discover, locking, logs, service_group
from ..services.ownership import Server
from ..services.server_options import Restart, ServerOptions
from ..services.state import freshness
from ..services.state.hello import hello
from ..stamp import Stamp, State
from ..system.root import project_id
from ..verify.run import Run
from ..verify.scenario import Demands
from ..verify.steps.logins import read_login
from ..verify.steps.report import require_login
from ..verify.steps.visitor import Visitor


@dataclass(frozen=True)
class Lease:
    invocation: Invocation
    server: Server
    run: Run | None = None  # None under `exec`, which judges the server itself
    left_running: bool = False  # started for sharing, so somebody must `release` it
    secrets: set[str] = field(default_factory=set, repr=False, compare=False)  # of the logins

    @property
    def config(self) -> Config:
        return self.run.config if self.run else self.invocation.config

    @property
    def url(self) -> str:
        return self.server.url

    def log(self, lines: int = 40) -> str:
        """The end of the server's output, without secrets."""
        log = self.server.launch.log if self.server.launch else None
        return self.invocation.redactor(self.secrets).text(logs.tail(log, lines))

    @contextlib.contextmanager
    def logged_in(self, name: str | None, timeout: float) -> Iterator[Visitor]:
        """A client's headers and cookies for this login, by default the `login` setting's."""
        visitor = Visitor(self.config, self.server, timeout, self.secrets)
        with contextlib.closing(visitor):
            if login := read_login(self.config, name):
                require_login(visitor, login)
            yield visitor

    def problems(self, headers: Iterable[tuple[str, str]] | None = None) -> list[str]:
        """Why the response with these headers, or else the server, is not fresh."""
        stamp = None if headers is None else Stamp.from_headers(headers)
        ours = stamp is not None and stamp.project == project_id(str(self.config.tree))
        if stamp and (ours or not self.config.restart_command):
            faults = freshness.of_answer(self.config, self.server, stamp, None).faults
        elif stamp and stamp.state is not State.FRESH:
            faults = (freshness.responder_fault("the response says so", stamp.state),)
        else:
            # A crash that gets past the middleware has no stamp, and a container has another root.
            faults = self._ask(stamped=headers is None or stamp is not None)
        return _described(faults)

    def lapses(self) -> list[str]:
        """Why the tests so far say nothing about the code on the disk."""
        if self.run is None:
            return self.problems()
        try:
            self.run.look()
        except UnreachableError as error:
            return [str(error)]
        redactor = self.invocation.redactor(self.secrets)
        result = self.run.conclude("pytest", redactor).redacted(redactor)
        if result.verdict is Verdict.VERIFIED:
            return []
        return _described(result.stale) or [result.summary, *result.notes]

    def _ask(self, *, stamped: bool) -> tuple[Fault, ...]:
        greeting = hello(self.url, self.config.root)
        if greeting is None:
            return (freshness.responder_fault("the server does not answer", State.UNKNOWN),)
        if greeting.stamp and self.server.fronted and not stamped:
            return (freshness.responder_fault("something in front of the server answered"),)
        return freshness.of_server(self.config, self.server._replace(greeting=greeting)).faults


def _described(faults: Iterable[Fault]) -> list[str]:
    return [f"{fault.state.value}: {fault.path}: {fault.reason}" for fault in faults]


@contextlib.contextmanager
def lease(invocation: Invocation, *, shared: bool, timeout: float) -> Iterator[Lease]:
    """A private copy where the command allows one. `shared` says that other processes ask too."""
    if url := invocation.env.get("FRESHCHECK_URL"):
        # `exec` is watching that server, and counts the canaries of the requests sent there.
        yield Lease(invocation, Server(url))
        return
    config, options = invocation.config, ServerOptions(isolated=True, timeout=timeout)
    with Run(invocation, options, Demands(Require.NONE)) as run:
        held = run.open()
        command = held.recipe.command if held.recipe else None
        private = commands.takes_port(command) and not config.restart_command
        if not (private or run.is_sandboxed):
            # One port for everybody: a restart would pull the server from under the others.
            restart = Restart.IF_STALE if shared else Restart.ALWAYS
            held.options = ServerOptions(restart, keep=shared, timeout=timeout)
            held.running = held.running or discover.find(config)
        started = held.running is None and not config.restart_command
        run.start()
        with run.watching():
            yield Lease(invocation, run.server, run, shared and started and not private)


def release(config: Config) -> None:
    """Stop the server and the services that a shared lease left running."""
    with locking.hold(config.root), contextlib.suppress(StrangerError, UnreachableError):
        if (server := discover.find(config)) and server.launch and not server.supervisor():
            server.stop()
            service_group.stop(service_group.running_in(config.root))

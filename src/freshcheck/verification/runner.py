"""The project's test command in a sandbox: one run of it on the new code, and its old trees."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..data import escapes
from ..evidence.observation import Observation
from ..protocol import Plan
from ..services import commands, tasks
from ..services.commands import Command
from ..services.launches import BOOTSTRAP
from ..verify import programs
from ..verify.programs import Program
from ..verify.reruns import Reruns
from ..verify.run import Run

#: The tests of one run get this many times `--timeout`, and one test gets it once.
TIMEOUTS = 4


@dataclass(frozen=True)
class Round:
    """One run of the command on the new code."""

    program: Program
    ended: tasks.Ended
    own: Observation  # of the command itself, with all that ran outside its tests
    reruns: Reruns


class Runner:
    """Close it to stop what still runs on an old tree. `run` is sandboxed."""

    def __init__(self, run: Run, command: Command) -> None:
        commands.require_program(command, run.config.root, commands.environment(run.config))
        escapes.refuse("`test`", command)
        self._run, self._command = run, commands.keeping_on_path(command, BOOTSTRAP)
        self._cleanup = contextlib.ExitStack()
        self.name = commands.text(command)
        self.timeout = run.session.options.timeout
        self.limit = TIMEOUTS * self.timeout
        self.seconds = 0.0  # that it has taken on the new code
        self.interruption: BaseException | None = None  # such as Ctrl-C, to be raised again

    def close(self) -> None:
        self._cleanup.close()

    def once(
        self,
        choice: Plan,
        meanwhile: Callable[[Reruns], None] = lambda reruns: None,
        *,
        traced: bool = True,
    ) -> Round:
        """`choice` says which tests to run. `meanwhile` may begin a run on an old tree."""
        run, config = self._run, self._run.config
        env = {**commands.environment(config), "CI": "true"}
        with programs.following(run, env, relayed=traced, choice=choice, traced=traced) as program:
            reruns = self._reruns(program)
            meanwhile(reruns)
            limit = max(self.limit - self.seconds, self.timeout)
            ended = tasks.run(
                config, self._command, program.env, limit, url=program.url, holds_interruptions=True
            )
        self.seconds += program.seconds
        self.interruption = ended.interruption
        own = replace(program.observation(self.name, ended.code), again=("verify",))
        return Round(program, ended, own, reruns)

    def _reruns(self, program: Program) -> Reruns:
        run, command = self._run, self._command
        with_server = tasks.wants_a_server(command)
        reruns = Reruns(
            run, program, command, run.config.root, with_server=with_server, limit=self.limit
        )
        self._cleanup.callback(reruns.close)
        return reruns

"""Runs a command with no terminal, to its end or to a time limit, and leaves nothing behind."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .. import protocol
from ..config import Config
from . import commands, launches, logs
from .commands import Command
from .host import processes
from .launches import Launch

# Django's test runner takes the first Ctrl-C to mean "after this test".
_WAITS_AFTER_INTERRUPTS = (3.0, 10.0)


class Ended(NamedTuple):
    code: int | None  # None if it was stopped
    log: str  # the end of its output
    stopped_at: float = math.inf  # by `protocol.ticks`
    interruption: BaseException | None = None  # such as Ctrl-C, for the caller to raise again


def wants_a_server(command: Command) -> bool:
    """Whether it asks for the address that `spawn` can give it."""
    text = commands.text(command)
    return "{url}" in text or "FRESHCHECK_URL" in text


def under_a_plan(env: Mapping[str, str], root: Path, token: str) -> dict[str, str]:
    """The variables with which a command's Python processes follow this plan, and report."""
    path = filter(None, (launches.BOOTSTRAP, env.get("PYTHONPATH")))
    return {
        **env,
        "PYTHONPATH": os.pathsep.join(path),
        protocol.ENV_COMMAND: f"{token}:{root}",
        protocol.ENV_HEAL: "1",
    }


def run(
    config: Config,
    command: Command,
    env: Mapping[str, str],
    limit: float,
    *,
    url: str | None = None,
    folder: Path | None = None,
    holds_interruptions: bool = False,
) -> Ended:
    with contextlib.ExitStack() as cleanup:
        launch = spawn(config, command, env, cleanup, url=url, folder=folder)
        return finish(launch, limit, holds_interruptions=holds_interruptions)


def finish(launch: Launch, limit: float, *, holds_interruptions: bool = False) -> Ended:
    """Wait for its end. At the limit it gets Ctrl-C first, so that a test runner still reports."""
    code = interruption = None
    try:
        code = wait(launch, limit)
    except BaseException as error:
        if not holds_interruptions:
            raise
        interruption = error
    stopped_at = protocol.ticks() if code is None else math.inf
    for patience in _WAITS_AFTER_INTERRUPTS if code is None else ():
        for process in launch.members():
            processes.ask(partial(process.send_signal, signal.SIGINT))
        if wait(launch, patience) is not None:
            break
    launch.stop()
    return Ended(code, take_log(launch), stopped_at, interruption)


def spawn(
    config: Config,
    command: Command,
    env: Mapping[str, str],
    cleanup: contextlib.ExitStack,
    *,
    url: str | None = None,
    folder: Path | None = None,
) -> Launch:
    """It is stopped when `cleanup` closes."""
    if url:
        command, env = commands.replace(command, "{url}", url), {**env, "FRESHCHECK_URL": url}
    launch = launches.prepare(config.root, launches.LaunchRole.TASK, command, None)
    cleanup.callback(lambda: launch.stop())  # bound late, so that it knows the leader
    recipe = launches.Recipe(command, config.root, folder or config.root, env)
    launch = launches.spawn(launch, recipe, None, heal=False)
    return launch


def wait(launch: Launch, limit: float) -> int | None:
    deadline = time.monotonic() + limit
    while (code := launch.exit_code()) is None and time.monotonic() < deadline:
        time.sleep(0.01)
    return code


def take_log(launch: Launch) -> str:
    """Read the log and delete it, as it may hold secrets."""
    text = logs.tail(launch.log)
    if launch.log:
        launch.log.unlink(missing_ok=True)
    return text

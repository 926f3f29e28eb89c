"""`freshcheck up --watch`: the supervisor of `run --watch`, with no terminal and a log."""

from __future__ import annotations

import pickle
import subprocess
import sys
import time
from dataclasses import replace

from ... import state
from ...config import Config
from ...errors import UnreachableError
from ...protocol import WIRE_VERSION
from ...system import disk
from .. import boot, launches, locking, logs
from ..launches import Recipe
from ..ownership import Server

# A shell changes these from one command to the next, and no app reads them.
_INCIDENTAL = frozenset({"_", "OLDPWD", "PWD", "SHLVL"})


def setup_of(config: Config, recipe: Recipe) -> str:
    """A digest of the runtime, settings and environment that a server is started with."""
    env = sorted(pair for pair in recipe.env.items() if pair[0] not in _INCIDENTAL)
    settings = (config.url, config.build, config.ignore, config.inputs, config.service_commands)
    setup = (WIRE_VERSION, recipe.command, recipe.folder, env, settings)
    return disk.digest(ascii(setup).encode())


def start(config: Config, recipe: Recipe, timeout: float) -> Server:
    """Call it with the checkout's lock held. The watcher stays even if the app does not boot."""
    log = logs.start(config.root, "server")
    with locking.lend(config.root):
        with log.open("ab") as output:
            logs.keep_trimmed(log, output.fileno(), recipe.env)
            watcher = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.daemon"],
                cwd=state.folder(config.root),  # where no module of the project hides one of ours
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        assert watcher.stdin
        with watcher.stdin:
            orders = replace(config, environ=dict(config.environ)), recipe, log
            pickle.dump(orders, watcher.stdin)
        launch = _first_launch(config, watcher)
    if launch is None:
        raise UnreachableError(
            "The watcher ended before it started the server.",
            next="Fix the error, then try again.",
            log=logs.tail(log),
        )
    return boot.wait(launch, ready=config.ready, timeout=timeout)


def _first_launch(config: Config, watcher: subprocess.Popen[bytes]) -> launches.Launch | None:
    while watcher.poll() is None:
        for launch in launches.recorded(config.root):
            if launch.leader and launch.owner and launch.owner.pid == watcher.pid:
                return launch
        time.sleep(0.01)
    return None

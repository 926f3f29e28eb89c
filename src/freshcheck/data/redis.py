"""Starts a private, empty Redis, whose log of writes shows whether a request wrote."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import time
from pathlib import Path

from ..config import Config
from ..errors import UsageError
from ..services import commands, launches, logs
from ..services.host import ports


def start(config: Config, socket: Path, folder: Path, cleanup: contextlib.ExitStack) -> int:
    """It listens on `socket`, and on the port of 127.0.0.1 that is returned."""
    env = commands.environment(config)
    found = (shutil.which(name, path=env["PATH"]) for name in ("redis-server", "valkey-server"))
    program = next(filter(None, found), None)
    if program is None:
        raise UsageError(
            "The app uses Redis, and the sandbox cannot start a private one without redis-server.",
            next="Install redis-server or valkey-server. It need not be running.",
        )
    port, data = ports.any_free(), Path(tempfile.mkdtemp(prefix="redis", dir=folder))
    command: tuple[str, ...] = (program, "--bind", "127.0.0.1", "--port", str(port), "--save", "")
    command += ("--unixsocket", str(socket), "--dir", str(data), "--databases", "256")
    command += ("--appendonly", "yes", "--appendfsync", "no")
    launch = launches.prepare(config.root, launches.LaunchRole.TASK, command, None)
    cleanup.callback(lambda: launch.stop())  # bound late, so that it knows the leader
    recipe = launches.Recipe(command, config.root, socket.parent, env)
    launch = launches.spawn(launch, recipe, None, heal=False)
    deadline = time.monotonic() + 30
    # It opens the socket after the port, so the port is then known to be its own.
    while not socket.exists():
        if launch.exit_code() is not None or time.monotonic() > deadline:
            raise UsageError(
                f"The sandbox's redis-server did not start: {logs.tail(launch.log, 2)}",
                next="Check that redis-server runs by hand.",
            )
        time.sleep(0.005)
    return port

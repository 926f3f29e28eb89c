"""Servers that freshcheck started: how one is spawned, recorded, found again and stopped.

Every process of a launch carries its id in the environment, and the record is written before the
first of them starts. So a launch can be found whatever happened to its parent, to the command
that made it, or to its checkout.
"""

from __future__ import annotations

import contextlib
import enum
import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import psutil

from .. import codec, protocol, state
from ..errors import UsageError
from ..system import disk, envfiles, mailbox
from . import cmdline, commands, locking, logs
from .cmdline import Command
from .host import interrupts, processes, spawning
from .host.processes import Identity, ask

BOOTSTRAP = str(Path(protocol.__file__).parent / "runtime" / "bootstrap")

# Unreaped children would linger as zombies in a program that uses the Python API.
_children: dict[str, subprocess.Popen[bytes]] = {}


class LaunchRole(str, enum.Enum):
    BACKGROUND = "background"  # the checkout's server, until `down`
    FOREGROUND = "foreground"  # the checkout's server, under `run`
    TEMPORARY = "temporary"  # the checkout's server, for as long as its owner needs it
    PRIVATE = "private"  # an isolated copy or the base revision, likewise
    TASK = "task"  # no server: a check's command or service


class Recipe(NamedTuple):
    """How to start a server. `folder` is where it runs, and `root` the project that it serves."""

    command: Command
    root: Path
    folder: Path
    env: Mapping[str, str]


class Launch(NamedTuple):
    """One start of a server, a service or a task, as it is stored in `.freshcheck/servers/`."""

    id: str
    root: Path  # the checkout that it belongs to, even when it runs a copy of the base
    role: LaunchRole
    command: Command
    url: str | None  # None until it listens, if the command chooses its own port
    at: float
    owner: Identity | None = None  # the command that will stop or restart it
    leader: Identity | None = None
    log: Path | None = None
    ticket: str = ""  # the request for a restart that it answers
    kept: bool = False  # it was started before that request
    scratch: Path | None = None  # the root of the sandbox's copy, if it runs in one
    inputs: Mapping[str, str] = MappingProxyType({})  # for a server with no ledger
    service: str = ""  # its name, if it is a service and not the web server
    watched: bool = False  # its owner restarts it after an edit
    setup: str = ""  # under `--watch`: a digest of what it was started with

    @property
    def is_the_server(self) -> bool:
        """Whether it is the checkout's server, and not a private copy, a service or a task."""
        return self.role not in (LaunchRole.PRIVATE, LaunchRole.TASK) and not self.service

    @property
    def is_a_shared_service(self) -> bool:
        return bool(self.service) and self.role is not LaunchRole.PRIVATE

    def supervisor(self) -> psutil.Process | None:
        """The live `freshcheck run` that restarts it."""
        if self.role is LaunchRole.FOREGROUND and self.owner:
            return self.owner.process()
        return None

    def save(self) -> Launch:
        state.save(_path(self.root, self.id), codec.encode(self))
        return self

    def members(self) -> list[psutil.Process]:
        """Its processes: those that carry its id, its leader, and their descendants."""
        return list(processes.with_descendants(self._marked()))

    def _marked(self) -> list[psutil.Process]:
        leader = self.leader.process() if self.leader else None
        mark = protocol.ENV_TASK if self.role is LaunchRole.TASK else protocol.ENV_LAUNCH
        marked = [process for process, _ in processes.with_variable(mark, self.id)]
        return [*marked, leader] if leader else marked

    def has_ended(self) -> bool:
        """Whether all its processes are gone, including those that a daemon left running."""
        if self.id in _children:
            _children[self.id].poll()
        if self.leader and self.leader.process():
            return False
        return self.exit_code() not in (0, None) or not self.members()

    def exit_code(self) -> int | None:
        return _children[self.id].poll() if self.id in _children else None

    def note(self, ending: str) -> str:
        """What a process of this launch left in the mailbox."""
        try:
            return disk.read_text(os.path.join(mailbox.user_box(), self.id + ending))
        except OSError:
            return ""

    def last_words(self) -> str:
        """The traceback of a failed boot, or else the end of the log."""
        text = self.note(mailbox.CRASH) or logs.tail(self.log) or self.note(mailbox.UNCAUGHT)
        return "\n".join(text.rstrip().splitlines()[-40:])

    def stop(self) -> None:
        with interrupts.deferred():
            if self.service:
                processes.wind_down(self._marked())
            processes.stop(self._marked)
            if child := _children.pop(self.id, None):
                child.poll()
            self.forget()

    def forget(self) -> None:
        """Delete its record and its notes."""
        with contextlib.suppress(OSError):
            for ending in (mailbox.CRASH, mailbox.UNCAUGHT, mailbox.SERVED):
                Path(mailbox.user_box(), self.id + ending).unlink(missing_ok=True)
            shutil.rmtree(mailbox.roll(self.id))
        if self.root.is_dir():
            _path(self.root, self.id).unlink(missing_ok=True)


def prepare(root: Path, role: LaunchRole, command: Command, url: str | None, **more: Any) -> Launch:
    """A launch that has not started. Arrange for its `stop` before you `spawn` it."""
    locking.require_posix()
    owner = None if role is LaunchRole.BACKGROUND else Identity.of(psutil.Process())
    return Launch(mailbox.new_token(), root, role, command, url, time.time(), owner, **more)


def spawn(launch: Launch, recipe: Recipe, port: int | None, *, heal: bool) -> Launch:
    """Start the launch, and return it with its log and its leader.

    With `heal`, its Pythons replace old bytecode and do not just report it.
    """
    command = commands.replace(recipe.command, "{port}", str(port))
    if launch.role is LaunchRole.TASK:
        env = {**recipe.env, protocol.ENV_TASK: launch.id}
        if protocol.ENV_COMMAND in env or protocol.ENV_SANDBOX in env:
            command = commands.keeping_on_path(command, BOOTSTRAP)
    else:
        env = _attached(launch, recipe, heal)
        command = commands.keeping_on_path(command, BOOTSTRAP)
    with interrupts.deferred(), contextlib.ExitStack() as files:
        options: dict[str, Any] = {}
        if launch.role is not LaunchRole.FOREGROUND:
            private = f"private-{os.getpid()}-{launch.id[:6]}"
            name = "server" if launch.is_the_server else private
            if launch.is_a_shared_service:
                name = logs.of_service(launch.service)
            log = logs.start(launch.root, name)
            launch = launch._replace(log=log)
            output = files.enter_context(log.open("ab"))
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            options["start_new_session"] = True
            env["PYTHONUNBUFFERED"] = "1"
            if launch.owner is None:  # it outlives this command
                logs.keep_trimmed(log, output.fileno(), recipe.env)
        launch.save()
        try:
            argv = commands.argv(command, env)
            child = spawning.start(argv, cwd=recipe.folder, env=env, **options)
        except OSError as error:
            launch.forget()
            raise UsageError(f"Cannot run `{commands.text(command)}`: {error.strerror}.") from None
        _children[launch.id] = child
        return launch._replace(leader=ask(lambda: Identity.of(psutil.Process(child.pid)))).save()


def _attached(launch: Launch, recipe: Recipe, heal: bool) -> dict[str, str]:
    """The environment that attaches freshcheck to each Python of the launch."""
    env = dict(recipe.env)
    for name in (
        protocol.ENV_HEAL,
        protocol.ENV_ORIGINAL,
        protocol.ENV_SERVICE,
        protocol.ENV_COMMAND,
    ):
        env.pop(name, None)
    if launch.service:
        env[protocol.ENV_SERVICE] = launch.service
    given = env.get("PYTHONPATH") or _python_path_to_come(recipe)
    path = [entry for entry in given.split(os.pathsep) if entry]
    env |= {
        "PYTHONPATH": os.pathsep.join(dict.fromkeys([BOOTSTRAP, *path])),
        protocol.ENV_ROOT: str(recipe.root),
        protocol.ENV_LAUNCH: launch.id,
        protocol.ENV_DOTENV: envfiles.at_launch(str(recipe.root)),
        # Otherwise setproctitle writes the new title over the environment, id included.
        "SPT_NOENV": "1",
    }
    # Granian's reloader would restart on each line of its own log.
    env.setdefault("GRANIAN_RELOAD_IGNORE_DIRS", protocol.STATE_FOLDER)
    if heal:
        env[protocol.ENV_HEAL] = "1"
    return env


def _python_path_to_come(recipe: Recipe) -> str:
    """The PYTHONPATH that `uv run --env-file` would have set, were ours not there to hide it."""
    launchers = [program.launcher for program in cmdline.parse(recipe.command)]
    # Only uv's own options count: the app's `--env-file` comes too late for the import path.
    options = [word for each in launchers if "uv" in map(os.path.basename, each) for word in each]
    if not options:
        return ""
    files = cmdline.option(options, "--env-file")
    values: dict[str, str] = {}
    for file in files or recipe.env.get("UV_ENV_FILE", "").split():
        values |= envfiles.values_in(str(recipe.folder / file))
    known = {**values, **recipe.env, "PWD": str(recipe.folder), "PYTHONPATH": ""}
    return re.sub(r"\$\{?(\w+)\}?", lambda m: known.get(m[1], ""), values.get("PYTHONPATH", ""))


def recorded(root: Path) -> list[Launch]:
    """This checkout's launches, oldest first, running or not."""
    found = []
    for path in state.folder(root, "servers").glob("*.json"):
        # A record may vanish as it is read. A launch with a damaged one is still found by its id.
        with contextlib.suppress(UsageError, codec.MisfitError):
            found.append(codec.decode(Launch, state.load(path)))
    # A copied checkout brings the original's records along, and those servers are not its own.
    return sorted((launch for launch in found if launch.root == root), key=lambda launch: launch.at)


def _path(root: Path, launch_id: str) -> Path:
    return state.folder(root, "servers") / f"{launch_id}.json"


def checkout_of(env: Mapping[str, str]) -> Path | None:
    """The checkout that launched the process with this environment."""
    root = env.get(protocol.ENV_ORIGINAL) or env.get(protocol.ENV_ROOT)
    return Path(root) if root and protocol.ENV_LAUNCH in env else None


def clear_leftovers(root: Path) -> None:
    """Stop what a killed command left running, and forget what has ended."""
    for launch in recorded(root):
        if launch.owner and launch.owner.process():
            continue
        if launch.owner and launch.role is not LaunchRole.FOREGROUND:
            launch.stop()
        elif launch.has_ended():
            launch.forget()
        elif launch.log:
            logs.trim(launch.log)
    in_use = {launch.log for launch in recorded(root)}
    for log in state.folder(root, "logs").glob("private-*"):
        owner = log.name.split("-")[1]
        if owner.isdigit() and not psutil.pid_exists(int(owner)) and log not in in_use:
            log.unlink(missing_ok=True)

"""A server's processes, and whether they are this checkout's. Only ours is ever signalled."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from ..system import disk, envfiles, start_time
from ..system.root import find_root
from . import launches
from .host import ports, processes
from .host.processes import ask
from .launches import Launch, LaunchRole, Recipe
from .state.hello import Hello

_RELOADER_CHILD = ("RUN_MAIN", "WERKZEUG_RUN_MAIN", "WERKZEUG_SERVER_FD")


class Server(NamedTuple):
    """A running web server. It has a `launch` if freshcheck started it."""

    url: str
    listeners: tuple[psutil.Process, ...] = ()
    launch: Launch | None = None
    greeting: Hello | None = None  # None if it gave no answer
    fronted: bool = False  # `url` is a proxy's, or a container's published port

    @property
    def needed_host(self) -> str:
        """A host name that the app allows, if it refuses that of `url`."""
        report = self.greeting.report if self.greeting else None
        return report.host if report and ports.split(self.url)[0] == "127.0.0.1" else ""

    @property
    def is_watched(self) -> bool:
        return bool(self.launch and self.launch.watched and self.supervisor())

    @property
    def is_temporary(self) -> bool:
        """Whether another command started it, for only as long as that needs it."""
        return self.launch is not None and self.launch.role is LaunchRole.TEMPORARY

    @property
    def is_unserved(self) -> bool:
        """Whether no request has reached its app yet."""
        return bool(self.greeting and self.greeting.report and self.greeting.report.unserved)

    def on_an_allowed_host(self) -> Server:
        """The server under `localhost`, if its app asks for that. Others go in a `Host` header."""
        if self.needed_host != "localhost":
            return self
        return self._replace(url=ports.url_for(ports.split(self.url)[1], host="localhost"))

    def tree(self) -> set[psutil.Process]:
        """All its processes, without this command and those above it."""
        members = self.launch.members() if self.launch else []
        supervisor = self.supervisor()
        # Under `run --watch` the supervisor holds the port, and it is asked, never stopped.
        heads = [head_of(p) for p in self.listeners if p != supervisor and p not in members]
        return {*members, *processes.with_descendants(heads)} - processes.ourselves()

    def stop(self) -> None:
        """Stop a server of ours, with all its processes, and wait for its port."""
        known: set[psutil.Process] = set()

        def find() -> set[psutil.Process]:
            known.update(self.tree())  # a worker whose parent has gone is in no tree any more
            return known

        processes.stop(find)
        if self.launch:
            self.launch.forget()
        deadline = time.monotonic() + 2
        while self.url and not self.fronted and time.monotonic() < deadline:
            if not ports.is_open(*ports.split(self.url)):
                break
            time.sleep(0.01)

    def supervisor(self) -> psutil.Process | None:
        """The `freshcheck run` that restarts this server."""
        return self.launch.supervisor() if self.launch else None

    def last_words(self) -> str:
        """The end of its log, or nothing for a server that freshcheck did not launch."""
        return self.launch.last_words() if self.launch else ""

    def is_attended(self) -> bool:
        """Whether a person started it, and is at it in a terminal or a debugger."""
        return self.launch is None and any(map(processes.is_attended, self.tree()))

    def workers(self) -> set[psutil.Process]:
        """The listeners that serve, as opposed to the masters and reloaders above them."""
        report = self.greeting.report if self.greeting else None
        holders = [process for process in self.tree() if processes.addresses(process)]
        parents = {ask(process.ppid) for process in holders}
        leaves = [process for process in holders if process.pid not in parents]
        greeter = next((each for each in leaves if report and each.pid == report.pid), None)
        if greeter is None:
            return set()
        parent, addresses = ask(greeter.ppid), processes.addresses(greeter)
        return {
            each
            for each in leaves
            if ask(each.ppid) == parent or processes.addresses(each) & addresses
        }

    def recipe(self, root: Path) -> Recipe | None:
        """How it was started."""
        leader = self.launch.leader.process() if self.launch and self.launch.leader else None
        head = leader or next(map(head_of, self.listeners), None)
        if head is None:
            return None
        argv, folder, env = ask(head.cmdline), ask(head.cwd), ask(head.environ)
        # macOS shows its own programs, such as the shell, with an empty environment.
        env = env or next(filter(None, (ask(p.environ) for p in self.listeners)), None)
        if not argv or folder is None or env is None:
            return None
        # A worker's command line, or a title set over it, starts no server.
        if not self.launch and ("--multiprocessing-fork" in argv or ":" in argv[0]):
            return None
        env = {name: value for name, value in env.items() if name not in _RELOADER_CHILD}
        return Recipe(self.launch.command if self.launch else tuple(argv), root, Path(folder), env)

    def outdated_env_file(self, recipe: Recipe) -> str | None:
        """A .env file whose old values a launcher put into `recipe`, which is this server's own."""
        births = (start_time.of(process.pid) for process in self.tree())
        started = min((born.at for born in births if born), default=0)
        report = self.greeting.report if self.greeting else None
        at_fault = {recipe.root / fault.path for fault in (report.faults if report else ())}
        for path in {*envfiles.files_in(str(recipe.root)), *envfiles.files_in(str(recipe.folder))}:
            values = envfiles.values_in(path)
            inherited = values.keys() & recipe.env.keys()
            differs = any(not envfiles.could_give(values[k], recipe.env[k]) for k in inherited)
            was_exported = bool(inherited) and 2 * len(inherited) >= len(values)
            # Only a report can show a key that was removed, or that the change was a mere touch.
            incomplete = was_exported and (report is not None or inherited != values.keys())
            changed = Path(path) in at_fault if report else (disk.changed_at(path) or 0) > started
            if changed and (differs or incomplete):
                return os.path.relpath(path, recipe.root)
        return None


def is_ours(process: psutil.Process, root: Path) -> bool:
    """Whether the process is this user's, and was launched for this checkout or runs in it."""
    folder, env = ask(process.cwd), ask(process.environ)
    if not folder or env is None or not may_be_signalled(process):
        return False
    if checkout := launches.checkout_of(env):
        return checkout == root
    return belongs(folder, root)


def may_be_signalled(process: psutil.Process) -> bool:
    return processes.is_same_user(process) and process not in processes.ourselves()


def belongs(folder: str, root: Path) -> bool:
    """Whether the folder is in this checkout, and not in another one nested in it."""
    if not (folder + os.sep).startswith(str(root) + os.sep) or not os.path.isdir(folder):
        return False
    return find_root(folder) == str(root)


def head_of(process: psutil.Process) -> psutil.Process:
    """The outermost process of the same server. A shell or `uv run` above it ends by itself."""
    while (parent := ask(process.parent)) and parent not in processes.ourselves():
        argv, env = ask(process.cmdline) or [], ask(process.environ) or {}
        same_line = argv[1:] and argv[1:] == (ask(parent.cmdline) or [])[1:]
        child = "--multiprocessing-fork" in argv or any(name in env for name in _RELOADER_CHILD)
        shared = processes.addresses(process) & processes.addresses(parent)
        # An orphan's new parent is init or a session's reaper, which is another program.
        kin = ask(parent.exe) == ask(process.exe) and ask(parent.cwd) == ask(process.cwd)
        if not (kin and (same_line or child or shared)):
            break
        process = parent
    return process


def command_line(pid: int) -> tuple[list[str], Path] | None:
    """How the server that this worker belongs to was started, and where."""
    head = ask(lambda: head_of(psutil.Process(pid)))
    argv, folder = (ask(head.cmdline), ask(head.cwd)) if head else (None, None)
    return (argv, Path(folder)) if argv and folder else None

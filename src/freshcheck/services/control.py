"""The running servers as a whole: their state, a list of them, and stopping them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import psutil

from .. import protocol, state
from ..config import Config
from ..errors import StrangerError
from ..stamp import State
from . import commands, discover, launches, locking, service_group, session, workers
from .host import processes
from .host.processes import ask
from .ownership import Server
from .state import freshness, survey
from .state.freshness import Freshness
from .state.hello import hello


@dataclass(frozen=True)
class ListedServer:
    """One server. `state` is None if it does not answer."""

    root: Path
    pid: int
    url: str | None
    state: State | None
    role: str  # a `LaunchRole`, or "hand-started"
    command: str
    service: str = ""  # its name, if it is a service or a worker


def status(config: Config) -> tuple[Server, Freshness]:
    """This checkout's server and how fresh it is. Nothing is started or stopped."""
    server = discover.find(config)
    if server is None or server.greeting is None:
        raise discover.silence_error(config, server)
    return server, freshness.of_server(config, server)


def entries(config: Config, *, everywhere: bool = False) -> list[ListedServer]:
    """This checkout's servers and services, and with `everywhere` those launched in others."""
    found = []
    for (root, launch_id), members in _launched().items():
        if root == config.root or everywhere:
            found += _entries(config if root == config.root else Config(root), launch_id, members)
    for server in discover.hand_started(config):
        head = _eldest(list(server.tree() or server.listeners))
        fresh = freshness.of_server(config, server).state if server.greeting else None
        line = processes.command_of(head)
        found.append(ListedServer(config.root, head.pid, server.url, fresh, "hand-started", line))
    for each in survey.by_hand(config):
        if each.pid and (command := ask(partial(_command_of, each.pid))):
            fresh = State(each.state)
            found.append(
                ListedServer(config.root, each.pid, None, fresh, "hand-started", command, each.name)
            )
    return sorted(found, key=lambda entry: (entry.root != config.root, entry.root, entry.pid))


def down(
    config: Config, *, takeover: bool = False, orphans: bool = False
) -> tuple[list[str], list[str]]:
    """Stop this checkout's servers. Returns those that were stopped and those left alone.

    With `orphans`, also stop the ones that freshcheck launched in checkouts that are now gone.
    """
    root = config.root
    stopped: list[str] = []
    spared: list[str] = []
    with locking.hold_or_borrow(root):
        recorded = launches.recorded(root)
        for launch in recorded:
            if run := launch.supervisor():
                stopped.append(processes.describe(run))
                processes.stop([run].copy)
        services = [each for each in recorded if each.service and not each.has_ended()]
        stopped += [
            f"the service {each.service} ({commands.text(each.command)})" for each in services
        ]
        service_group.stop(services)
        for (checkout, _), members in _launched().items():
            if checkout == root or (orphans and not checkout.is_dir()):
                stopped.append(processes.describe(_eldest(members)))
                processes.stop(members.copy)
        for launch in recorded:
            launch.stop()
        for server in _started_by_hand(config):
            name = processes.describe(_eldest(list(server.tree() or server.listeners)))
            if server.is_attended() and not takeover:
                spared.append(name)
            elif server.tree():
                server.stop()
                stopped.append(name)
        for worker in workers.hand_started(root):
            if takeover:
                stopped.append(processes.describe(worker))
                processes.wind_down([worker])
            else:
                spared.append(processes.describe(worker))
        (state.folder(root) / session.WANTED).unlink(missing_ok=True)
    return stopped, spared


def _started_by_hand(config: Config) -> list[Server]:
    if config.restart_command:
        return []
    if not config.url:
        return discover.hand_started(config)
    try:
        server = discover.find(config)
    except StrangerError:
        return []
    return [server] if server and server.listeners else []


def _launched() -> dict[tuple[Path, str], list[psutil.Process]]:
    """The live processes that freshcheck launched, by their checkout and their launch's id."""
    groups = defaultdict(list)
    spared = processes.ourselves()
    for process, env in processes.with_variable(protocol.ENV_LAUNCH):
        if (root := launches.checkout_of(env)) and process not in spared:
            groups[root, env[protocol.ENV_LAUNCH]].append(process)
    return groups


def _eldest(members: list[psutil.Process]) -> psutil.Process:
    return min(members, key=lambda process: (ask(process.create_time) or 0, process.pid))


def _command_of(pid: int) -> str:
    return processes.command_of(psutil.Process(pid))


def _entries(config: Config, launch_id: str, members: list[psutil.Process]) -> list[ListedServer]:
    """The launch's server or service, and the workers that a server's command started."""
    root, head = config.root, _eldest(members)
    recorded = launches.recorded(root) if (root / protocol.STATE_FOLDER).is_dir() else []
    launch = next((each for each in recorded if each.id == launch_id), None)
    services = []
    for each in survey.of_launches(config, [launch] if launch else []):
        if launch and each.pid:
            line = commands.text(launch.command)
            known = State(each.state)
            services.append(
                ListedServer(root, each.pid, None, known, launch.role.value, line, each.name)
            )
    if launch and launch.service:
        return services
    url = (launch.url if launch else None) or discover.listening_url(members, root)
    greeting = hello(url, root, timeout=2) if url else None
    fresh = None
    if url and greeting:
        holders = tuple(process for process in members if processes.addresses(process))
        server = Server(url, holders, launch, greeting)
        base = launch is not None and launch.scratch is not None
        fresh = State.STALE if base else freshness.of_server(replace(config, url=url), server).state
    line = commands.text(launch.command) if launch else processes.command_of(head)
    without_a_record = "unrecorded" if root.is_dir() else "orphan"
    role = launch.role.value if launch else without_a_record
    return [ListedServer(root, head.pid, url, fresh, role, line), *services]

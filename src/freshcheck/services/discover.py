"""Finds this checkout's running server, or names what holds its port instead."""

from __future__ import annotations

import os
from pathlib import Path

import psutil

from .. import state
from ..config import Config
from ..errors import StrangerError, UnreachableError
from ..protocol import ENV_TASK
from ..system.root import project_id
from . import cmdline, commands, launches, recognition
from .host import ports, processes
from .host.processes import ask
from .launches import Launch
from .ownership import Server, belongs, head_of, is_ours, may_be_signalled
from .state.hello import Hello, hello


def find(config: Config) -> Server | None:
    """This checkout's running server. Raises StrangerError if something else has its port."""
    launch = _current_launch(config.root)
    if config.restart_command and config.url:
        greeting = hello(config.url, config.root)
        return Server(config.url, greeting=greeting, fronted=True) if greeting else None
    if config.url:
        return _at_url(config, config.url, launch)
    server = (_launched(launch) if launch else None) or next(iter(hand_started(config)), None)
    return server and server.on_an_allowed_host()


def _current_launch(root: Path) -> Launch | None:
    """The launch of the checkout's server, if it runs or its `freshcheck run` does."""
    for launch in reversed(launches.recorded(root)):
        if launch.is_the_server and (launch.supervisor() or not launch.has_ended()):
            return launch
    return None


def _launched(launch: Launch) -> Server | None:
    """The server of a launch, where the settings have no `url`."""
    members = launch.members()
    url = launch.url or listening_url(members, launch.root) or ""
    if not url:
        return Server("", launch=launch)
    holders = _holders(url)
    supervisor = launch.owner.process() if launch.owner else None
    _refuse([p for p in holders if p not in members and p != supervisor], launch.root, url)
    return Server(url, tuple(holders), launch, hello(url, launch.root) if holders else None)


def listening_url(members: list[psutil.Process], root: Path) -> str | None:
    """Where a launch that chose its own port serves. Of several ports, a stamped one wins."""
    found = {address for p in members if not _is_tool(p) for address in processes.addresses(p)}
    urls = [ports.url_for(port, host=host) for host, port in sorted(found, key=lambda a: a[::-1])]
    if len(urls) > 1:
        answers = {url: answer for url in urls if (answer := hello(url, root, timeout=1))}
        urls = sorted(answers, key=lambda url: answers[url].stamp is None)
    return urls[0] if urls else None


def _holders(url: str) -> list[psutil.Process]:
    return processes.listeners(*ports.split(url)) if ports.is_open(*ports.split(url)) else []


def _at_url(config: Config, url: str, launch: Launch | None) -> Server | None:
    """The server behind the `url` setting. Raises StrangerError if that is not this checkout's."""
    root, (host, port) = config.root, ports.split(url)
    if not processes.is_local(host):
        greeting = hello(url, root)
        return Server(url, greeting=greeting, fronted=True) if greeting else None
    is_open = ports.is_open(host, port)
    holders = processes.listeners(host, port) if is_open else []
    greeting = hello(url, root) if is_open else None
    report = greeting.report if greeting else None
    # A server started from another folder is ours by its own word.
    responder = None
    if report and report.root == str(root):
        responder = ask(lambda: psutil.Process(report.pid))
    supervisor = launch.owner.process() if launch and launch.owner else None
    members = {*launch.members(), supervisor} if launch else set()
    behind = responder is not None and responder not in processes.with_descendants(holders)
    fronted = behind
    if behind and responder and processes.addresses(responder) and is_ours(responder, root):
        holders = [responder]
    elif responder is None and members.isdisjoint(holders) and _may_choose_its_port(config):
        elsewhere = _listening_elsewhere(config, launch, port)
        if not is_open or _is_a_proxy(config, port, holders, greeting, elsewhere):
            holders, fronted, is_open = elsewhere, bool(elsewhere), False
    if is_open and not holders:
        raise StrangerError(
            f"Port {port} is held by a process that this user cannot inspect.",
            next="Free the port, set `restart-command` if it is this project's, or use --isolated.",
        )
    vouched = processes.with_descendants([head_of(responder)]) if responder else set()
    _refuse([p for p in holders if p not in vouched and p != supervisor], root, url)
    if holders:
        own = None if members.isdisjoint(holders) else launch
        return Server(url, tuple(holders), own, greeting, fronted)
    # A server that failed to boot holds no port, but its reloader would take it back.
    return Server(url, launch=launch) if launch and launch.url in (url, None) else None


def _may_choose_its_port(config: Config) -> bool:
    """Whether the app may listen elsewhere than at `url`, which may then be a proxy's."""
    return bool(config.command) and not commands.takes_port(config.command)


def _listening_elsewhere(config: Config, launch: Launch | None, port: int) -> list[psutil.Process]:
    """The app's processes that listen, if not on `port`: a launch's, or else `command`'s own."""
    if launch:
        candidates = launch.members() if launch.url in (config.url, None) else []
    else:
        candidates = [
            process
            for process in processes.everyone()
            if belongs(ask(process.cwd) or "", config.root)
            and _is_hand_started(process)
            and recognition.is_the_command(ask(process.cmdline) or [], config.command)
        ]
    return [
        p for p in candidates if processes.ports_of([p]) and port not in processes.ports_of([p])
    ]


def _is_a_proxy(
    config: Config,
    port: int,
    holders: list[psutil.Process],
    greeting: Hello | None,
    elsewhere: list[psutil.Process],
) -> bool:
    """Whether to take the holders of `url`'s port for a proxy, which is never signalled.

    The app has not vouched for them. If they are no proxy, the next boot finds its port taken.
    Raises StrangerError if they can be neither a proxy nor the app.
    """
    heads = [ask(head_of(process).cmdline) or [] for process in holders]
    if (greeting and greeting.stamp) or any(
        recognition.serves_the_app(argv, config.command) for argv in heads
    ):
        return False
    mentioned = cmdline.mentioned_ports(config.command) - {port}
    if mentioned & processes.ports_of(elsewhere) or (mentioned and not elsewhere):
        return True
    if elsewhere and all(_is_python(p) and _is_hand_started(p) for p in elsewhere):
        return True  # with no stamp such a server is never called fresh, whoever answers for it
    if greeting is None or greeting.status >= 500:
        return True  # as a proxy answers while its app is down
    if holders and (elsewhere or not all(map(_is_python, holders))):
        raise stranger_error(holders, config.url or "")
    return False


def _is_python(process: psutil.Process) -> bool:
    return "python" in (ask(process.exe) or "").lower()


def _is_hand_started(process: psutil.Process) -> bool:
    env = ask(process.environ) or {}
    return not launches.checkout_of(env) and ENV_TASK not in env and may_be_signalled(process)


def _refuse(holders: list[psutil.Process], root: Path, url: str) -> None:
    """Raise StrangerError if any of these live processes is not this checkout's."""
    if strangers := [p for p in holders if not is_ours(p, root) and processes.is_alive(p)]:
        raise stranger_error(strangers, url)


def stranger_error(strangers: list[psutil.Process], url: str) -> StrangerError:
    pids = {process.pid for process in strangers}
    outermost = [process for process in strangers if ask(process.ppid) not in pids]
    return StrangerError(
        f"{url} is not this checkout's server. It is held by "
        + " and ".join(map(processes.describe, outermost[:3]))
        + ", which was left alone.",
        next="Use --isolated, or leave `url` out of the settings to get a port of your own.",
    )


def silence_error(config: Config, server: Server | None) -> UnreachableError:
    if server is None:
        where = f" on {config.url}" if config.url else ""
        message = f"No server of this checkout is running{where}."
        return UnreachableError(message, next="Start it with `freshcheck up`.")
    return UnreachableError(
        f"The server {f'on {server.url} ' if server.url else ''}is running but does not answer.",
        next="Fix the error in its log, if there is one, then restart it with `freshcheck up`.",
        log=server.last_words(),
    )


def hand_started(config: Config) -> list[Server]:
    """Servers of this checkout that freshcheck did not launch, the likeliest first."""
    by_port: dict[int, tuple[str, list[psutil.Process]]] = {}
    for process in processes.everyone():
        folder = ask(process.cwd) or ""
        inside = belongs(folder, config.root)
        if not (inside or _points_into(process, folder, config.root)) or _is_tool(process):
            continue
        if not _is_hand_started(process):
            continue
        for host, port in sorted(processes.addresses(process)):
            by_port.setdefault(port, (host, []))[1].append(process)
    found = []
    for port, (host, holders) in sorted(by_port.items()):
        if _is_a_gate(holders[0], config.root):
            continue
        argv = ask(head_of(holders[0]).cmdline) or []
        likely = recognition.serves_the_app(argv, config.command)
        # The port of a debugger that runs inside the server must not be sent HTTP.
        if (not likely and not _is_python(holders[0])) or port == 5678:
            continue
        url = ports.url_for(port, host=host)
        greeting = hello(url, config.root, timeout=2)
        stamp = greeting.stamp if greeting else None
        # A sibling service in this checkout carries the same project in its stamp.
        loaded = (
            [each.path for each in greeting.report.inputs] if greeting and greeting.report else []
        )
        if loaded and recognition.names_another_app(argv, config.command, loaded):
            continue
        # A server started from another folder is ours only by its own word.
        presumed = likely and all(is_ours(process, config.root) for process in holders)
        if stamp.project == project_id(str(config.root)) if stamp else presumed:
            found.append(Server(url, tuple(dict.fromkeys(holders)), greeting=greeting))
    return sorted(found, key=lambda server: not (server.greeting and server.greeting.stamp))


def _is_a_gate(process: psutil.Process, root: Path) -> bool:
    """Whether it is `run --watch`, holding the public port for a server that is recorded."""
    recorded = launches.recorded(root) if state.location(root).is_dir() else []
    return any(each.owner and each.owner.process() == process for each in recorded)


def _is_tool(process: psutil.Process) -> bool:
    return recognition.is_tool(ask(process.cmdline) or [])


def _points_into(process: psutil.Process, folder: str, root: Path) -> bool:
    """Whether it was started elsewhere, as `python shop/manage.py` or `--app-dir shop` is."""
    argv = ask(process.cmdline) or []
    runs_a_script = any(word.endswith(".py") for word in argv[1:2])
    if not folder or not (runs_a_script or recognition.is_dev_server(argv)):
        return False
    paths = (os.path.join(folder, word.rpartition("=")[2]) for word in argv[1:] if word)
    named = map(os.path.realpath, filter(os.path.exists, paths))
    return any(belongs(p if os.path.isdir(p) else os.path.dirname(p), root) for p in named)

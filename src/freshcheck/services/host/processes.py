"""Processes as psutil sees them: who listens where, what they are, and how to stop them."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import os
import re
import shlex
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import psutil

from ...system import start_time
from . import interrupts, linux

T = TypeVar("T")

#: How long a server has to stop by itself before it is killed.
GRACE = 3.0
#: On macOS, /bin/sh becomes one of the others.
SHELLS = ("sh", "dash", "bash", "zsh", "busybox")
_DEBUGGER = re.compile(r"debugpy|pydevd|-m\s?(i?pdb|pudb)\b")


def ask(question: Callable[[], T]) -> T | None:
    """The answer, or None if the process is gone or not open to inspection."""
    try:
        return question()
    # On macOS, a refusal can come as either of the last two, from `net_connections` or `environ`.
    except (psutil.Error, OSError, RuntimeError, SystemError):
        return None


class Identity(NamedTuple):
    """A pid with its start time, which names one process even after the pid is reused."""

    pid: int
    started: float

    @classmethod
    def of(cls, process: psutil.Process) -> Identity:
        # On macOS psutil adds any step of the clock since its import, so two commands would differ.
        if psutil.MACOS and (born := start_time.of(process.pid)):
            return cls(process.pid, round(born.at, 2))
        # Counted from the machine's boot, so that a step of the clock does not change it.
        return cls(process.pid, round(process.create_time() - _epoch(), 2))

    def process(self) -> psutil.Process | None:
        found = ask(lambda: psutil.Process(self.pid))
        now = ask(lambda: Identity.of(found)) if found else None
        same = now is not None and abs(now.started - self.started) < 0.02
        return found if same and found and is_alive(found) else None


def _epoch() -> float:
    return psutil.boot_time() if psutil.LINUX else 0.0


def is_alive(process: psutil.Process) -> bool:
    if not process.is_running() or ask(process.status) in (None, psutil.STATUS_DEAD):
        return False
    # A leader that has exited shows as a zombie while its other threads still hold the socket.
    return ask(process.status) != psutil.STATUS_ZOMBIE or (ask(process.num_threads) or 0) > 1


def everyone(sieve: Callable[[int], object] = linux.is_visible) -> Iterator[psutil.Process]:
    """Every process that this user might see into. On Linux, `sieve` rules pids out cheaply."""
    for pid in filter(sieve, psutil.pids()) if psutil.LINUX else psutil.pids():
        if process := ask(functools.partial(psutil.Process, pid)):
            yield process


def with_variable(name: str, value: str = "") -> Iterator[tuple[psutil.Process, dict[str, str]]]:
    """This user's processes that have the variable, each with its environment.

    With `value`, only those in which it has that value.
    """
    for process in everyone(lambda pid: linux.environment_holds(pid, f"{name}={value}")):
        env = ask(process.environ) or {}
        if name in env and value in ("", env[name]) and is_same_user(process):
            yield process, env


def is_same_user(process: psutil.Process) -> bool:
    if not psutil.POSIX:
        return ask(process.username) == psutil.Process().username()
    uids = ask(process.uids)
    return uids is not None and uids.real == os.getuid()


def addresses(process: psutil.Process) -> set[tuple[str, int]]:
    """The hosts and ports on which the process listens.

    psutil's system-wide list needs root on macOS, and on Linux names only one holder of a socket.
    """
    if psutil.LINUX and (sockets := linux.listening_sockets()) is not None:
        return linux.held_by(process.pid, sockets)
    connections = ask(lambda: process.net_connections("tcp")) or []
    return {(c.laddr[0], c.laddr[1]) for c in connections if c.status == "LISTEN" and c.laddr}


def ports_of(processes: Iterable[psutil.Process]) -> set[int]:
    return {port for process in processes for _, port in addresses(process)}


def listeners(host: str, port: int) -> list[psutil.Process]:
    """Every process that a connection to this host and port could reach."""
    try:
        targets = {str(info[4][0]) for info in socket.getaddrinfo(host, port)}
    except OSError:
        targets = {host}
    reachable = targets | {"0.0.0.0", "::"} | {f"::ffff:{target}" for target in targets}
    if host == "localhost" or not targets.isdisjoint(("0.0.0.0", "::")):
        reachable |= {"127.0.0.1", "::1"}
    wanted = {(address, port) for address in reachable}
    if psutil.LINUX and (sockets := linux.listening_sockets()) is not None:
        return list(everyone(lambda pid: wanted & linux.held_by(pid, sockets)))
    return [process for process in everyone() if wanted & addresses(process)]


def is_local(host: str) -> bool:
    """Whether the host is this machine: only then can an address be bound."""
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return True
    try:
        family, _, _, _, address = socket.getaddrinfo(host, 0)[0]
        with socket.socket(family) as trial:
            trial.bind(address)
    except OSError:
        return False
    return True


def command_of(process: psutil.Process) -> str:
    return shlex.join(ask(process.cmdline) or []) or ask(process.name) or "?"


def describe(process: psutil.Process) -> str:
    command = " ".join(command_of(process).split())
    command = command if len(command) <= 200 else f"{command[:100]} … {command[-97:]}"
    return f"pid {process.pid} ({command}) in {ask(process.cwd) or 'a folder that cannot be read'}"


def is_attended(process: psutil.Process) -> bool:
    """Whether a person is at it, in a terminal or a debugger."""
    if _DEBUGGER.search(command_of(process)):
        return True
    if psutil.LINUX:
        return linux.is_attended(process.pid)
    return not psutil.POSIX or ask(process.terminal) is not None


def with_descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    # Each search reads every process, so start with those likely to be the parents of the rest.
    for process in sorted(processes, key=lambda each: each.pid):
        if process not in found:
            found.add(process)
            with contextlib.suppress(psutil.Error):
                found.update(process.children(recursive=True) if is_alive(process) else ())
    return found


def ourselves() -> frozenset[psutil.Process]:
    """This process and its ancestors, which are never signalled."""
    return _with_ancestors(os.getpid())


@functools.cache
def _with_ancestors(pid: int) -> frozenset[psutil.Process]:
    line = [psutil.Process(pid)]
    while (parent := ask(line[-1].parent)) and parent not in line:
        line.append(parent)
    return frozenset(line)


def wind_down(members: Iterable[psutil.Process]) -> None:
    """Ask only the main processes to stop, so that a worker's children can finish their jobs."""
    everybody = with_descendants(members) - ourselves()
    programs = {each.pid: each for each in everybody if ask(each.name) not in SHELLS}
    heads = [
        each
        for each in programs.values()
        if not any(parent.pid in programs for parent in ask(each.parents) or ())
    ]
    for process in heads:
        ask(process.terminate)
        ask(process.resume)
    force_at = time.monotonic() + GRACE
    while any(map(is_alive, heads)):
        if time.monotonic() > force_at:
            _kill(everybody)
        if time.monotonic() > force_at + 10:
            return
        time.sleep(0.005)
    stop(everybody.copy)


def stop(find: Callable[[], Iterable[psutil.Process]]) -> None:
    """Stop all that `find` returns, politely and then by force, until it returns nothing.

    It is asked again because a master may start a worker while it is being stopped.
    """
    spared = ourselves()
    force_at = time.monotonic() + GRACE
    with interrupts.deferred():
        while alive := [p for p in with_descendants(set(find()) - spared) if is_alive(p)]:
            if time.monotonic() > force_at + 10:
                return
            for process in sorted(alive, key=lambda p: ask(p.create_time) or 0):
                ask(process.terminate)
                ask(process.resume)  # a stopped job takes no signal until it runs
            while (alive := list(filter(is_alive, alive))) and time.monotonic() < force_at + 10:
                if time.monotonic() > force_at:
                    _kill(alive)
                time.sleep(0.001)


def _kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        ask(process.kill)

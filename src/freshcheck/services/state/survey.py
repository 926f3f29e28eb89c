"""How fresh each service is: those in the settings, the server's own workers, and the user's."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from ...config import Config
from ...protocol import Cause, Fault, Plan, Report, state_of
from ...stamp import State
from ...system import mailbox
from ...system.globs import Patterns
from .. import launches, recognition, workers
from ..cmdline import Command
from ..host import processes
from ..launches import Launch
from . import outside, packages
from .plans import PostedPlan

_PATIENCE = 5.0


@dataclass(frozen=True)
class ServiceState:
    name: str
    pid: int | None  # None if it is not running
    faults: tuple[Fault, ...] = ()
    by_hand: bool = False

    @property
    def state(self) -> str:
        return state_of(self.faults).value if self.pid else "unreachable"

    def to_json(self) -> dict[str, object]:
        return {"name": self.name, "state": self.state}


def everything(config: Config) -> list[ServiceState]:
    """The state of every service and worker, running or only in the settings.

    A worker that was started by hand stands in for a service of the same library or command.
    """
    running = [each for each in launches.recorded(config.root) if not each.has_ended()]
    shared = [each for each in running if each.is_the_server or each.is_a_shared_service]
    found = [*of_launches(config, shared), *by_hand(config), *others_by_hand(config)]
    for name, command in config.service_commands.items():
        if not any(each.name == name or _stands_in(each, config, command) for each in found):
            found.append(ServiceState(name, None))
    return found


def _stands_in(worker: ServiceState, config: Config, command: Command) -> bool:
    if not worker.by_hand:
        return False
    if worker.name.split()[0] == workers.library_of(command, config.root):
        return True
    argv = processes.ask(lambda: psutil.Process(worker.pid).cmdline())
    return recognition.is_the_command(argv or [], command)


def faults_of(states: Iterable[ServiceState]) -> tuple[Fault, ...]:
    return tuple(fault for each in states for fault in each.faults)


def by_hand(config: Config) -> list[ServiceState]:
    """The known queues' workers. With no ledger, all that changed since they began counts."""
    found = []
    for process in workers.hand_started(config.root):
        changed = outside.changed_since_start(config, process)
        found.append(_started_by_hand(process, workers.library_in(process), changed))
    return found


def others_by_hand(config: Config) -> list[ServiceState]:
    """Any other program of the project. Only the files that its imports lead to count."""
    found = []
    for process, code in workers.others(config).items():
        changed = outside.changed_since_start(config, process)
        loaded = code.may_have_loaded([fault.path for fault in changed]) if changed else set()
        found.append(_started_by_hand(process, "python", [f for f in changed if f.path in loaded]))
    return found


def _started_by_hand(process: psutil.Process, kind: str, changed: list[Fault]) -> ServiceState:
    who = f"the worker started by hand, {processes.describe(process)}"
    faults = tuple(f._replace(cause=Cause.WORKER, reason=f"{f.reason}, in {who}") for f in changed)
    return ServiceState(f"{kind} worker {process.pid}", process.pid, faults, by_hand=True)


def of_launches(config: Config, launched: Sequence[Launch]) -> list[ServiceState]:
    """Each service among them, and each worker that a server's command started."""
    found = []
    for launch in launched:
        reports, silent = roll_call(launch)
        names = [launch.service] if launch.service else sorted({r.service for r in reports})
        for name in names:
            own = [report for report in reports if report.service == name]
            faults = [fault for report in own for fault in faults_in(config, report)]
            if silent:
                reason = f"pid {min(silent)} of the service {name} did not answer"
                faults.append(Fault(".", State.UNKNOWN, Cause.RESPONDER, reason))
            elif not own:
                faults += _without_a_ledger(config, launch)
            pid = min((r.pid for r in own), default=launch.leader.pid if launch.leader else None)
            found.append(ServiceState(name, pid, tuple({f.path: f for f in faults}.values())))
    return found


def faults_in(config: Config, report: Report) -> list[Fault]:
    """A service's faults by its own report, each naming the service."""
    ignore = Patterns(config.ignore)
    unsynced = (f for f in packages.faults(config.root, report) if not ignore.match(f.path))
    return [_named(fault, report.service) for fault in (*report.faults, *unsynced)]


def _without_a_ledger(config: Config, launch: Launch) -> list[Fault]:
    leader = launch.leader.process() if launch.leader else None
    faults = outside.changed_since_start(config, leader) if leader else ()
    return [_named(fault, launch.service) for fault in faults]


def _named(fault: Fault, service: str) -> Fault:
    return fault._replace(reason=f"{fault.reason}, in the service {service}")


def signed(launch: Launch, ending: str = "") -> set[int]:
    """The launch's live processes that answer a roll call, or that left a file with `ending`."""
    try:
        files = list(Path(mailbox.roll(launch.id)).iterdir())
    except OSError:
        return set()
    members = {each.pid for each in launch.members() if processes.is_alive(each)}
    found = set()
    for file in (each for each in files if each.stem.isdigit() and not mailbox.is_token(each.name)):
        if int(file.stem) in members and file.suffix == ending:
            found.add(int(file.stem))
        elif not psutil.pid_exists(int(file.stem)):
            file.unlink(missing_ok=True)
    return found


def roll_call(launch: Launch) -> tuple[list[Report], set[int]]:
    """A report from each process of the launch that has a ledger, and the pids that gave none."""
    if not signed(launch):
        return [], set()
    deadline = time.monotonic() + _PATIENCE
    with contextlib.closing(PostedPlan(launch.root, Plan(hello=True))) as posted:
        call = Path(mailbox.roll(launch.id), posted.token)
        try:
            call.touch()
            while True:
                time.sleep(0.02)
                reports = list(posted.parts().values())
                silent = signed(launch) - {report.pid for report in reports}
                if not silent or time.monotonic() > deadline:
                    return reports, silent
        except FileNotFoundError:  # it was stopped meanwhile
            return [], set()
        finally:
            call.unlink(missing_ok=True)

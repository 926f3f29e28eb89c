"""Whether a server, as a whole or in one answer, runs this checkout's tree."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ...config import Config
from ...protocol import Cause, Fault, Kind, Report, state_of
from ...stamp import Stamp, State
from ...system import disk, walk
from ...system.globs import Patterns
from ...system.root import project_id
from ..host import ports, processes
from ..ownership import Server
from . import hello, old_products, outside, packages, rebuilding

_MOUNT = "Mount the project's .freshcheck folder into the server's root, so that it can report."
_OTHER_VERSION = Fault(
    ".", State.UNKNOWN, Cause.VERSION, "the server runs another version of freshcheck"
)


@dataclass(frozen=True)
class Freshness:
    """What is wrong with a server or an answer. With no fault, it is fresh."""

    faults: tuple[Fault, ...]
    stamp: Stamp | None = None
    report: Report | None = None
    notes: tuple[str, ...] = ()
    boots: frozenset[str] = frozenset()  # for a whole server: of the workers that answered

    @property
    def state(self) -> State:
        return state_of(self.faults)


def responder_fault(reason: str, state: State = State.STALE) -> Fault:
    return Fault(".", state, Cause.RESPONDER, reason)


def anew(config: Config, server: Server) -> Freshness | None:
    """As `of_server`, from a new greeting. None if the server no longer answers."""
    greeting = hello.hello(server.url, config.root)
    return of_server(config, server._replace(greeting=greeting)) if greeting else None


def of_server(config: Config, server: Server) -> Freshness:
    """The worst of what its workers say, by its greeting and by asking the others."""
    greeting = server.greeting
    if greeting is None or greeting.report is None:
        stamp = greeting.stamp if greeting else None
        boots = frozenset([stamp.boot] if stamp else ())
        return replace(of_answer(config, server, stamp, None), boots=boots)
    workers = {process.pid for process in server.workers()}
    reports = hello.census(server.url, config.root, greeting.report, workers)
    judged = [of_answer(config, server, report.stamp, report) for report in reports]
    worst = min(judged, key=lambda each: (each.state is not State.STALE, not each.faults))
    faults = {fault.path: fault for each in (*judged, worst) for fault in each.faults}
    if silent := sorted(workers - {report.pid for report in reports}):
        reason = f"worker {', '.join(map(str, silent))} did not take a request"
        faults.setdefault(".", responder_fault(reason, State.UNKNOWN))
    boots = frozenset(report.stamp.boot for report in reports)
    return replace(worst, faults=tuple(faults.values()), boots=boots)


def of_answer(
    config: Config, server: Server, stamp: Stamp | None, report: Report | None
) -> Freshness:
    """Judge one answer: by its report, else by its stamp, else from outside the process."""
    if stamp is None:
        holders = server.listeners
        if not holders and not server.fronted:
            holders = tuple(processes.listeners(*ports.split(server.url)))
        return Freshness(
            tuple(outside.faults(config, holders, server.launch)), notes=(outside.LACKS,)
        )
    faults = list(report.faults if report else _from_headers(stamp))
    notes: tuple[str, ...] = ()
    if server.greeting and server.greeting.is_another_version:
        faults.append(_OTHER_VERSION)
    elif server.launch and report and report.launch != server.launch.id:
        faults.insert(0, responder_fault(f"pid {report.pid} answered, not the server just started"))
    elif stamp.project != project_id(str(config.tree)):
        if not config.restart_command:
            where = (
                f"the checkout in {report.root} (pid {report.pid})"
                if report
                else "another checkout"
            )
            faults.insert(0, responder_fault(f"{where} answered"))
        elif report:
            faults += _against_tree(config, report)
        else:
            notes = (_MOUNT,)
            faults.append(_by_build(config, stamp))
    elif report:
        ignore = Patterns(config.ignore)
        faults += (f for f in packages.faults(config.root, report) if not ignore.match(f.path))
        old_products.keep(config.root, report)
    if report and report.shadowed:
        notes += (shadow_note(report.shadowed),)
    return Freshness(tuple(faults), stamp, report, notes)


def shadow_note(names: Iterable[str]) -> str:
    return (
        f"The server was started with {', '.join(names)} set, which shadows another value in .env. "
        f"If that is not meant, run `unset {' '.join(names)}` and start it again."
    )


def _from_headers(stamp: Stamp) -> Iterator[Fault]:
    for path in (stamp.files or (".",)) if stamp.state is not State.FRESH else ():
        yield Fault(path, stamp.state, Cause.CHANGED, "named in the server's stamp")


def _against_tree(config: Config, report: Report) -> Iterator[Fault]:
    """A server under another root is ours if it took what this tree has at the same paths."""
    files, ignore = disk.Disk(), Patterns(config.ignore)
    inside = [i for i in report.inputs if not i.path.startswith("..") and not ignore.match(i.path)]
    if not any(each.kind is Kind.MODULE for each in inside):
        yield responder_fault(f"the server imported no module from its root, {report.root}")
    for each in inside:
        path = str(config.root / each.path)
        if each.path in report.written:
            continue
        if each.kind is Kind.LISTING:
            yield from _unlisted(each.path, each.digests, disk.names_in(path))
            continue
        now = files.digest(path)
        held = {now if d == disk.PRESENT and now != disk.ABSENT else d for d in each.digests}
        if held != {now} and not (each.guessed and now == disk.ABSENT):
            reason = f"differs from the copy that the server took under {report.root}"
            state = State.UNKNOWN if each.guessed else State.STALE
            yield Fault(each.path, state, Cause.COPY, reason, None, disk.changed_at(path))


def _unlisted(folder: str, theirs: Iterable[str], ours: frozenset[str]) -> Iterator[Fault]:
    endings = tuple({"." + name.rpartition(".")[2] for name in theirs if "." in name})
    for name in sorted(n for n in ours.difference(theirs) if n.endswith(endings)):
        if not name.startswith(("_", ".")):
            reason = "missing from the server's copy of a folder that it scanned"
            yield Fault(f"{folder}/{name}".removeprefix("./"), State.STALE, Cause.COPY, reason)


def _by_build(config: Config, stamp: Stamp) -> Fault:
    """Judge a server under another root that cannot report, by the build in its stamp."""
    root = str(config.root)
    sources = walk.app_tree(root, Patterns(config.ignore)).sources()
    if stamp.build.startswith(disk.tree_digest(walk.digests(root, sources).items())):
        reason = "its Python sources match this tree, but its other inputs cannot be read"
        return responder_fault(reason, State.UNKNOWN)
    return responder_fault("its build was made from other Python sources than this tree's")


def remedy(config: Config, fault: Fault) -> str:
    """What clears the fault. Empty where a plain restart does."""
    if fault.cause is Cause.WORKER:
        return "Restart that worker. For a known queue, `freshcheck up --takeover` replaces it."
    if fault.cause is Cause.VERSION and config.restart_command:
        return "Install this version of freshcheck in the server's environment, then restart."
    if fault.cause is Cause.COPY and config.restart_command:
        return "Have `restart-command` rebuild or re-sync the server's copy of the tree."
    if fault.cause is Cause.COPY:
        above = (config.root / folder for folder in Path(fault.path).parents)
        home = next((each for each in above if (each / "pyproject.toml").exists()), config.root)
        return (
            f"A restart will not help. Install this checkout with `pip install -e {home}`, "
            "or take the other copy off the import path."
        )
    if fault.cause is Cause.UNSYNCED:
        command = packages.sync_command(config.root)
        return f"A restart alone will not help. Run `{command}`, then restart."
    if fault.cause is Cause.SHADOWED:
        names = fault.reason.rpartition(": ")[2]
        return f"A restart from that shell will not help. Run `unset {names}` there first."
    if fault.cause is Cause.RELINKED:
        link = shlex.quote(os.path.normpath(config.root / fault.path))
        return f"A reload will not help. Stop the server, `cd {link}`, and start it again."
    if fault.cause is Cause.UNBUILT:
        return f"A restart alone will not help. {rebuilding.advice(config, fault)}, then restart."
    if fault.cause is Cause.BYTECODE:
        return "A restart alone will not help. `freshcheck probe` replaces the old bytecode."
    if fault.cause is Cause.INHERITED:
        return "A reload will not help. Restart the parent process too, as `freshcheck probe` does."
    return ""

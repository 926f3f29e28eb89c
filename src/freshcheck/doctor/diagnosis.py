"""What the project lacks in order to run, and what its reloader misses."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..checks import tasks
from ..checks.declared import Check, read_checks
from ..config import Config, load_redactor
from ..detection import queues
from ..environment import inventory, lock_files, runtimes
from ..errors import StrangerError, UnreachableError, UsageError
from ..protocol import Cause, Fault, Report
from ..services import commands, discover, ownership
from ..services.ownership import Server
from ..services.server_options import Restart, ServerOptions
from ..services.session import Session
from ..services.state import freshness, packages, survey
from ..services.state.hello import hello
from ..sides.session import unapplied_migrations
from ..stamp import State
from ..system import catalogs, envfiles, walk
from ..system.globs import Patterns
from ..verify.result import SCHEMA
from . import reloaders

# A reloader cures the other causes.
_LASTING = (
    Cause.COPY, Cause.UNBUILT, Cause.BYTECODE, Cause.INHERITED, Cause.SHADOWED, Cause.RELINKED,
)  # fmt: skip


@dataclass(frozen=True)
class Complaint:
    kind: str
    path: str  # the file, variable or check that it is about
    reason: str
    fix: str


@dataclass(frozen=True)
class Diagnosis:
    findings: tuple[Complaint, ...]
    reloader: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def verdict(self) -> str | None:
        """The verdict that sets the exit code, or None if there are no findings."""
        kinds = {finding.kind for finding in self.findings}
        if kinds & {"stranger", "copy"}:
            return "stale"
        return "unreachable" if "boot" in kinds else "failed" if kinds else None

    @property
    def next(self) -> str:
        if self.findings and all(finding.kind == "unwatched" for finding in self.findings):
            return f"Apply the fixes above, or run the server under `{reloaders.WATCH}`."
        return self.findings[0].fix if self.findings else "Nothing: no problem was found."

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "verdict": self.verdict,
            "reloader": self.reloader,
            "findings": [vars(finding) for finding in self.findings],
            "notes": list(self.notes),
            "next": self.next,
        }


def diagnose(config: Config, *, timeout: float = 30) -> Diagnosis:
    """A running server is only asked. With none, one is booted for the purpose and stopped."""
    checks = read_checks(config)
    lacking = [*_programs(config, checks), *_variables(config, checks), *_runtimes(config)]
    lacking += [*_services(config, checks), *_catalogs(config), *_migrations(config)]
    try:
        found = _examine(config, timeout, may_boot=not any(f.kind == "command" for f in lacking))
    except StrangerError as error:
        found = Diagnosis((Complaint("stranger", config.url or "", str(error), error.next),))
    except UnreachableError as error:
        reason = "\n".join((str(error), *error.log.splitlines()[-3:]))
        found = Diagnosis((*_packages(config, None), Complaint("boot", "", reason, error.next)))
    text = load_redactor(config).text
    findings = (
        replace(f, reason=text(f.reason)) for f in dict.fromkeys((*lacking, *found.findings))
    )
    proposed = (text(queues.advice(*each)) for each in queues.proposals(config).items())
    notes = (*found.notes, *(f"A worker would not be followed. {each}" for each in proposed))
    return replace(found, findings=tuple(findings), notes=notes)


def _examine(config: Config, timeout: float, *, may_boot: bool) -> Diagnosis:
    if running := discover.find(config):
        found = _of_server(config, running)
        return replace(found, findings=(*found.findings, *_workers(config)))
    if not (may_boot and config.command) or config.restart_command:
        note = "No server is running, so its inputs were not examined."
        return Diagnosis(tuple(_packages(config, None)), notes=(note,))
    with Session(config, ServerOptions(Restart.IF_STALE, timeout=timeout)) as session:
        found = _of_server(config, session.serve())
    note = "No server was running, so only what a boot takes was examined."
    return replace(found, notes=(*found.notes, note))


def _workers(config: Config) -> Iterator[Complaint]:
    for each in survey.everything(config):
        if each.pid is None:
            yield Complaint("service", each.name, "is not running", "Run `freshcheck up`.")
        for fault in each.faults[:1]:
            fix = freshness.remedy(config, fault) or "Run `freshcheck up`."
            yield Complaint("service", each.name, f"{fault.path}: {fault.reason}", fix)


def _of_server(config: Config, server: Server) -> Diagnosis:
    if server.greeting is None:
        raise discover.silence_error(config, server)
    greeting = hello(server.url, config.root, timeout=15, reloader=True)
    report = greeting.report if greeting else None
    if report is None:
        note = "The server has no ledger to read. Start it with `freshcheck run` to get one."
        return Diagnosis(tuple(_packages(config, None)), notes=(note,))
    findings = [_finding(config, fault) for fault in report.faults if fault.cause in _LASTING]
    findings += _packages(config, report)
    notes = (freshness.shadow_note(report.shadowed),) if report.shadowed else ()
    reloader = _reloader(report)
    if reloader is None:
        watching = (run := server.supervisor()) and "--watch" in run.cmdline()
        note = f"No reloader was recognised. `{reloaders.WATCH}` restarts on every input."
        if watching:
            return Diagnosis(tuple(findings), "freshcheck", notes)
        return Diagnosis(tuple(findings), None, (*notes, note))
    if reloader.preloads:
        reason = "with --preload, --reload starts new workers from the old code"
        findings.append(Complaint("preload", "", reason, "Drop --preload."))
    findings += [Complaint("unwatched", **vars(gap)) for gap in reloaders.gaps(reloader)]
    return Diagnosis(tuple(findings), reloader.name, notes)


def _finding(config: Config, fault: Fault) -> Complaint:
    return Complaint(fault.cause.value, fault.path, fault.reason, freshness.remedy(config, fault))


def _migrations(config: Config) -> Iterator[Complaint]:
    """One finding for each database, since a new clone lacks hundreds and one command mends all."""
    paths: dict[tuple[str, str], list[str]] = {}
    for problem in unapplied_migrations(config):
        paths.setdefault((problem.reason, problem.next), []).append(problem.path)
    for (reason, fix), (first, *others) in paths.items():
        more = f", along with {len(others)} more" if others else ""
        yield Complaint("migration", first, reason + more, fix)


def _catalogs(config: Config) -> Iterator[Complaint]:
    """Check every compiled catalog, since an app loads a language only on demand."""
    for path in walk.app_tree(str(config.root), Patterns(config.ignore)).files:
        if not path.endswith(".po"):
            continue
        source = str(config.root / path)
        if os.path.exists(catalogs.compiled_from(source)) and catalogs.is_unbuilt(source):
            yield _finding(config, Fault(path, State.STALE, Cause.UNBUILT, catalogs.REASON))


def _packages(config: Config, report: Report | None) -> Iterator[Complaint]:
    if config.restart_command and not (report and report.root == str(config.root)):
        return  # its packages are in a container
    if report and report.import_path:
        found = packages.mismatches(config.root, report.import_path, report.python_version)
    elif packages.lock_file(config.root) and (python := inventory.interpreter(config, None)):
        folders = lock_files.site_packages(python["prefix"])
        found = packages.mismatches(config.root, folders, python["version"])
    else:
        return
    for each in found:
        path = Path(os.path.relpath(each.file, config.root)).as_posix()
        if not Patterns(config.ignore).match(path):
            yield _finding(
                config, Fault(path, State.STALE, Cause.UNSYNCED, f"asks for {each.text}")
            )


def _reloader(report: Report) -> reloaders.Reloader | None:
    started = ownership.command_line(report.pid)
    if started is None:
        return reloaders.identify(report, (), Path(report.root))
    return reloaders.identify(report, *started)


def _programs(config: Config, checks: list[Check]) -> Iterator[Complaint]:
    if not config.command and not config.restart_command:
        yield Complaint("command", "command", "is not set", "Run `freshcheck init`.")
    named = {key: getattr(config, key) for key in ("command", "build", "reset", "restart_command")}
    named |= {f"check {check.name}": check.run for check in checks}
    named |= {f"service {name}": command for name, command in config.service_commands.items()}
    for name, command in named.items():
        try:
            if command:
                commands.require_program(command, config.root, commands.environment(config))
        except UsageError as error:
            kind = "command" if name.split()[0] in ("command", "build", "service") else "program"
            yield Complaint(kind, name.replace("_", "-"), str(error), error.next)


def _variables(config: Config, checks: list[Check]) -> Iterator[Complaint]:
    """The server may load .env for itself. A check's variables must be exported."""
    in_files = envfiles.keys_in(str(config.root))
    wanted = {name: "the `env` setting" for name in config.env if name not in in_files}
    wanted |= {name: f"the check {check.name}" for check in checks for name in check.variables}
    for name, user in wanted.items():
        if name not in config.environ:
            yield Complaint("variable", name, f"is not set, and {user} needs it", f"Export {name}.")


def _runtimes(config: Config) -> Iterator[Complaint]:
    for file, runtime, wanted in runtimes.declared(config.root):
        if runtime == "Node":
            found = inventory.node_version()
        elif python := inventory.interpreter(config, None):
            found = python["version"]
        else:
            continue
        if not (found and runtimes.satisfies(found, wanted)):
            has = f"this is {found}" if found else "there is none"
            reason = f"asks for {runtime} {wanted}, and {has}"
            yield Complaint("runtime", file, reason, f"Install {runtime} {wanted}, and use it.")


def _services(config: Config, checks: list[Check]) -> Iterator[Complaint]:
    for check in checks:
        if check.ready and not (check.run or check.unsafe) and not tasks.is_ready(config, check):
            reason = f"is a service that does not pass its test, {commands.text(check.ready)}"
            yield Complaint("service", check.name, reason, f"Start {check.name}.")

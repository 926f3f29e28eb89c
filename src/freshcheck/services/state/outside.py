"""Judges a server that has no ledger, by its start time and its binary against the files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import psutil

from ...config import Config, load_config
from ...protocol import Cause, Fault
from ...stamp import State
from ...system import disk, names, start_time, walk
from ...system.globs import Patterns
from ..host.processes import ask
from ..launches import Launch

LACKS = (
    "The server has no stamp, so it was judged from outside, by its pid, start time and binary. "
    "There is no ledger of what it read, and there are no canaries."
)
_INTERPRETER = re.compile(r"(python|node|bun|deno|ruby|php|java|perl|dotnet|beam)[\d.a-z]*")
_SUFFIXES = names.PROGRAM_SUFFIXES | names.CONFIG_SUFFIXES | names.TEMPLATE_SUFFIXES | {".py"}


def input_paths(config: Config) -> list[str]:
    """The `inputs` setting; without one, every file that looks like code or settings."""
    root, ignore = str(config.root), Patterns(config.ignore)
    found = walk.app_tree(root, ignore).files
    if not config.inputs:
        plain = (p for p in found if not (names.is_aside(p) or names.is_tooling(p)))
        return [p for p in plain if names.suffix(p) in _SUFFIXES or names.is_dotenv(p)]
    walked = walk.matching(root, Patterns(config.inputs))
    paths = {prefix + name for prefix, _, matching in walked for name in matching}
    paths.update(path for path in found if "/" not in path and names.is_dotenv(path))
    return sorted(path for path in paths if not ignore.match(path))


def remember_inputs(launch: Launch) -> Launch:
    """Note the content that a launch started with, so that a mere `touch` is no fault."""
    if launch.scratch:
        return launch
    paths = input_paths(load_config(launch.root))
    older = [p for p in paths if (disk.changed_at(str(launch.root / p)) or 0) <= launch.at]
    return launch._replace(inputs=walk.digests(str(launch.root), older)).save()


def faults(
    config: Config, listeners: Sequence[psutil.Process], launch: Launch | None
) -> list[Fault]:
    """What is wrong with a server that has no stamp, judged by the processes that listen."""
    starts = [_started(process) for process in listeners]
    if not starts:
        reason = "the answer has no stamp, and its process cannot be inspected"
        return [Fault(".", State.UNKNOWN, Cause.RESPONDER, reason)]
    started, paths = min(starts), input_paths(config)
    found = [*_changed(config.tree, paths, started, launch)]
    for binary in {ask(process.exe) or "" for process in listeners} - {""}:
        found += _binary_faults(config.tree, binary, paths, started)
        if not found and not launch and os.path.basename(binary).lower().startswith("python"):
            reason = "a Python server with no middleware cannot show which code it loaded"
            found.append(Fault(".", State.UNKNOWN, Cause.RESPONDER, reason))
    # "Rebuild" is the more useful of two faults in one file.
    return list({fault.path: fault for fault in found}.values())


def changed_since_start(config: Config, process: psutil.Process) -> list[Fault]:
    """The files that changed after a worker with no ledger started.

    A settings file counts only if it is in `inputs`, since it may be the worker's own output.
    """
    found = input_paths(replace(config, inputs=()))
    paths = [p for p in found if names.is_dotenv(p) or names.suffix(p) not in names.CONFIG_SUFFIXES]
    paths += input_paths(config) if config.inputs else []
    changed = _changed(config.root, paths, _started(process), None)
    return [fault._replace(reason="changed after the process started") for fault in changed]


def _started(process: psutil.Process) -> float:
    # On Linux, psutil's start time is off by up to a second.
    born = start_time.of(process.pid)
    return born.at if born else ask(process.create_time) or 0


def _changed(
    root: Path, paths: list[str], started: float, launch: Launch | None
) -> Iterator[Fault]:
    known = launch.inputs if launch else {}
    files = disk.Disk()
    for path in sorted({*paths, *known}):
        changed = disk.changed_at(str(root / path))
        touched = changed is None or changed > started
        if touched and files.digest(str(root / path)) != known.get(path):
            reason = ("changed" if changed else "deleted") + " after the server started"
            yield Fault(path, State.STALE, Cause.CHANGED, reason, started, changed)


def _binary_faults(root: Path, binary: str, paths: list[str], started: float) -> Iterator[Fault]:
    """Whether a compiled server's binary is newer than its process, or older than a source."""
    if _INTERPRETER.fullmatch(os.path.basename(binary).lower()) or binary.startswith("/usr/"):
        return
    name = os.path.relpath(binary, root)
    status, changed = disk.status_of(binary), disk.changed_at(binary)
    if status is None or changed is None:
        return  # `go run` removes its binary
    if changed > started:
        reason = "rebuilt after the server started"
        yield Fault(name, State.STALE, Cause.CHANGED, reason, started, changed)
    for path in paths:
        source = disk.status_of(str(root / path))
        if source is None or names.suffix(path) not in names.NATIVE_SUFFIXES:
            continue
        if source.st_mtime_ns > status.st_mtime_ns:
            reason = f"newer than the binary {name}"
            yield Fault(path, State.STALE, Cause.UNBUILT, reason, status.st_mtime, source.st_mtime)
        elif source.st_ctime_ns > status.st_ctime_ns:
            reason = f"put in place after {name} was built, with an older mtime"
            yield Fault(path, State.UNKNOWN, Cause.UNBUILT, reason, changed, source.st_ctime)

"""The .env files, which count even when only a launcher or a parent process read them.

They are the root's, the working folder's, those named on a command line, and those that the process
took itself.

A reloader's parent exports the values once, and every child that it starts inherits them. The
child is new, it may even read the new file, and still `os.environ` has the old value.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

from ...protocol import ENV_DOTENV, Cause, Kind
from ...stamp import State
from ...system import disk, names, start_time, store
from ...system.envfiles import Assignment, assignments_in, could_give, files_in, seal, values_in
from ...system.root import project_id
from ...system.start_time import Start
from ..ledger.entries import Grip, Scan
from ..ledger.ledger import Ledger

# What servers and launchers export to their own children.
_SERVERS_OWN = (
    r"(WERKZEUG|FLASK|DJANGO|UV|GUNICORN|GRANIAN|PYTHON|FRESHCHECK|POETRY|PYENV|LC|KMP|SPT)"
    r"|(RUN_MAIN|TZ|PATH|PWD|OLDPWD|SHLVL|VIRTUAL_ENV|SERVER_SOFTWARE|_)$"
)
_RESPAWNED = {"--multiprocessing-fork", "RUN_MAIN", "WERKZEUG_RUN_MAIN", "WATCHFILES_CHANGES"}


def enter(ledger: Ledger) -> None:
    root = ledger.zones.root
    scan = Scan(disk.names_in(root), _is_in_root, Grip.KEPT, time.time())
    ledger.scan(root, "dotenv", scan)
    family = _family(root)
    here = family[0].folder or os.path.abspath(os.curdir)
    beside = files_in(here) if here.startswith(root + os.sep) else ()
    found = {*files_in(root), *beside, *_on_command_lines(root, family)}
    for path in filter(ledger.zones.counts, found):
        ledger.take(path, Kind.FILE, "dotenv", Grip.KEPT)


def _on_command_lines(root: str, family: list[Start]) -> Iterator[str]:
    """As with `uvicorn --env-file`, where the reloader's children never open the file."""
    lines = [(member.folder or root, member.command) for member in family]
    for folder, words in (*lines, (os.curdir, sys.argv)):
        for flag, word in pairwise(part for each in words for part in each.split("=", 1)):
            if flag == "--env-file" or (flag in ("-e", "-f") and names.holds_variables(word)):
                path = os.path.abspath(os.path.join(folder, word))
                if os.path.isfile(path):
                    yield path


def _is_in_root(name: str) -> bool:
    return "/" not in name and names.is_dotenv(name)


def check_inherited(ledger: Ledger) -> None:
    """Condemn each file that changed under a parent whose old values this process still has."""
    paths = _files(ledger)
    if not paths:
        return
    family = _family(ledger.zones.root)
    salt, launched, *notes = os.environ.get(ENV_DOTENV, "").split() or ["", "0"]
    began = float(launched) or family[-1].at
    for path in paths:
        changed = disk.changed_at(path) or 0
        if changed <= began or ledger.writes.is_as_left(path):
            continue
        values = assignments_in(path)
        if salt and _is_in_root(ledger.zones.relative(path)):
            state, keys = _against_launch(path, values, salt, notes, family[0])
        else:
            state, keys = _overridden(values, family[0])
            if not keys and _first_of_program(family).at < changed:
                known = {key for each in paths for key in values_in(each)}
                state, keys = State.UNKNOWN, _exported(family, known)
                # Only Linux shows what a parent exported.
                if family[-1].environment is None and _is_respawned():
                    keys = ["a removed variable, if any,"]
        read_here = any(not isinstance(site, str) for site in _sites(ledger, path))
        if not keys and not read_here and any(key in os.environ for key in values):
            state, keys = State.UNKNOWN, [key for key in values if key not in os.environ]
        if keys:
            reason = f"changed after a parent process started; {', '.join(keys[:5])} did not follow"
            ledger.condemn(path, state, Cause.INHERITED, reason)


def check_shadowed(ledger: Ledger) -> tuple[str, ...]:
    """The variables that the server was started with, and that hide another value in a .env file.

    That may be meant. But one that agreed with the file on an earlier boot was exported from it,
    and has been left behind.
    """
    files = {path: assignments_in(path) for path in _files(ledger)}
    if not any(key in os.environ for lines in files.values() for key in lines):
        return ()
    started = _family(ledger.zones.root)[-1].environment or os.environ
    agreeing, hidden = set(), {}
    for path, lines in files.items():
        was_read = any(not isinstance(site, str) for site in _sites(ledger, path))
        for key in lines.keys() & started.keys():
            value = os.environ.get(key, started[key])
            if lines[key].gives(value) or could_give(lines[key].value, value):
                agreeing.add(key)
            elif value == started[key] and (was_read or os.path.basename(path) == ".env"):
                hidden[key] = path
    seals = {key: store.blind(ascii((key, started[key]))) for key in {*agreeing, *hidden}}
    earlier = _remember_exported(ledger, {seals[key] for key in agreeing})
    shadowed = sorted(hidden.keys() - agreeing)
    for path in files.keys() - ledger.lasting.keys():
        if keys := [key for key in shadowed if hidden[key] == path and seals[key] in earlier]:
            reason = f"is shadowed by variables exported from an older version: {' '.join(keys)}"
            ledger.condemn(path, State.STALE, Cause.SHADOWED, reason)
    return tuple(shadowed)


def _remember_exported(ledger: Ledger, seals: set[str]) -> set[str]:
    """Add to the keyed digests that earlier boots left, and return those."""
    earlier: set[str] = set()
    with contextlib.suppress(OSError):
        record = os.path.join(store.notes_folder(), f"{project_id(ledger.zones.root)}.exported")
        earlier.update(disk.read_text(record).split())
        if not seals <= earlier:
            store.write(record, " ".join(earlier | seals).encode())
    return earlier


def _files(ledger: Ledger) -> list[str]:
    return [
        path
        for path, entry in list(ledger.contents.items())
        if "dotenv" in entry.holders or (names.holds_variables(path) and os.path.isfile(path))
    ]


def _sites(ledger: Ledger, path: str) -> list[object]:
    return list(ledger.contents[path].holders) if path in ledger.contents else []


def _against_launch(
    path: str, values: Mapping[str, Assignment], salt: str, notes: list[str], own: Start
) -> tuple[State, list[str]]:
    prefix = seal(salt, path, "")[:4]
    old = {key: was for key, was in (n.split("=") for n in notes) if was.startswith(prefix)}
    moved = {key: v for key, v in values.items() if old.get(key) != seal(salt, path, v.text)}
    removed = [key for key in old if key not in values and key in os.environ]
    state, keys = _overridden(moved, own)
    return (State.STALE if removed else state), keys + removed


def _exported(family: list[Start], known: Collection[str]) -> list[str]:
    """Keys that a parent exported and no file has now, so the old .env must have had them."""
    inherited, outermost = family[0].environment, family[-1].environment
    if inherited is None or outermost is None:
        return []
    exported = inherited.keys() - outermost.keys() - set(known)
    return sorted(key for key in exported if not re.match(_SERVERS_OWN, key))


def _first_of_program(family: list[Start]) -> Start:
    """The master or reloader. Variables from a script above it need not come from a file."""
    for child, parent in pairwise(family):
        marked = _RESPAWNED & {*child.command, *(child.environment or ())}
        if not (child.forked or marked or child.command[-1:] == parent.command[-1:]):
            return child
    return family[-1]


def _is_respawned() -> bool:
    return not _RESPAWNED.isdisjoint((*sys.orig_argv, *os.environ))


def _overridden(lines: Mapping[str, Assignment], own: Start) -> tuple[State, list[str]]:
    present = {key: line for key, line in lines.items() if key in os.environ}
    keys = [key for key, line in present.items() if not line.gives(os.environ[key])]
    # Each loader expands variables and escapes in its own way.
    if plain := [key for key in keys if not re.search(r"[$\\]", lines[key].value)]:
        return State.STALE, plain
    if "dotenv" not in sys.modules or "environ" in sys.modules:
        # Only python-dotenv is known to drop a comment. To django-environ it is part of the value.
        inherited = own.environment or os.environ
        bare = {key: line.text for key, line in present.items() if line.text[:1] not in "'\""}
        keys += [key for key, text in bare.items() if key in inherited and os.environ[key] != text]
    return State.UNKNOWN, list(dict.fromkeys(keys))


def _family(root: str) -> list[Start]:
    """This process and the ancestors that belong to the same server, the outermost last."""
    family = [start_time.own()]
    while parent := start_time.of(family[-1].parent):
        if parent.folder is None:
            within = len(family) == 1
        else:
            within = (parent.folder + os.sep).startswith(root + os.sep)
        try:
            if not within or not _is_same_job(parent):
                break
        except OSError:
            break
        family.append(parent)
    return family


def _is_same_job(parent: Start) -> bool:
    if not hasattr(os, "getpgid"):  # Windows
        return _is_respawned()
    return os.getpgid(parent.pid) == os.getpgid(0)

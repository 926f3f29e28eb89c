"""The environment as facts. Of a variable there is only its name, but for a short harmless list."""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from ..change.git import Repository
from ..config import Config, load_redactor
from ..errors import FreshcheckError, UsageError
from ..protocol import Report
from ..services import cmdline, commands, control, discover
from ..system import disk, envfiles
from . import lock_files

_SHOWN = ("TZ", "LANG", "LC_ALL", "LC_CTYPE", "CI")
_PASSING_NAMES = ("_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES", "UV_RUN_RECURSION_DEPTH")
_ALWAYS_DIFFERENT = ("date", "servers", "python.source")

Facts = dict[str, Any]


def gather(config: Config) -> Facts:
    """Ask the running server, if there is one, which interpreter it uses."""
    try:
        server = discover.find(config)
    except FreshcheckError:
        server = None
    report = server.greeting.report if server and server.greeting else None
    servers = [
        {"url": entry.url, "pid": entry.pid, "state": entry.state and entry.state.value}
        for entry in control.entries(config)
    ]
    return of_shell(config) | of_server(config, report) | {"servers": servers}


def of_shell(config: Config) -> Facts:
    """The facts that do not depend on a server."""
    root, now = config.root, datetime.now().astimezone()
    in_dotenv = envfiles.keys_in(str(root))
    shown = {name: config.environ[name] for name in _SHOWN if name in config.environ}
    return {
        "date": now.isoformat(timespec="seconds"),
        "timezone": f"{time.tzname[time.localtime().tm_isdst > 0]} ({now:%z})",
        "locale": next(filter(None, map(shown.get, ("LC_ALL", "LC_CTYPE", "LANG"))), "C"),
        "os": f"{platform.system()} {platform.release()} {platform.machine()}",
        "shell": os.path.basename(config.environ.get("SHELL", "")) or None,
        "folder": str(root),
        "git": _git_state(root),
        "node": node_version(),
        "locks": lock_files.digests(root),
        "variables": sorted(config.environ),
        "dotenv": sorted(in_dotenv),
        "values": load_redactor(config).data(shown),
    }


def of_server(config: Config, report: Report | None) -> Facts:
    python = interpreter(config, report)
    mismatches = []
    if python:
        mismatches = lock_files.disagreements(config.root, python["prefix"], python["version"])
    return {"python": python, "lock_mismatches": mismatches}


def interpreter(config: Config, report: Report | None) -> Facts | None:
    """By the server's own word; without a server, the one that `command` would start."""
    if report:
        found, source = [report.python, report.python_version, report.prefix], "server"
    else:
        code = "import sys; print(sys.executable, sys.version.split()[0], sys.prefix, sep='\\n')"
        python = _python_of(config)
        if python is None:
            return None
        found, source = _output(python, "-I", "-c", code).splitlines(), "command"
    if len(found) != 3:
        return None
    path, version, prefix = found
    venv = prefix if os.path.exists(os.path.join(prefix, "pyvenv.cfg")) else None
    # python, python3 and python3.12 in one environment are the same interpreter.
    plain = os.path.join(os.path.dirname(path), "python")
    path = plain if os.path.realpath(plain) == os.path.realpath(path) else path
    return {
        "executable": path,
        "version": version,
        "prefix": prefix,
        "venv": venv,
        "source": source,
    }


def _python_of(config: Config) -> str | None:
    path = commands.environment(config)["PATH"]
    programs = cmdline.parse(config.command)
    first = programs[0].words[0] if programs else "python3"
    if first == "uv" and (config.root / ".venv/bin/python").exists():
        return str(config.root / ".venv/bin/python")
    if first in ("poetry", "pdm", "pipenv"):
        locate = ("run", "python", "-c", "import sys; print(sys.executable)")
        return _output(first, *locate, folder=config.root) or None
    program = shutil.which(str(config.root / first) if os.sep in first else first, path=path)
    if program and os.path.basename(program).startswith("python"):
        return program
    if program and os.path.getsize(program) < 65536:
        line = (disk.read(program) or b"").partition(b"\n")[0].decode(errors="replace")
        if line.startswith("#!") and "python" in line:
            return shutil.which(line[2:].split()[-1], path=path)
    return shutil.which("python3", path=path)


def node_version() -> str | None:
    return _output("node", "--version").removeprefix("v") or None


def _output(*argv: str, folder: Path | None = None) -> str:
    try:
        done = subprocess.run(
            argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout).strip() if done.returncode == 0 else ""


@dataclass(frozen=True)
class FactChange:
    path: str
    kind: str
    before: Any
    after: Any


def read_saved(path: Path) -> Facts:
    """From the output of `env --json`, or from a receipt."""
    try:
        data = json.loads(path.read_bytes())
        facts = data.get("environment", data)
        if data.get("format", 1) > 1 or data.get("schema", 1) > 1:
            raise UsageError(f"{path} has a newer format.", next="Upgrade freshcheck.")
        if not isinstance(facts["variables"], list):
            raise TypeError
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, AttributeError, TypeError):
        raise UsageError(
            f"{path} is truncated, or is neither a receipt nor the output of `env --json`.",
            next="Save one with `freshcheck env --json > FILE`.",
        ) from None
    return {key: value for key, value in facts.items() if key not in ("schema", "root", "next")}


def differences(before: Facts, after: Facts) -> list[FactChange]:
    old, new = dict(_flat(before)), dict(_flat(after))
    kinds = dict.fromkeys(new.keys() - old.keys(), "added")
    kinds |= dict.fromkeys(old.keys() - new.keys(), "removed")
    return [
        FactChange(path, kinds.get(path, "changed"), old.get(path), new.get(path))
        for path in sorted({*old, *new})
        if old.get(path) != new.get(path) and path not in _ALWAYS_DIFFERENT
    ]


def _flat(facts: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in facts.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif key in ("variables", "dotenv"):
            steady = (
                n for n in value if n not in _PASSING_NAMES and not str(n).startswith("FRESHCHECK_")
            )
            yield from ((f"{key}.{name}", "set") for name in steady)
        else:
            yield prefix + key, value


def _git_state(root: Path) -> dict[str, object] | None:
    repository = Repository.around(root)
    if repository is None:
        return None
    dirty = not repository.is_clean()
    return {"branch": repository.branch(), "commit": repository.head, "dirty": dirty}

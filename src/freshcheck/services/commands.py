"""The project's commands: the server's, and the ones that run to completion around it."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import psutil

from ..config import Config
from ..errors import UnreachableError, UsageError
from . import logs
from .cmdline import Command as Command
from .host import processes, spawning

_PLAIN_WORD = re.compile(r"[\w./+-]+")
_SHELL_WORDS = frozenset(
    {"exec", "cd", "export", "set", "source", ".", "trap", "if", "for", "while", "ulimit", "umask"}
    | {"unset", "eval", "until", "case", "command", "exit"}
)
_SETS_PYTHONPATH = re.compile(r"(?<![\w$])PYTHONPATH=(?=\S)")


def text(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def takes_port(command: Command | None) -> bool:
    return command is not None and "{port}" in text(command)


def keeping_on_path(command: Command, folder: str) -> Command:
    """The command with `folder` first on any PYTHONPATH that it sets for itself."""

    def in_shell(line: str) -> str:
        def spell(match: re.Match[str]) -> str:
            quoted = shlex.quote(folder)
            # Within the command's own quotes, ours would end them.
            unsafe = quoted != folder and re.search("['\"]", line[: match.start()])
            return match[0] if unsafe else f"{match[0]}{quoted}{os.pathsep}"

        return _SETS_PYTHONPATH.sub(spell, line)

    if isinstance(command, str):
        return in_shell(command)
    words = []
    for previous, word in zip(("", *command), command, strict=False):
        if previous != "-c" and _SETS_PYTHONPATH.match(word):  # as an argument of `env`
            words.append(word.replace("=", f"={folder}{os.pathsep}", 1))
        else:
            words.append(in_shell(word))
    return tuple(words)


def replace(command: Command, old: str, new: str) -> Command:
    if isinstance(command, str):
        return command.replace(old, new)
    return tuple(word.replace(old, new) for word in command)


def argv(command: Command, env: Mapping[str, str]) -> list[str]:
    """The arguments that run the command, through the shell if it is a string.

    macOS takes the `DYLD_*` variables from its own shell, so the shell sets them again.
    """
    if not isinstance(command, str):
        return list(command)
    exports = ""
    for name, value in env.items():
        if name.startswith("DYLD_") and name.isidentifier():
            exports += f"export {name}={shlex.quote(value)}; "
    return ["/bin/sh", "-c", exports + command]


def environment(config: Config) -> dict[str, str]:
    """The caller's environment, with the project's virtual environment on the path."""
    env = dict(config.environ)
    root = config.root
    path = [env.get("PATH", os.defpath), os.path.dirname(sys.executable)]
    for name in (".venv", "venv"):
        if (root / name / "pyvenv.cfg").exists():
            path.insert(1 if "VIRTUAL_ENV" in env else 0, str(root / name / "bin"))
            break
    return env | {"PATH": os.pathsep.join(path)}


def require_program(command: Command, folder: Path, env: Mapping[str, str]) -> None:
    """Fail before anything is stopped, if the command plainly cannot start."""
    program = command.split()[0] if isinstance(command, str) else command[0]
    if isinstance(command, str) and (program in _SHELL_WORDS or not _PLAIN_WORD.fullmatch(program)):
        return
    spelled = str(folder / program) if os.sep in program else program
    search = os.pathsep.join(os.path.join(folder, entry) for entry in os.get_exec_path(env))
    if not shutil.which(spelled, path=search):
        problem = "is not executable" if os.path.isfile(spelled) else "was not found"
        raise UsageError(
            f"The program `{program}` {problem}, in the command `{text(command)}`.",
            next="Correct the command, or activate the environment that has the program.",
        )


def run(name: str, command: Command, folder: Path, *, config: Config, timeout: float = 600) -> None:
    """Run the `build`, `reset` or `restart-command` setting in `folder`."""
    log, env = logs.start(config.root, name), environment(config)
    # Output goes to a file, because a daemon that the command leaves would hold a pipe open.
    with log.open("ab") as output:
        try:
            child = spawning.start(
                argv(command, env),
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise UsageError(f"Cannot run `{name}` ({text(command)}): {error.strerror}.") from None
    tree = [psutil.Process(child.pid)]
    try:
        outcome = f"exited with {child.wait(timeout)}"
    except subprocess.TimeoutExpired:
        outcome = f"did not finish in {timeout:g} s"
    finally:
        if child.returncode is None:
            processes.stop(lambda: tree)
            child.wait()
    if child.returncode:
        raise UnreachableError(
            f"`{name}` ({text(command)}) {outcome}.",
            next=f"Fix what `{name}` reports, then try again.",
            log=logs.tail(log),
        )

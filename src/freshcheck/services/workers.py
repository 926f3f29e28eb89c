"""Finds hand-started workers: a known queue's, and any other program of the project.

Only a known queue's worker is ever stopped or replaced. Another program may be a script that must
not be interrupted or run twice.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

import psutil

from ..config import Config
from ..protocol import ENV_COMMAND, ENV_TASK
from ..system import disk
from . import cmdline, launches, recognition
from .cmdline import Command, SimpleCommand
from .host import processes
from .host.processes import ask
from .own_code import OwnCode
from .ownership import belongs, may_be_signalled

# Matched from the program's name on. The last form of each is the title that it may set.
_COMMANDS = {
    "celery": r"celery( .*)? worker( |$)|celeryd",
    "rq": r"(flask.* )?rq( .*)? worker(-pool)?( |$)|(manage.py |django-admin )?rqworker|rq:worker",
    "dramatiq": r"dramatiq(-gevent)? |(manage.py|django-admin) rundramatiq",
    "huey": r"huey(\.bin\.huey)?_consumer|(manage.py|django-admin) (run_huey|djangohuey)",
    "arq": r"arq ",
    "django-tasks": r"(manage.py|django-admin) db_worker",
}
_SCRIPTS = {
    "celery": r"\.worker_main\(",
    "rq": r"(?s)\b(from|import) rq\b.*\.work\(",
}


def library_of(command: Command, folder: Path) -> str:
    """The queue library whose worker the command starts, if it plainly does."""
    return next(filter(None, (_library(each, folder) for each in cmdline.parse(command))), "")


def library_in(process: psutil.Process) -> str:
    """The queue library whose worker the process is, or nothing."""
    program = cmdline.of_process(ask(process.cmdline) or [])
    return _library(program, Path(ask(process.cwd) or os.sep))


def _library(program: SimpleCommand, folder: Path) -> str:
    for library, pattern in _COMMANDS.items():
        if re.match(pattern, " ".join(program.main)):
            return library
    if not (program.launcher and program.main and program.main[0].endswith(".py")):
        return ""
    source = disk.read_text(str(folder / program.words[len(program.launcher)]))
    return next((name for name, pattern in _SCRIPTS.items() if re.search(pattern, source)), "")


def among(candidates: Iterable[psutil.Process]) -> list[psutil.Process]:
    """The main process of each worker."""
    found = {each.pid: each for each in candidates if library_in(each)}
    return [each for each in found.values() if ask(each.ppid) not in found]


def hand_started(root: Path) -> list[psutil.Process]:
    """This checkout's workers that freshcheck did not launch."""
    inside = (each for each in processes.everyone() if belongs(ask(each.cwd) or "", root))
    return [each for each in among(inside) if _is_the_users(each)]


def others(config: Config) -> dict[psutil.Process, OwnCode]:
    """The user's processes that run this checkout's code, and are no server or known worker."""
    found = {}
    for process in processes.everyone():
        folder = ask(process.cwd) or ""
        if not belongs(folder, config.root) or not _is_the_users(process):
            continue
        argv = ask(process.cmdline) or []
        program = cmdline.of_process(argv)
        if not program.is_python or library_in(process) or recognition.is_tool(argv):
            continue
        code = OwnCode(program, Path(folder), config.root)
        if not code.is_run() or _is_a_server(config, process) or _only_launches(process, code):
            continue
        found[process] = code
    return {each: code for each, code in found.items() if ask(each.parent) not in found}


def _is_a_server(config: Config, process: psutil.Process) -> bool:
    """Whether it is a web server, which is judged by its own stamp, or the reloader of one."""
    argv = ask(process.cmdline) or []
    if any(recognition.is_the_command(argv, each) for each in config.service_commands.values()):
        return False
    if recognition.serves_the_app(argv, config.command):
        return True
    return bool(processes.ports_of(processes.with_descendants([process])))


def _only_launches(process: psutil.Process, code: OwnCode) -> bool:
    """Whether it only waits for a program in another language, as `manage.py tailwind` does."""
    if not code.is_a_framework_tool or ask(process.num_threads) != 1:
        return False
    for child in ask(process.children) or ():
        if not cmdline.of_process(ask(child.cmdline) or []).is_python:
            return True
    return False


def _is_the_users(process: psutil.Process) -> bool:
    """Whether the user started it, and not freshcheck."""
    env = ask(process.environ) or {}
    is_ours = launches.checkout_of(env) or ENV_TASK in env or ENV_COMMAND in env
    return not is_ours and may_be_signalled(process)

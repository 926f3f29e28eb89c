"""Tells from a process's arguments whether it serves the project's app.

Much else listens from a project's folder: docs, a front end, a mock, a sibling service. What is
taken for the server gets stopped, so only whole words count, and never a port.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from . import cmdline
from .cmdline import Command, SimpleCommand

_SERVER = r"uvicorn|gunicorn|hypercorn|daphne|granian|waitress(-serve)?|runserver\w*|fastapi"
# These listen from inside a project too, and a stray HTTP request can upset them.
_TOOL = r"(debugpy.adapter|ipykernel\w*|jupyter[\w-]*|pylsp|pytest)$"
_APP = r"[A-Za-z_][\w.]*(:[A-Za-z_].*|\.[aw]sgi)"


def is_tool(argv: Sequence[str]) -> bool:
    return any(re.search(_TOOL, word) for word in argv[:3])


def is_dev_server(argv: Sequence[str]) -> bool:
    words = cmdline.of_process(argv).main
    return {"flask", "run"} <= {*words} or any(re.fullmatch(_SERVER, word) for word in words)


def is_the_command(argv: Sequence[str], command: Command | None) -> bool:
    """Whether it runs one of the command's programs, with all the same arguments."""
    running = cmdline.of_process(argv).main
    return bool(running) and any(each.main == running for each in cmdline.parse(command))


def serves_the_app(argv: Sequence[str], command: Command | None) -> bool:
    """Whether it is what `command` starts, or a dev server that names no other app."""
    if names_another_app(argv, command):
        return False
    running = cmdline.of_process(argv).main
    for program in cmdline.parse(command):
        plain = {word for word in program.main if re.fullmatch(r"[A-Za-z][\w.-]*", word)}
        if running and program.main[:1] == running[:1] and plain <= {*running}:
            return True
    return is_dev_server(argv)


def names_another_app(
    argv: Sequence[str], command: Command | None, loaded: Collection[str] = ()
) -> bool:
    """Whether both name their app, and differ. `loaded` are files that the process has taken."""
    ours = {app for program in cmdline.parse(command) for app in _apps(program)}
    theirs = _apps(cmdline.of_process(argv))
    if not (ours and theirs):
        return False
    if loaded and ours == {".manage"}:
        return False  # no other server of a Django project imports it, so `loaded` cannot tell
    theirs |= {_module(path.removesuffix("/__init__.py").replace("/", ".")) for path in loaded}
    # `app` may be `src.app` from another folder, but `users.main` is not `billing.main`.
    return not any(a.endswith(b) or b.endswith(a) for a in theirs for b in ours)


def _apps(program: SimpleCommand) -> set[str]:
    """The modules that are named as the app, or else the scripts."""
    specs = [word for word in program.main if re.fullmatch(_APP, word)]
    specs += cmdline.option(program.main, "--app", "-A")
    scripts = [word for word in program.main if word.endswith(".py")]
    return set(map(_module, specs or scripts))


def _module(spec: str) -> str:
    """The module's name with a leading dot, so that `endswith` compares whole parts."""
    return "." + spec.partition(":")[0].removesuffix(".py")

"""Which app to serve, and the command that does it."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from ..config import Config
from ..errors import UsageError
from . import apps, runners, start_lines
from .apps import App
from .runners import Launcher

EXAMPLE = '--command "uvicorn app:app --port {port}"'


@dataclass(frozen=True)
class Choice:
    app: App
    runner: Launcher
    command: str
    others: tuple[App, ...] = ()

    @property
    def note(self) -> str:
        """For a command that runs on this choice, with nothing saved."""
        passed_over = f" It passed over {self.others[0]}." if self.others else ""
        return (
            f"No `command` is set, so freshcheck chose `{self.command}` for {self.app}."
            f"{passed_over} `freshcheck init` saves that."
        )


def choose(config: Config) -> Choice | None:
    """None if there is no app. Raises UsageError if there are several projects side by side."""
    root, here = config.root, config.start or config.root
    found = apps.find(root, config.ignore)
    around = [app for app in found if app.home.parts and here.is_relative_to(root / app.home)]
    below = [app for app in found if (root / app.file).is_relative_to(here)]
    if here != root and here.is_relative_to(root):
        found = around or below or found
    if not found:
        return None
    app = found[0]
    peers = [other for other in found[1:] if other.is_sideshow == app.is_sideshow]
    if rivals := [other for other in peers if not other.home.is_relative_to(app.home)]:
        raise UsageError(
            f"There is more than one project here: {app}, and {rivals[0]}.",
            next=f"Change into the one that you mean, or pass {EXAMPLE}.",
        )
    runner = runners.find(root, root / app.home)
    others = [other for other in peers if not _is_the_same_app(app, other)]
    return Choice(
        app,
        runner,
        in_home(app, _own_way(root, app, runner) or _serve(app, runner)),
        tuple(others),
    )


def _is_the_same_app(app: App, other: App) -> bool:
    """A module of jobs often calls the app's factory too, to get at its database."""
    return bool(app.made_by) and (other.factory or other.made_by == app.made_by)


def in_home(app: App, command: str) -> str:
    return f"cd {shlex.quote(str(app.home))} && {command}" if app.home.parts else command


def _own_way(root: Path, app: App, runner: Launcher) -> str | None:
    """The project's own command, since it may set variables or options that the app needs."""
    home = root / app.home
    for line in start_lines.find(home):
        if command := start_lines.on_our_port(line, runner.prefix):
            return command
    is_plain = app.framework == "FastAPI" and not app.factory and runner.provides("fastapi-cli")
    if not (is_plain and start_lines.uses_the_fastapi_command(root, home)):
        return None
    located = (
        ""
        if start_lines.fastapi_entrypoint(home)
        else shlex.quote(str(app.file.relative_to(app.home)))
    )
    named = f"--app {app.name}" if located and app.name != "app" else ""
    return start_lines.on_our_port(f"fastapi dev {located} {named}", runner.prefix)


def _serve(app: App, runner: Launcher) -> str:
    """The command that serves the app. It has no reloader, as a probe does the restarting."""
    if app.framework == "Django":
        return f"{runner.python()} manage.py runserver 127.0.0.1:{{port}} --noreload"
    folder = os.path.relpath(app.imports_from, app.home)
    located = os.path.normpath(os.path.join(folder, app.target))
    if apps.FRAMEWORKS[app.framework] == "wsgi":
        if runner.has_older("flask", (2, 2)):  # which brought `--app`
            return f"FLASK_APP={shlex.quote(located)} {runner.prefix}flask run --port {{port}}"
        return f"{runner.prefix}flask --app {shlex.quote(located)} run --port {{port}}"
    target, factory = shlex.quote(app.target), " --factory" * app.factory
    prefix = runner.prefix
    if not runner.provides("uvicorn"):
        path = "" if folder == "." else f"PYTHONPATH={shlex.quote(folder)} "
        if app.framework == "Quart" or runner.provides("hypercorn"):
            call = shlex.quote(app.target + "()" * app.factory)
            return f"{path}{prefix}hypercorn {call} --bind 127.0.0.1:{{port}}"
        if runner.provides("granian"):
            return f"{path}{prefix}granian --interface asgi {target}{factory} --port {{port}}"
        prefix += "--with uvicorn " * (runner.name == "uv")
    where = "" if folder == "." else f" --app-dir {shlex.quote(folder)}"
    return f"{prefix}uvicorn {target}{factory}{where} --port {{port}}"

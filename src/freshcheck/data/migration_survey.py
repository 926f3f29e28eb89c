"""Asks Django and Alembic about migrations, in a process with the app's own environment."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from .. import protocol
from ..change.listing import project_files
from ..config import Config
from ..protocol import Crash, Mark, Plan
from ..services import cmdline, commands, launches, logs
from ..services.host import processes
from ..services.launches import Recipe
from ..services.ownership import Server
from ..system import disk, mailbox, names, walk
from ..system.globs import Patterns

_PROGRAM = "from freshcheck.runtime.migrations import main; main()"
_LIMIT = 600.0


@dataclass(frozen=True)
class Migration:
    """One migration on one database."""

    path: str  # relative to the root; a library's is absolute
    database: str
    application: str  # tells one time that it was applied from another; empty if it was not
    mend: str  # the command that applies it
    at: float | None = None  # it was applied no later than this
    is_timed: bool = True  # `application` is this migration's own, and not the whole database's
    is_head: bool = True
    edited_since_import: bool = False
    is_contradicted: bool = False  # the database's tables are not as the file leaves them
    file: str = ""  # the SQLite file that Alembic uses


@dataclass(frozen=True)
class Drift:
    """A change to a model that no migration has. Django knows its `files`, Alembic its `name`."""

    what: str
    mend: str
    files: Sequence[str] = ()
    name: str = ""


@dataclass
class Survey:
    migrations: list[Migration] = field(default_factory=list)
    drifts: list[Drift] = field(default_factory=list)
    ran: list[str] = field(default_factory=list)  # the migrations that it set out to apply
    fired: set[Mark] = field(default_factory=set)
    named: set[str] = field(default_factory=set)
    crash: Crash | None = None  # of applying them
    errors: list[str] = field(default_factory=list)  # why a tool could not be asked

    @property
    def has_pending(self) -> bool:
        return any(not each.application for each in self.migrations)


@dataclass(frozen=True)
class _Tool:
    name: str
    file: Path
    migrate: str
    generate: str


def interpreter(config: Config, recipe: Recipe | None, server: Server | None) -> Recipe:
    """The app's Python, folder and variables: those of its process, or else a guess."""
    root = config.root
    report = server.greeting.report if server and server.greeting else None
    if server and report and Path(report.root) == config.tree and not config.restart_command:
        env = processes.ask(lambda: psutil.Process(report.pid).environ())
        folder = processes.ask(lambda: psutil.Process(report.pid).cwd())
        if env and folder:
            return Recipe((report.python,), root, Path(folder), env)
    env = dict(recipe.env) if recipe else commands.environment(config)
    found = (shutil.which(name, path=env.get("PATH")) for name in ("python", "python3"))
    return Recipe((next(filter(None, found), "python"),), root, root, env)


def take(
    config: Config,
    python: Recipe,
    *,
    models: bool = False,
    apply: Sequence[Mark] | None = None,
    again: Sequence[str] = (),
) -> Survey:
    """`models` are compared with the migrations. With `apply`, pending ones run under its marks.

    Alembic's revisions that are named in `again` are made pending first.
    """
    survey, root = Survey(), python.root
    marks = tuple(mark for mark in apply or () if names.is_python(mark.path))
    plan = Plan(marks=marks, sources=walk.digests(str(root), list({m.path for m in marks})))
    words = cmdline.words(config.command)
    for tool in _tools(config, root):
        flags = ("--settings",) if tool.name == "django" else ("--app", "-A")
        app = cmdline.option(words, *flags)
        task = {"tool": tool.name, "file": str(tool.file), "app": "".join(app[-1:])}
        task["plan"] = "" if apply is None else plan.dumps()
        answer = _run(
            config, python, {**task, "models": models, "again": [str(root / p) for p in again]}
        )
        for each in answer.get("migrations", ()):
            each["path"] = _relative(each["path"], root)
            survey.migrations.append(Migration(**each, mend=tool.migrate))
        for each in answer.get("drifts", ()):
            files = [_relative(file, root) for file in each.get("files", ())]
            survey.drifts.append(replace(Drift(**each, mend=tool.generate), files=files))
        survey.ran += [_relative(path, root) for path in answer.get("ran", ())]
        survey.fired.update(marks[position] for position in answer.get("fired", ()))
        survey.named.update(answer.get("named", ()))
        if "crash" in answer:
            crash = Crash(*answer["crash"])
            if "ran" in answer or "/migrations/" in f"/{crash.path}" or "versions/" in crash.path:
                is_env = crash.path.endswith("env.py") and "ran" not in answer
                survey.crash = survey.crash or (None if is_env else crash)
            first_line = crash.message.partition("\n")[0]
            survey.errors.append(f"{tool.name.title()} raised {crash.type}: {first_line}")
    return survey


def _relative(path: str, root: Path) -> str:
    real = Path(os.path.realpath(path))
    return real.relative_to(root).as_posix() if real.is_relative_to(root) else path


def has_tools(config: Config) -> bool:
    return any(_tools(config, config.root))


def _tools(config: Config, root: Path) -> Iterator[_Tool]:
    """The topmost `manage.py` of Django's, and every Alembic environment that no test holds."""
    ignored = Patterns(config.ignore)
    wanted = ("manage.py", "alembic.ini", "pyproject.toml")
    paths = [path for path in project_files(config.root) if names.base(path) in wanted]
    paths = [p for p in paths if not names.is_aside(f"{os.path.dirname(p)}/app.py".lstrip("/"))]
    has_django = False
    for path in sorted(paths, key=lambda path: (path.count("/"), path)):
        file, text = root / path, disk.read_text(str(root / path))
        if ignored.match(path) or not text:
            continue
        if file.name == "manage.py" and "django" in text and not has_django:
            has_django = True
            yield _Tool("django", file, f"python {path} migrate", f"python {path} makemigrations")
        ini = file.with_name("alembic.ini")
        if file == ini or ("[tool.alembic" in text and not ini.exists()):
            if "current_app" in disk.read_text(str(file.with_name("env.py"))):
                yield _Tool("alembic", ini, "flask db upgrade", "flask db migrate")
            else:
                yield _Tool(
                    "alembic", ini, "alembic upgrade head", "alembic revision --autogenerate"
                )


def _run(config: Config, python: Recipe, task: dict[str, Any]) -> dict[str, Any]:
    env = {name: value for name, value in python.env.items() if name != protocol.ENV_LAUNCH}
    path = filter(None, (launches.BOOTSTRAP, env.get("PYTHONPATH")))
    env |= {"PYTHONPATH": os.pathsep.join(path), protocol.ENV_ROOT: str(python.root)}
    env[protocol.ENV_HEAL] = "1"
    with tempfile.TemporaryDirectory(dir=mailbox.user_box()) as folder:
        file = Path(folder, "task")
        file.write_text(json.dumps(task))
        command = (*python.command, "-c", _PROGRAM, str(file))
        launch = launches.prepare(config.root, launches.LaunchRole.TASK, command, None)
        try:
            launch = launches.spawn(
                launch, python._replace(command=command, env=env), None, heal=True
            )
            deadline = time.monotonic() + _LIMIT
            while launch.exit_code() is None and time.monotonic() < deadline:
                time.sleep(0.005)
        finally:
            launch.stop()
        answer: dict[str, Any] = json.loads(disk.read_text(f"{file}.answer") or "{}")
    said = logs.tail(launch.log, 1).strip() or "it gave no answer"
    if launch.log:
        launch.log.unlink(missing_ok=True)
    return answer or {"crash": ("an error", said, "", 0, "", False)}

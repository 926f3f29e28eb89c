"""Proposes the project's workers: from its Procfile, or from the queue library that it imports."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from ..config import Config
from ..errors import UsageError
from ..system import disk, names
from . import apps, choice

_NO_SERVICES = ("web", "release")
_RQ_QUEUE = r"""\bQueue\(\s*(?:name=)?["']([\w:.-]+)["']"""
_REDIS_URL = r"""["'](redis://[\w.:/-]*)["']"""  # none with a password
_REDIS_VARIABLE = r"""\b(?:environ\.get\(|environ\[|getenv\(|env\()["'](\w*REDIS\w*_UR[LI])["']"""
_HUEY = r"(?m)^(\w+)(?:: \w+)? *= *(?:huey\.)?\w*Huey\("
_ARQ_SETTINGS = r"(?m)^class (\w+).*:\n(?:(?:[ \t].*)?\n)*?[ \t]+(?:functions|cron_jobs)\b.*="
_NEEDS_THE_RUNNER = r"(celery|rq|dramatiq|huey_consumer|arq|flask|python3?) "


def proposals(config: Config) -> dict[str, str]:
    """A command for each service's name. Empty if services are set, or `command` starts them."""
    runs_a_procfile = re.search(r"\b(honcho|foreman|overmind|hivemind)\b", str(config.command))
    if config.services or config.restart_command or runs_a_procfile:
        return {}
    chosen = None
    with contextlib.suppress(UsageError):
        chosen = choice.choose(config)
    home = config.root / chosen.app.home if chosen else config.root
    sources = {
        (config.root / path).relative_to(home).as_posix(): disk.read_text(str(config.root / path))
        for path in sorted(apps.sources(config.root, config.ignore))
        if (config.root / path).is_relative_to(home) and not names.is_aside(path)
    }
    found = {}
    for name, line in (_in_the_procfile(home) or _by_library(sources)).items():
        command = _with_the_apps_redis(line, "\n".join(sources.values()))
        if chosen and re.match(_NEEDS_THE_RUNNER, command):
            command = chosen.runner.prefix + command
        found[name] = choice.in_home(chosen.app, command) if chosen else command
    return found


def advice(name: str, command: str) -> str:
    return f"`freshcheck init --workers` saves `{command}` as [services.{name}]."


def _in_the_procfile(home: Path) -> dict[str, str]:
    text = disk.read_text(str(home / "Procfile.dev")) or disk.read_text(str(home / "Procfile"))
    lines = re.findall(r"(?m)^([\w-]+):[ \t]*(.*\S)", text)
    return {name: line for name, line in lines if name not in _NO_SERVICES}


def _by_library(sources: dict[str, str]) -> dict[str, str]:
    everything = "\n".join(sources.values())
    if modules := _modules(sources, r"(?m)^\w+ *= *(celery\.)?Celery\("):
        return {"worker": f"celery -A {modules[0]} worker"}
    if re.search(r"""["']django_dramatiq["']""", everything):
        return {"worker": "python manage.py rundramatiq"}
    if re.search(r"""["']django_rq["']""", everything):
        return {"worker": "python manage.py rqworker"}
    if re.search(r"""["']huey\.contrib\.djhuey["']""", everything):
        return {"worker": "python manage.py run_huey"}
    if re.search(r"""["']django_tasks(_db|\.backends\.database)["']""", everything):
        return {"worker": "python manage.py db_worker"}
    if huey := _huey(sources):
        return {"worker": f"huey_consumer {huey}"}
    if re.search(r"(?m)^\s*(from|import) arq\b", everything):
        for module, name in _definitions(sources, _ARQ_SETTINGS):
            return {"worker": f"arq {module}.{name}"}
    if actors := _modules(sources, r"@dramatiq\.actor|from dramatiq import .*\bactor\b"):
        return {"worker": f"dramatiq {' '.join(actors)}"}
    if re.search(r"(?m)^\s*(from|import) rq\b", everything):
        queues = dict.fromkeys(re.findall(_RQ_QUEUE, everything))
        return {"worker": " ".join(["rq worker", *queues])}
    return {}


def _huey(sources: dict[str, str]) -> str:
    """The consumer knows only the tasks that it imports, so it is named through their module."""
    for module, name in _definitions(sources, _HUEY):
        with_tasks = _modules(sources, rf"@{name}\.(periodic_)?task\b")
        is_elsewhere = with_tasks and module not in with_tasks
        return f"{with_tasks[0] if is_elsewhere else module}.{name}"
    return ""


def _definitions(sources: dict[str, str], pattern: str) -> list[tuple[str, str]]:
    """Each module that matches, with the name in the pattern's group."""
    found = []
    for path, source in sources.items():
        if match := re.search(pattern, source):
            found.append((_module_name(path), match[1]))
    return found


def _with_the_apps_redis(command: str, source: str) -> str:
    """`rq worker` reads none of the app's settings, so it has to be told where Redis is."""
    is_told = re.search(r" (-u|--url|-c|--config)\b|[;&|#]", command)
    if is_told or not command.startswith("rq worker"):
        return command
    url, variable = re.search(_REDIS_URL, source), re.search(_REDIS_VARIABLE, source)
    if variable:
        return f'{command} --url "${{{variable[1]}:-{url[1] if url else "redis://"}}}"'
    return f"{command} --url {url[1]}" if url else command


def _modules(sources: dict[str, str], pattern: str) -> list[str]:
    return [_module_name(path) for path, source in sources.items() if re.search(pattern, source)]


def _module_name(path: str) -> str:
    stem = path.removeprefix("src/").removesuffix(".py")
    return stem.removesuffix("/__init__").replace("/", ".")

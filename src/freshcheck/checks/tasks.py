"""Runs a check's command: a task to its end, or a service until it is ready."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from ..config import Config
from ..services import commands, logs, tasks
from ..services.commands import Command
from ..services.host import ports
from ..services.launches import Launch
from ..services.state import hello
from .declared import Check

TASK_LIMIT, SERVICE_LIMIT = 600.0, 60.0
_ADDRESS = re.compile(r"(tcp|https?)://\S+:\d+\S*|https?://\S+")


@dataclass(frozen=True)
class TaskResult:
    passed: bool
    reason: str = ""
    log: str = ""


def run_task(config: Config, check: Check, url: str | None, env: Mapping[str, str]) -> TaskResult:
    assert check.run
    limit = check.timeout or TASK_LIMIT
    code, log, *_ = tasks.run(config, check.run, {**env, "CI": "true"}, limit, url=url)
    reason = f"did not finish in {limit:g} s" if code is None else f"exited with {code}"
    return TaskResult(code == 0, "" if code == 0 else reason, log)


def start_service(
    config: Config, check: Check, url: str | None, cleanup: contextlib.ExitStack
) -> TaskResult:
    """Start a service. One that is already up is used as it is, and left running."""
    assert check.ready
    if is_ready(config, check):
        return TaskResult(True, "already up")
    if not check.run:
        return TaskResult(False, f"is not up: {commands.text(check.ready)}")
    limit = check.timeout or SERVICE_LIMIT
    launch, deadline = _spawn(config, check.run, url, cleanup), time.monotonic() + limit
    cleanup.callback(tasks.take_log, launch)
    while not is_ready(config, check):
        # `docker compose up -d` returns 0 long before its service is ready.
        if code := launch.exit_code():
            return TaskResult(False, f"exited with {code}", logs.tail(launch.log))
        if time.monotonic() > deadline:
            return TaskResult(False, f"was not ready after {limit:g} s", logs.tail(launch.log))
        time.sleep(0.05)
    return TaskResult(True)


def is_ready(config: Config, check: Check) -> bool:
    """`ready` is a tcp:// address, an http:// URL, or a command that exits with 0."""
    assert check.ready
    if isinstance(check.ready, str) and _ADDRESS.fullmatch(check.ready):
        parts = urlsplit(check.ready)
        if parts.scheme == "tcp":
            return ports.is_open(*ports.split(check.ready))
        origin = f"{parts.scheme}://{parts.netloc}"
        answer = hello.get(origin, check.ready.removeprefix(origin) or "/", 2)
        return answer is not None and answer.status < 400
    with contextlib.ExitStack() as cleanup:
        launch = _spawn(config, check.ready, None, cleanup)
        cleanup.callback(tasks.take_log, launch)
        return tasks.wait(launch, 10) == 0


def _spawn(
    config: Config, command: Command, url: str | None, cleanup: contextlib.ExitStack
) -> Launch:
    env = {**commands.environment(config), "CI": "true"}
    return tasks.spawn(config, command, env, cleanup, url=url)

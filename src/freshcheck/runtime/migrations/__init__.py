"""A program that asks Django or Alembic about migrations, and may apply the pending ones.

The command runs it with the app's own interpreter and variables. It reads its task from the JSON
file that is its argument, and writes the answer beside that.
"""

from __future__ import annotations

import json
import os
import sys
import traceback
from typing import Any

from ...protocol import ENV_SANDBOX, Plan
from .. import process
from ..canary import tracing
from ..canary.arming import armed
from ..crashes.describe import describe
from .in_alembic import Alembic
from .in_django import Django


def main() -> None:
    file = sys.argv[1]
    with open(file) as opened:
        task = json.load(opened)
    sys.dont_write_bytecode = True
    if ENV_SANDBOX not in os.environ:
        _create_no_database()
    answer: dict[str, Any] = {}
    try:
        _perform(task, answer)
    except (Exception, SystemExit) as error:
        answer["crash"] = describe(error, process.begin().ledger.zones, caused_status=False)
        traceback.print_exc()
    with open(file + ".answer", "w") as opened:
        json.dump(answer, opened)
    sys.stdout.flush()
    os._exit(0)  # the app's import may have started threads that never end


def _perform(task: dict[str, Any], answer: dict[str, Any]) -> None:
    kind = Django if task["tool"] == "django" else Alembic
    tool = kind(task["file"], task["app"])
    if task["again"] and isinstance(tool, Alembic):
        tool.go_back_before(task["again"])
    answer["migrations"] = tool.migrations()
    pending = [each["path"] for each in answer["migrations"] if not each["application"]]
    if task["plan"] and pending:
        answer["ran"] = pending
        own, trace = process.begin(), tracing.Trace()
        with armed(Plan.loads(task["plan"]), own.ledger, own.imports) as canaries:
            tracing.run_in(trace, tool.migrate)
        answer["fired"] = [canaries.positions[number] for number in trace.fired]
        answer["named"] = sorted(trace.named)
        answer["migrations"] = tool.migrations()
    if task["models"]:
        answer["drifts"] = tool.drifts()


def _create_no_database() -> None:
    """SQLite makes a file that is missing, and asking must leave nothing behind."""
    import sqlite3

    original = sqlite3.connect

    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
        is_there = str(database).startswith("file:") or os.path.exists(database)
        return original(database if is_there else ":memory:", *args, **kwargs)

    vars(sqlite3)["connect"] = vars(sqlite3.dbapi2)["connect"] = connect

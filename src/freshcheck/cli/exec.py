"""`freshcheck exec`."""

from __future__ import annotations

from typing import Any

import click

from ..config import load_config
from ..evidence.verdict import Verdict
from ..execution import ExecResult, execute
from . import options, terminal
from .exits import CODES
from .recording import Recording


@click.command("exec", context_settings=options.PASS_THROUGH)
@click.argument("cmd", nargs=-1, metavar="-- CMD...")
@options.proof
@options.server
@click.option("--no-server", is_flag=True, help="Start no server and no service.")
@options.location
@options.as_json
def exec_command(cmd: tuple[str, ...], as_json: bool, **flags: Any) -> int:
    """Restart the server, run CMD against it, and confirm that it stayed fresh.

    CMD finds the server in FRESHCHECK_URL, and {url} in its arguments is filled in. The exit code
    is CMD's, or 3 if the server went stale or was replaced meanwhile. A Python CMD, such as a
    management command or a test run, fires canaries in its own processes.

    \b
    freshcheck exec -- schemathesis run {url}/openapi.json
    """

    def run() -> ExecResult:
        with terminal.stdout_to_stderr(as_json):
            return execute(cmd, **flags)

    def code(result: ExecResult) -> int:
        own = result.exit if result.verdict is Verdict.FAILED else None
        return own or CODES[result.verdict.value]

    config = load_config(url=flags["url"], command=flags["command"])
    # Standard output is the command's, for whatever it is piped to.
    return Recording(config).of(run, as_json=as_json, code=code, to_stderr=True)

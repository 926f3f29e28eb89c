"""`freshcheck exec` as one function, with an argument for each flag."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import IO

from .. import redaction
from ..errors import StrangerError, UnreachableError, UsageError
from ..evidence.verdict import Ground, Require, Verdict
from ..invocation import Invocation, Strings, many
from ..protocol import Cause
from ..services import commands
from ..services.host import ports, processes
from ..services.server_options import Restart, ServerOptions
from ..services.state.monitor import REPLACED
from ..verify import advice, programs, reruns
from ..verify.result import Answered, result_of_error
from ..verify.run import Run
from ..verify.scenario import Demands
from . import tool
from .result import ExecResult


def execute(
    cmd: Sequence[str],
    *,
    require: str | None = None,
    canary: Strings = (),
    base: str | None = None,
    restart: str = Restart.ALWAYS,
    isolated: bool = False,
    sandbox: bool | None = None,
    empty: bool = False,
    takeover: bool = False,
    keep: bool = False,
    no_server: bool = False,
    timeout: float = ServerOptions.timeout,
    url: str | None = None,
    command: Strings | None = None,
    root: str | os.PathLike[str] | None = None,
    output: IO[bytes] | None = None,
) -> ExecResult:
    """Restart the project's server, run `cmd` against it, and confirm that it stayed fresh.

    `cmd` runs in `root`, by default the current folder, with this process's standard streams,
    or with none but the open file `output`. Every verdict is returned; only bad arguments or
    settings raise, as `freshcheck.errors.UsageError`.
    """
    if isinstance(cmd, str) or not cmd or not cmd[0]:
        raise UsageError(
            "exec needs a program to run, and its arguments as separate words.",
            next="For example: freshcheck exec -- pytest tests/api",
        )
    invocation = Invocation.here(root, url=url, command=command)
    env = commands.environment(invocation.config)
    demands = Demands.parse(
        invocation.root, Require.NONE, require=require, canary=many(canary), base=base
    )
    options = ServerOptions.of(restart, isolated, takeover, keep, timeout, sandbox, empty)
    commands.require_program(cmd[:1], invocation.folder, env)
    if no_server and (isolated or takeover or keep or any("{url}" in word for word in cmd)):
        raise UsageError("--no-server leaves no use for {url}, --isolated, --takeover or --keep.")
    code, line = None, shlex.join(cmd)
    redactor = invocation.redactor(redaction.in_arguments(cmd))
    try:
        with Run(invocation, options, demands) as run:
            cmd = run.session.held(cmd)
            if no_server:
                run.start_without_server()
                code = _run_alone(run, cmd, output)
            else:
                run.start()
                if run.is_fresh():
                    code = _run_against_the_server(run, cmd, output)
            result = _conclude(run, code, line, redactor)
    except (UnreachableError, StrangerError) as error:
        result = ExecResult(**vars(result_of_error(error)), exit=code)
    return replace(result, request=line).redacted(redactor)


def _run_alone(run: Run, cmd: Sequence[str], output: IO[bytes] | None) -> int:
    folder = run.invocation.folder
    with programs.following(run, commands.environment(run.config), relayed=False) as program:
        code = tool.run(cmd, folder, program.env, output=output)
    reruns.observe(run, program, tuple(cmd), code, folder, with_server=False)
    return code


def _run_against_the_server(run: Run, cmd: Sequence[str], output: IO[bytes] | None) -> int:
    env, relayed = commands.environment(run.config), run.traces_other_programs
    folder = run.invocation.folder
    with run.watching(), programs.following(run, env, relayed=relayed) as program:
        assert program.url
        argv = [word.replace("{url}", program.url) for word in cmd]
        code = tool.run(argv, folder, _environment(program.env, program.url), output=output)
    run.look()
    reruns.observe(run, program, tuple(cmd), code, folder, with_server=True)
    return code


def _conclude(run: Run, code: int | None, line: str, redactor: redaction.Redactor) -> ExecResult:
    if code != 0:
        run.object(Ground.EXPECTATION)
    result = ExecResult(**vars(run.conclude(f"exec {line}", redactor)), exit=code)
    crashed = result.stale == (REPLACED,)
    summary, step = _explain(result)
    if run.session.server is None:
        return _without_a_server(result, step)
    return replace(
        result,
        summary=summary,
        next=step,
        before=Answered(None, run.first_stamp),
        after=None if code is None or crashed else Answered(None, run.seen.stamp),
        canaries=result.canaries if run.traces_other_programs or run.seen.fired else (),
        log=run.server.last_words() if crashed else "",
    )


def _without_a_server(result: ExecResult, step: str) -> ExecResult:
    if result.verdict is Verdict.STALE:
        return replace(result, summary="The command did not run the code on your disk.")
    if result.ground is Ground.CRASHED or result.verdict is Verdict.UNPROVEN:
        return result
    summary = f"The command exited with {result.exit}."
    return replace(result, summary=summary + advice.of_the_edit(result.ground), next=step)


def _environment(env: Mapping[str, str], url: str) -> dict[str, str]:
    added = {"FRESHCHECK_URL": url}
    host = ports.split(url)[0]
    if processes.is_local(host) and any(name.lower().endswith("_proxy") for name in env):
        # Few tools spare loopback, and a proxy would answer in the server's place.
        spared = env.get("no_proxy") or env.get("NO_PROXY", "")
        if spared != "*":
            spared = ",".join(filter(None, (spared, host)))
        added |= {"no_proxy": spared, "NO_PROXY": spared}
    return {**env, **added}


def _explain(result: ExecResult) -> tuple[str, str]:
    if result.ground is Ground.CRASHED:
        return f"{result.summary} The command exited with {result.exit}.", result.next
    if result.verdict in (Verdict.VERIFIED, Verdict.FAILED):
        step = "Read the command's output." if result.exit else result.next
        summary = f"The server stayed fresh, and the command exited with {result.exit}."
        return summary + advice.of_the_edit(result.ground), step
    if result.exit is None:
        return f"{result.summary} The command was not run.", result.next
    is_the_servers = all(fault.cause is not Cause.WORKER for fault in result.stale)
    if result.verdict is Verdict.STALE and is_the_servers:
        what = "was replaced or stopped" if REPLACED in result.stale else "went stale"
        return (
            f"The server {what} during the run, so the command's exit code ({result.exit}) says "
            "nothing about the code on your disk.",
            "Run it again, and leave the files and the server alone until it ends.",
        )
    return result.summary, result.next

"""`freshcheck check`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ..checks.declared import read_checks
from ..checks.result import Checked, CheckResult
from ..checks.runner import run_checks
from ..config import Config
from ..invocation import Invocation
from ..services.commands import text
from ..services.server_options import ServerOptions
from ..verify import junit as xml
from ..verify.concealment import Concealer
from . import options, terminal
from .recording import Recording
from .report import printout
from .report.proof import still_open
from .terminal import plain, styled


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--list", "listing", is_flag=True, help="Show the checks, and run nothing.")
@click.option("--full", is_flag=True, help="Also run the checks marked `full`.")
@click.option("--twice", is_flag=True, help="Run it all again on a new boot, and compare.")
@click.option("--junit", type=click.Path(path_type=Path), help="Write JUnit XML to this file.")
@options.login
@options.require
@options.base
@options.server
@options.location
@options.as_json
def check(
    names: tuple[str, ...], listing: bool, junit: Path | None, as_json: bool, **flags: Any
) -> int:
    """Run the project's saved probes and tasks, on one boot."""
    invocation = Invocation.here(url=flags.pop("url"), command=flags.pop("command"))
    config = invocation.config
    if listing:
        return _list(config, as_json)
    keys = ("restart", "isolated", "takeover", "keep", "timeout", "sandbox", "empty")
    server = ServerOptions.of(**{key: flags.pop(key) for key in keys})

    def run() -> CheckResult:
        if junit:
            xml.begin(junit, "check")
        result = run_checks(invocation, server, names, progress=_progress, **flags)
        if junit:
            xml.write(junit, "check", result.cases())
        return result

    return Recording(config).of(run, _lines, as_json=as_json, made=[junit] if junit else [])


def _progress(checked: Checked) -> None:
    if checked.seconds > 2:
        terminal.say(f"{checked.name} took {checked.seconds:.0f} s")


def _lines(result: CheckResult) -> Iterator[str]:
    yield f"{styled(result.verdict.value)}  {plain(result.summary)}"
    yield ""
    for each in result.checks:
        verdict = each.verdict.value if each.verdict else "skipped"
        word = {"verified": "pass", "failed": "FAIL"}.get(verdict, verdict)
        yield f"  {styled(word.ljust(7), verdict)}  {plain(each.name)}"
        if word != "pass":
            yield from (f"           {plain(problem)}" for problem in each.problems)
            yield from terminal.block(each.log, "           | ")[-15:]
    silent = [canary for canary in result.canaries if not canary.fired]
    sections = (
        [*printout.fault_lines(result.stale)],
        [f"differs  {plain(text)}" for text in result.differences],
        [*printout.canary_lines(silent)],
        [f"note: {plain(note)}" for note in result.notes],
        terminal.block(result.log, "| "),
        still_open(result.places),
    )
    yield from terminal.evidence_lines(sections, result.next)


def _list(config: Config, as_json: bool) -> int:
    concealer = Concealer(config)
    checks: list[dict[str, Any]] = [
        {"name": c.name, "kind": c.kind, "needs": c.needs, "full": c.full, "unsafe": c.unsafe}
        | {"does": concealer.text(c.path or text(c.run or c.ready or ""))}
        for c in read_checks(config)
    ]
    if as_json:
        terminal.print_json({"checks": checks})
        return 0
    width = max((len(str(each["name"])) for each in checks), default=0)
    lines = []
    for each in checks:
        marks = [mark for mark in ("full", "unsafe") if each[mark]]
        marks += [f"needs {name}" for name in each["needs"]]
        suffix = f"  ({', '.join(marks)})" if marks else ""
        lines.append(plain(f"{each['name']:<{width}}  {each['kind']:<7}  {each['does']}{suffix}"))
    terminal.print_lines(
        lines or ["No check is declared. `freshcheck probe --save NAME` adds one."]
    )
    return 0

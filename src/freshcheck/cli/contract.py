"""`freshcheck contract`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ..config import load_config
from ..contract import check_contract
from ..contract.result import ContractResult
from . import options
from .progress import ProgressLine
from .recording import Recording
from .report.contract import lines


@click.command()
@click.option("--openapi", metavar="FILE|PATH", help="The description, in the tree or published.")
@click.option("--published", metavar="PATH", help="Where the server publishes its description.")
@click.option(
    "--drift/--no-drift", default=True, help="Compare the tree's description with the published."
)
@click.option("--prefix", metavar="PATH", help="Put before each path, in place of `servers`.")
@click.option("--remote-refs", is_flag=True, help="Fetch a $ref from another server.")
@click.option(
    "-X", "--method", "methods", multiple=True, metavar="METHOD", help="Send this too, or `all`."
)
@click.option("--exclude", multiple=True, metavar="GLOB", help="Skip by path or by operationId.")
@click.option(
    "-H", "--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="Add a header."
)
@click.option("-k", "--insecure", is_flag=True, help="Accept any TLS certificate.")
@options.login
@options.proof
@click.option("--allow-breaking", is_flag=True, help="With --base, list breaks but do not fail.")
@click.option("--junit", metavar="FILE", help="Write the result as JUnit XML too.")
@options.server
@options.location
@options.as_json
def contract(as_json: bool, **flags: Any) -> int:
    """Restart the server, and hold its answers to the OpenAPI description.

    Requests come from the saved checks and the description's examples. Missing ids are taken from
    other answers, and other missing values are generated; such requests go to a sandbox. Only GET,
    HEAD and OPTIONS are sent, unless --method asks for more, or --sandbox for all.
    With --base, changes that break clients fail the check.
    """

    def run() -> ContractResult:
        progress = ProgressLine("requests done")
        try:
            return check_contract(progress=progress.show, **flags)
        finally:
            progress.clear()

    config = load_config(url=flags["url"], command=flags["command"])
    made = [Path(flags["junit"])] if flags["junit"] else []
    return Recording(config).of(run, lines, as_json=as_json, made=made)

"""`freshcheck proof`."""

from __future__ import annotations

import click

from ..invocation import Invocation
from ..proof.api import read_proof, waive
from . import options, terminal
from .exits import CODES
from .report import proof as report


@click.command()
@options.base
@click.option(
    "--require",
    type=click.Choice(["all"]),
    expose_value=False,
    help="Changes nothing: every changed statement has to run anyway.",
)
@click.option(
    "--waive",
    "where",
    metavar="PATH[:LINE]",
    help="Excuse this line, place, file or failure. Needs --why.",
)
@click.option("--why", metavar="TEXT", help="The reason for the waiver, shown with the proof.")
@click.option("--markdown", is_flag=True, help="Print it for a pull request.")
@options.as_json
def proof(
    base: str | None,
    where: str | None,
    why: str | None,
    markdown: bool,
    as_json: bool,
) -> int:
    """Say which parts of the change are proven, over all runs so far. No server is started.

    It exits with 0 if every place is proven or waived, 1 if something has failed, and otherwise 4.
    """
    invocation = Invocation.here()
    if where is not None:
        reason = invocation.redactor().text(why or "")
        waive(invocation.config, invocation.folder, where, reason, base=base)
    elif why is not None:
        raise click.UsageError("--why is the reason for a waiver, so it needs --waive.")
    found = read_proof(invocation.config, base=base)
    if as_json:
        terminal.print_json(found.to_json())
    else:
        terminal.print_lines(report.markdown(found) if markdown else report.lines(found))
    return CODES[found.verdict]

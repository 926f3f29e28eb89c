"""`freshcheck verify`."""

from __future__ import annotations

from typing import Any

import click

from ..verification import verify
from . import options, terminal
from .exits import CODES
from .progress import ProgressLine
from .report import verify as report


@click.command("verify")
@options.search
def verify_command(as_json: bool, markdown: bool, **flags: Any) -> int:
    """Prove the whole change, and say what is left. It all runs on copies of your files and data.

    It runs the tests that belong to the change, the saved checks, and the earlier probes whose
    evidence has ended. Then it does what `diff` does: it finds requests that reach the change,
    shows what they now do otherwise, and prints a probe for each that is still needed.

    The tests get four times --timeout, and the search gets it once.

    Exits with 0 if every place is proven or waived, 1 if something has failed, and otherwise 4.
    """
    options.require_one_format(as_json, markdown)
    progress = ProgressLine("places reached")
    try:
        result = verify(on_step=progress.say, progress=progress.show, **flags)
    finally:
        progress.clear()
    if as_json:
        terminal.print_json(result.to_json())
    else:
        terminal.print_lines(report.markdown(result) if markdown else report.lines(result))
    return CODES[result.verdict]

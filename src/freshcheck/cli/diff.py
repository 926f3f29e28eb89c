"""`freshcheck diff`."""

from __future__ import annotations

from typing import Any

import click

from ..explore import diff
from ..explore.result import REACHED
from . import options, terminal
from .exits import CODES
from .progress import ProgressLine
from .report import diff as report


@click.command("diff")
@options.search
def diff_command(as_json: bool, markdown: bool, **flags: Any) -> int:
    """Find requests that reach the edit, and show what changed in their answers and effects.

    The effects are rows, queries, mail, jobs, HTTP calls, files and logged errors. Each request is
    also sent with no login. A line that starts with ! is a likely mistake.

    Each comes with the probe that would prove it. This proves nothing by itself, since nobody has
    said what is right. It runs in a sandbox, on copies of your files and data.
    --timeout also limits the search and the comparison together.

    Exits with 1 if a request that worked now crashes, else 4 if a place was not reached, else 0.
    """
    options.require_one_format(as_json, markdown)
    progress = ProgressLine("places reached")
    try:
        result = diff(progress=progress.show, **flags)
    finally:
        progress.clear()
    if as_json:
        terminal.print_json(result.to_json())
    else:
        terminal.print_lines(report.markdown(result) if markdown else report.lines(result))
    return 0 if result.verdict == REACHED else CODES[result.verdict]

"""`freshcheck ps`."""

from __future__ import annotations

from collections.abc import Iterator

import click

from ..config import load_config, load_redactor
from ..services import control
from . import options
from .terminal import plain, print_json, print_lines, styled


@click.command()
@click.option("-a", "--all", "everywhere", is_flag=True, help="Include your other checkouts'.")
@options.as_json
def ps(everywhere: bool, as_json: bool) -> int:
    """List this checkout's running servers and services, with their state."""
    config = load_config()
    redactor = load_redactor(config)
    servers = []
    for entry in control.entries(config, everywhere=everywhere):
        state = entry.state.value if entry.state else "unreachable"
        shown = {"root": str(entry.root), "command": redactor.text(entry.command), "state": state}
        servers.append(vars(entry) | shown)
    if as_json:
        services = [{"name": s["service"], **s} for s in servers if s["service"]]
        print_json({"servers": [s for s in servers if not s["service"]], "services": services})
        return 0
    columns = ["state", "pid", "url", "role", *(["root"] if everywhere else []), "command"]
    if any(server["service"] for server in servers):
        columns.insert(3, "service")
    rows = [[plain(server[name] or "-") for name in columns] for server in servers]
    rows.insert(0, [name.upper() for name in columns])
    print_lines(_aligned(rows) if servers else ["No server is running."])
    if any(server["role"] == "orphan" for server in servers):
        print_lines(["next: `freshcheck down --orphans` stops the orphans, and your server here."])
    return 0


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    """The rows as a table. The padding goes outside a cell's colour, which has no width."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = []
        for cell, width in zip(row, widths, strict=True):
            cells.append(styled(cell) + " " * (width - len(cell)))
        yield "  ".join(cells).rstrip()

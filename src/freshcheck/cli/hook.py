"""`freshcheck hook`: what a coding agent, or git, runs unasked."""

from __future__ import annotations

from pathlib import Path

import click

from ..config import load_config
from ..doctor import briefing
from ..evidence.records import PlaceStatus
from ..receipts import pending
from . import agent_events, hook_formats, options
from .exits import CODES
from .report.proof import place_lines
from .terminal import plain, print_json, print_lines

_agent = click.option(
    "--agent",
    type=click.Choice(hook_formats.NAMES),
    help="Answer in this agent's form. By default the event shows who is calling.",
)


@click.group()
def hook() -> None:
    """For coding agents and for git. `freshcheck init --agent NAME` installs start and stop."""


@hook.command()
@_agent
@options.unchecked_project
@options.as_json
def stop(agent: str | None, project: Path | None, as_json: bool) -> int:
    """Keep the agent working, once, while a place of the change is not proven."""
    return agent_events.stop(project, agent, as_json=as_json)


@hook.command()
@_agent
@options.unchecked_project
@options.as_json
def start(agent: str | None, project: Path | None, as_json: bool) -> int:
    """Note where the agent's work begins, and tell it about the environment and the server."""
    return agent_events.start(project, agent, briefing.lines, as_json=as_json)


@hook.command()
@options.project
@options.as_json
def commit(project: Path | None, as_json: bool) -> int:
    """Exit with 4 while a place of the change is not proven, for git's pre-commit hook."""
    proof, found = pending.find(load_config(project))
    if as_json:
        print_json(
            {
                "verdict": found and "unproven",
                "files": list(found.paths if found else ()),
                "places": [each.to_json() for each in proof.places],
                "failures": [each.to_json() for each in proof.failures],
                "next": found.next if found else "Nothing.",
            }
        )
    else:
        excused = (PlaceStatus.WAIVED, PlaceStatus.UNCHECKED)
        print_lines(place_lines([each for each in proof.places if each.state in excused]))
        if found:
            advice = f"{found.next} {found.way_out}"
            print_lines([f"unproven  {plain(found.summary)}", f"next: {plain(advice)}"])
    return CODES["unproven"] if found else 0

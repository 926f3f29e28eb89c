"""`freshcheck init`."""

from __future__ import annotations

import os

import click

from ..config import load_config
from ..setup.onboarding import initialise
from . import hook_formats, options
from .terminal import plain, print_json, print_lines


@click.command()
@click.option(
    "--agent",
    "names",
    multiple=True,
    type=click.Choice(hook_formats.NAMES),
    help="Also install this coding agent's hooks and instructions.",
)
@click.option("--agents", is_flag=True, help="The same as --agent claude.")
@click.option("--workers", is_flag=True, help="Also save the queue workers, to prove jobs.")
@options.location
@options.as_json
def init(
    names: tuple[str, ...],
    agents: bool,
    workers: bool,
    url: str | None,
    command: str | None,
    as_json: bool,
) -> int:
    """Find the app, how to start it and how to test it, save that, and print a first probe to try.

    It reads the source to find the app. An existing setting is replaced only by its flag.
    """
    given = {key: value for key, value in (("command", command), ("url", url)) if value}
    done = initialise(
        load_config(url=url, command=command),
        given,
        for_agents=(*names, "claude") if agents else names,
        workers=workers,
    )
    if as_json:
        print_json(done.to_json())
        return 0
    rows: list[tuple[str, object]] = []
    rows += [("found", done.chosen.app), ("run by", done.chosen.runner.name)] if done.chosen else []
    rows += [row for row in (("command", done.command), ("test", done.test)) if row[1]]
    rows += [("wrote", os.path.relpath(path)) for path in done.written]
    rows += [] if done.file in done.written else [("kept", os.path.relpath(done.file))]
    lines = [f"{label:<8} {plain(text)}" for label, text in rows]
    lines += ["", *(f"note: {plain(note)}" for note in done.notes)] if done.notes else []
    print_lines([*lines, "", f"next: {plain(done.next)}"])
    return 0

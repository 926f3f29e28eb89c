"""`freshcheck init`: save how the server starts, and name a first probe."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomlkit

from ..change.reading import read_change
from ..config import Config, load_redactor
from ..detection import apps, choice, login_form, opening, password_flow, queues, testing
from ..detection.choice import Choice
from ..errors import UsageError
from ..services import commands
from ..sides.session import unapplied_migrations
from . import agents, settings


@dataclass(frozen=True)
class Onboarding:
    file: Path
    command: str  # empty for a library
    test: str  # empty if no tests were found
    chosen: Choice | None  # None if the command was given, or was there already
    written: tuple[Path, ...]
    notes: tuple[str, ...]
    next: str

    def to_json(self) -> dict[str, Any]:
        chosen = self.chosen
        return {
            "file": str(self.file),
            "command": self.command,
            "test": self.test or None,
            "framework": chosen and chosen.app.framework,
            "app": chosen and str(chosen.app.file),
            "runner": chosen and chosen.runner.name,
            "written": [str(path) for path in self.written],
            "notes": list(self.notes),
            "next": self.next,
        }


def initialise(
    config: Config, given: dict[str, str], *, for_agents: Sequence[str] = (), workers: bool = False
) -> Onboarding:
    """`given` are settings from flags. Nothing else that is already set is replaced."""
    config = _rooted(config)
    is_set = bool(config.command or config.restart_command)
    try:
        found = choice.choose(config)
    except UsageError:
        if not is_set:
            raise
        found = None
    test = commands.text(config.test) if config.test else testing.command_for(config, found)
    if not (is_set or found or test):
        known = ", ".join(("Django", *apps.FRAMEWORKS))
        raise UsageError(
            f"No app was found in {config.root}. freshcheck knows {known}.",
            next=f"Say how the server starts: freshcheck init {choice.EXAMPLE}",
        )
    chosen = None if is_set else found
    command = chosen.command if chosen else commands.text(config.command or "")
    # Planned before anything is written, so that a broken file leaves the project as it was.
    drafts = agents.plan(config.root, for_agents) if for_agents else agents.Drafts()
    file = config.file or _new_file(config.root)
    found_settings = {"command": command if chosen else "", "test": "" if config.test else test}
    values = {key: value for key, value in found_settings.items() if value}
    written = _save(file, values | given) + drafts.write()
    notes = [f"Also found {other}." for other in chosen.others[:3]] if chosen else []
    notes += ["`freshcheck init --command CMD` chooses another."] if notes else []
    if config.logins is None and (login := _detected_login(config)):
        with settings.editing(file) as table:
            table["logins"] = tomlkit.table(is_super_table=True).add("user", login)
        written = tuple(dict.fromkeys((file, *written)))
        notes.append(
            "Found the app's login. Export LOGIN_USERNAME and LOGIN_PASSWORD, and add "
            "--as user to `verify` or `probe`."
        )
    proposed = queues.proposals(config)
    if workers and proposed:
        with settings.editing(file) as table:
            table["services"] = _service_tables(proposed)
        written = tuple(dict.fromkeys((file, *written)))
    notes += map(load_redactor(config).text, _worker_notes(config, proposed, saved=workers))
    # A route of the detected app may be no route of a server that is started some other way.
    app = found.app if found and found.command == command else None
    step, more = "freshcheck verify", ["No app was found, so `verify` will only run the tests."]
    if is_set or found:
        step, more = _first_probe(config, opening.suggest(config, app))
    text = load_redactor(config).text
    shown = text(command or commands.text(config.restart_command or ""))
    notes += (*drafts.notes, *more)
    return Onboarding(file, shown, text(test), chosen, written, tuple(notes), step)


def _rooted(config: Config) -> Config:
    """In a repository of several projects, the one around the current folder gets the settings."""
    here = config.start or config.root
    folders = [folder for folder in (here, *here.parents) if folder.is_relative_to(config.root)]
    for folder in () if config.file else folders:
        if any((folder / name).is_file() for name in apps.LANDMARKS):
            return replace(config, root=folder)
    return config


def _new_file(root: Path) -> Path:
    shared = root / "pyproject.toml"
    return shared if shared.is_file() else root / "freshcheck.toml"


def _save(file: Path, values: dict[str, str]) -> tuple[Path, ...]:
    if not values:
        return ()
    with settings.editing(file) as table:
        new = {key: value for key, value in values.items() if table.get(key) != value}
        table.update(new)
    return (file,) if new else ()


def _detected_login(config: Config) -> Any:
    """A table for `logins`, from the app's password flow or its login form. None without either."""
    login = tomlkit.table()
    step: dict[str, Any]
    if token_path := password_flow.token_path(config):
        data = ["grant_type=password", "username=${LOGIN_USERNAME}", "password=${LOGIN_PASSWORD}"]
        step = {"path": token_path, "data": data, "capture": ["token=$.access_token"]}
        login["steps"] = settings.inline_tables([step])
        login["headers"] = ["Authorization: Bearer ${token}"]
    elif form := login_form.find(config):
        step = {
            "path": form.path,
            "submit": "form",
            "field": [
                form.username_field + "=${LOGIN_USERNAME}",
                form.password_field + "=${LOGIN_PASSWORD}",
            ],
            # A wrong password may answer with a redirect too, but it leads back to the form.
            "follow": True,
            "expect": [f"css input[name={form.password_field}] absent"],
        }
        login["steps"] = settings.inline_tables([step])
    return login or None


def _service_tables(proposed: dict[str, str]) -> Any:
    tables = tomlkit.table(is_super_table=True)
    for name, command in proposed.items():
        tables.add(name, {"command": settings.readable_string(command)})
    return tables


def _worker_notes(config: Config, proposed: dict[str, str], *, saved: bool) -> list[str]:
    """A worker is saved only on request, because every probe then needs its broker."""
    if not saved:
        return [f"Found a worker. {queues.advice(*each)}" for each in proposed.items()]
    if not proposed and not config.services:
        return ["No worker was found. Put its `command` under [services.worker] in the settings."]
    return [
        f"Saved `{command}` as [services.{name}]. Each probe now starts it, and needs its broker."
        for name, command in proposed.items()
    ]


def _first_probe(config: Config, first: opening.Opening) -> tuple[str, list[str]]:
    words = ["freshcheck", "probe", first.path, "--expect", first.expect]
    words += (word for each in first.also for word in ("--expect", each))
    notes = []
    change = read_change(config.root, ignore=config.ignore)
    if any(file.certain for file in change.files):
        words += ["--require", "none"]
        notes.append(
            "The first probe only tries the set-up, so --require none excuses it from running "
            "your uncommitted code. Leave that out from then on."
        )
    changed = [file.path for file in change.files if file.migration and not file.removed]
    pending = [p for p in unapplied_migrations(config) if p.path in changed] if changed else []
    notes += [f"Apply the migrations first: {p.path} {p.reason}." for p in pending[:1]]
    return shlex.join(words), notes

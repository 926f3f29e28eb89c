"""A project's settings: `freshcheck.toml` or `[tool.freshcheck]`, overridden by flags."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from . import schema, tables, texts
from .errors import UsageError
from .redaction import Redactor
from .system import envfiles
from .system.root import find_root, settings_file

__all__ = ["Config", "load_config"]


def _key(default: object, read: object, example: str) -> Any:
    return field(default=default, metadata={"read": read, "example": example})


@dataclass(frozen=True)
class Config:
    """The settings in force. A field made with `_key` is a key, spelled there with hyphens.

    A command given as a string runs through a shell; one given as a list does not.
    """

    root: Path
    file: Path | None = None
    command: str | tuple[str, ...] | None = _key(
        None, schema.command, '"uvicorn app:app --port {port}"'
    )
    url: str | None = _key(None, schema.url, '"http://127.0.0.1:8000"')
    ready: str | None = _key(None, schema.server_path, '"/health"')
    inputs: tuple[str, ...] = _key((), schema.texts, '["config/*.yaml"]')
    ignore: tuple[str, ...] = _key((), schema.texts, '["generated/**"]')
    build: str | tuple[str, ...] | None = _key(None, schema.command, '"make"')
    reset: str | tuple[str, ...] | None = _key(None, schema.command, '"./reset-db.sh"')
    test: str | tuple[str, ...] | None = _key(None, schema.command, '"pytest"')
    restart_command: str | tuple[str, ...] | None = _key(
        None, schema.command, '"docker restart web"'
    )
    openapi: str | None = _key(None, schema.text, '"openapi.yaml"')
    contract_headers: tuple[str, ...] = _key((), schema.texts, '["Authorization: Bearer ${TOKEN}"]')
    env: tuple[str, ...] = _key((), schema.texts, '["DATABASE_URL"]')
    checks: tuple[Mapping[str, Any], ...] = _key(
        (), schema.tables, '[{name = "up", path = "/", ...}]'
    )
    login: str | None = _key(None, schema.text, '"admin"')
    logins: Mapping[str, Mapping[str, Any]] | None = _key(
        None, schema.named_tables, '{admin = {steps = [{path = "/token", ...}]}}'
    )
    avoid: tuple[str, ...] = _key((), schema.texts, '["/billing", "/reports/*/send"]')
    remember_requests: bool = _key(True, schema.boolean, "false")
    sandbox: bool = _key(False, schema.boolean, "true")
    sandbox_allow: tuple[str, ...] = _key((), schema.texts, '["api.example.com", "/srv/uploads"]')
    sandbox_max_mb: int = _key(1000, schema.count, "5000")
    services: Mapping[str, Mapping[str, Any]] | None = _key(
        None, schema.services, '{worker = {command = "celery -A shop worker"}}'
    )
    #: The variables that the server and the project's other commands start from.
    environ: Mapping[str, str] = field(
        default_factory=lambda: os.environ, repr=False, compare=False
    )
    #: The folder that the caller is in, which may lie below the root.
    start: Path | None = field(default=None, repr=False, compare=False)
    #: For a sandbox's settings: the project's root in its copy of the tree.
    copy: Path | None = field(default=None, repr=False, compare=False)

    @property
    def tree(self) -> Path:
        """Where the server's files are: the root, or a sandbox's copy of it."""
        return self.copy or self.root

    @property
    def service_commands(self) -> dict[str, str | tuple[str, ...]]:
        return {name: table["command"] for name, table in (self.services or {}).items()}


_KEYS = {each.name.replace("_", "-"): each for each in fields(Config) if each.metadata}
_READERS = {key: each.metadata["read"] for key, each in _KEYS.items()}


def load_redactor(config: Config, secrets: Iterable[str] = (), typed: str = "") -> Redactor:
    """A redactor for `secrets`, the caller's environment and the project's .env files."""
    dotenv = envfiles.pairs_in(str(config.root))
    usernames = (config.login or "", *(config.logins or ()))
    environ = config.environ.items()
    return Redactor(secrets, environ=environ, dotenv=dotenv, typed=typed, usernames=usernames)


def load_config(start: Path | None = None, **overrides: object) -> Config:
    """The settings of the project around `start`. An override that is None is not given."""
    try:
        root = find_root(os.getcwd() if start is None else os.fspath(start))
    except FileNotFoundError:
        raise UsageError(
            "The current folder no longer exists.", next="Change into your project."
        ) from None
    found = settings_file(root)
    file = Path(found) if found else None
    settings = _read_file(file) if file else {}
    for name, value in overrides.items():
        if value is not None:
            key = name.replace("_", "-")
            settings[name] = _read_setting(key, value, place="", label=f"--{key}")
    return Config(Path(root), file, **settings, start=Path(start or ".").resolve())


def _read_file(file: Path) -> dict[str, Any]:
    text = _read_text(file)
    try:
        table = tables.parse(text)
    except (ValueError, RecursionError) as error:
        last_line = f"at line {len(text.splitlines())}, the end"
        problem = str(error).replace("at end of document", last_line)
        raise UsageError(f"{file} is not valid TOML: {problem}.", next="Fix the file.") from None
    if file.name == "pyproject.toml":
        tools = table.get("tool")
        table = tools.get("freshcheck", {}) if isinstance(tools, dict) else {}
        if not isinstance(table, dict):
            raise UsageError(
                f"{file}: `tool.freshcheck` must be a table, not {schema.kind(table)}.",
                next="Put the settings under [tool.freshcheck].",
            )
    elif heading := next((key for key in ("tool", "freshcheck") if key in table), None):
        raise UsageError(
            f"{file}: unknown key `{heading}`.",
            next="Remove the heading: in freshcheck.toml the keys go at the top.",
        )
    return {
        key.replace("-", "_"): _read_setting(key, value, _place(file, text, key), f"`{key}`")
        for key, value in table.items()
    }


def _read_setting(key: str, value: object, place: str, label: str) -> object:
    example = ""
    if key in _KEYS:
        value_example = _KEYS[key].metadata["example"]
        example = f"{key} = {value_example}" if place else f"{label} {value_example}"
    with schema.located(place):
        return schema.read(key, value, _READERS, label, f"For example: {example}")


def _read_text(file: Path) -> str:
    try:
        return texts.decode(file.read_bytes(), file)
    except OSError as error:
        raise UsageError(
            f"Cannot read {file}: {error.strerror}.", next="Make it a readable file."
        ) from None


def _place(file: Path, text: str, key: str) -> str:
    """The file, and the key's line if a plain search finds it: tomllib keeps no positions."""
    start = max(text.find("[tool.freshcheck]"), 0)
    found = re.compile(rf"""^[ \t]*["']?{re.escape(key)}["']?[ \t]*=""", re.M).search(text, start)
    line = text.count("\n", 0, found.start()) + 1 if found else None
    return f"{file}, line {line}: " if line else f"{file}: "

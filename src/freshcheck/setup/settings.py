"""Edits the project's settings, and leaves the rest of the file as it was."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from .. import texts
from ..client import origins, variables
from ..config import Config
from ..errors import UsageError
from ..evidence.verdict import Verdict
from ..expect.expectation import is_bare, parse
from ..system import store
from ..verify.concealment import Concealer
from ..verify.result import ProbeResult

# A change from the base and a canary's line are true of one edit, and a check outlasts it.
_NOT_SAVED = ("changed",)
_OF_THE_RUN = ("login", "repeatable", "reset", "sandbox", "empty")
_NAMES_A_FILE = {
    **dict.fromkeys(("data", "data_binary", "data_json"), "^@(.+)"),
    "data_urlencode": "^[^=@]*@([^=]+)$",
    "field": "=@(.+)",
    "headers": "^@(.+)",
    "form": "=[@<]([^;]+)",
    "cookies": "^([^=]+)$",
}


@contextlib.contextmanager
def editing(file: Path) -> Iterator[Any]:
    """freshcheck's table in `file`, which is made if need be and written when the block ends."""
    original = file.read_bytes() if file.exists() else b""
    old_text = texts.decode(original, file)
    try:
        document = tomlkit.parse(old_text.replace("\r\n", "\n"))
    except ValueError as error:
        raise UsageError(f"{file} is not valid TOML: {error}", next="Fix the file.") from None
    table: Any = document
    if file.name == "pyproject.toml":
        tools = document.setdefault("tool", tomlkit.table(is_super_table=True))
        table = tools.setdefault("freshcheck", tomlkit.table())
    yield table
    text = tomlkit.dumps(document)
    if "\r\n" in old_text:
        text = text.replace("\n", "\r\n")
    content = text.encode(json.detect_encoding(original))
    if content != original:
        store.rewrite(str(file), content)


def require_savable(config: Config, name: str, steps: Sequence[Mapping[str, Any]]) -> None:
    if all(map(_is_bare, steps)):
        raise UsageError(
            "--save needs an expectation that will still hold after the commit.",
            next="Add --expect '$.email exists' or the like.",
        )
    pairs = zip(steps, Concealer(config).steps(steps), strict=True)
    assertions = ("expect", "unchanged", "mask", "capture")
    if any(step.get(key) != hidden.get(key) for step, hidden in pairs for key in assertions):
        raise UsageError(
            "--save would write a secret into the settings: an expectation holds one.",
            next="Expect something about it, such as `exists`, in place of the value itself.",
        )
    if not name.strip() or any(table.get("name") == name for table in config.checks):
        raise UsageError(
            f"There is already a check named {name!r}." if name.strip() else "--save needs a name.",
            next=f"Choose another name, or edit that check in {config.file}.",
        )


def _is_bare(step: Mapping[str, Any]) -> bool:
    texts = step.get("expect", ())
    if step.get("unchanged") or any(map(variables.names_in, texts)):
        return False
    return is_bare(map(parse, texts))


def save_if_passed(
    config: Config,
    name: str,
    steps: Sequence[Mapping[str, Any]],
    flags: Mapping[str, Any],
    result: ProbeResult,
) -> ProbeResult:
    """A probe whose expectations hold is worth keeping, whatever it proved about today's edit."""
    if result.verdict not in (Verdict.VERIFIED, Verdict.UNPROVEN):
        note = f"It was not saved as {name!r}, because it did not pass."
    else:
        file, names = _save_probe(config, name, steps, flags)
        note = f"Saved as the check {name!r} in {file.name}."
        note += f" Export {', '.join(names)} to run it." if names else ""
    return replace(result, notes=(*result.notes, note))


def _save_probe(
    config: Config, name: str, steps: Sequence[Mapping[str, Any]], flags: Mapping[str, Any]
) -> tuple[Path, list[str]]:
    """Add a check. Returns its file, and the variables that now stand for its secrets."""
    concealer = Concealer(config)
    tables = [_as_saved(config, step) for step in concealer.steps(steps)]
    check = tomlkit.table()
    check.update({"name": name, **(tables[0] if len(tables) == 1 else {})})
    check.update({key: flags[key] for key in _OF_THE_RUN if flags.get(key) not in (None, False)})
    if len(tables) > 1:
        check["steps"] = inline_tables(tables)
    file = config.file or config.root / "freshcheck.toml"
    with editing(file) as settings:
        for key in ("command", "url"):
            if flags.get(key) and key not in settings:
                settings[key] = concealer.flags({key: flags[key]})[key]
        checks = settings.setdefault("checks", tomlkit.aot())
        if isinstance(checks, tomlkit.items.AoT):
            check.trivia.indent = "\n" if len(checks) or file.name == "freshcheck.toml" else ""
            checks.append(check)
        else:
            inline = tomlkit.inline_table()
            inline.update(check)
            checks.append(inline)
    return file, list(concealer.invented)


def _as_saved(config: Config, step: Mapping[str, Any]) -> dict[str, Any]:
    kept = {"path": step["path"]} | {k: v for k, v in step.items() if k not in _NOT_SAVED}
    if re.match(r"(?i)(http|ws)s?://", kept["path"]):  # another checkout has another port
        if kept["path"].lower().startswith("ws") and not kept.get("send"):
            kept["headers"] = [*kept.get("headers", ()), "Upgrade: websocket"]
        prefix = origins.path_of(config.url or "/").rstrip("/")
        kept["path"] = origins.path_of(kept["path"]).removeprefix(prefix) or "/"
    for key in kept.keys() & _NAMES_A_FILE.keys():
        kept[key] = [_from_the_root(config, _NAMES_A_FILE[key], text) for text in kept[key]]
    return {
        key.replace("_", "-"): list(map(readable_string, value))
        if isinstance(value, list)
        else value
        for key, value in kept.items()
    }


def inline_tables(tables: Sequence[Mapping[str, Any]]) -> Any:
    """A TOML array with one table on each line."""
    array = tomlkit.array().multiline(True)
    for table in tables:
        inline = tomlkit.inline_table()
        inline.update(table)
        array.append(inline)
    return array


def _from_the_root(config: Config, pattern: str, text: str) -> str:
    """A check's files are looked for in the root, wherever the probe was typed."""
    match = re.search(pattern, text)
    if not match or os.path.isabs(match[1]):
        return text
    file = (config.start or config.root) / match[1]
    if not os.path.isfile(file):
        return text
    name = os.path.relpath(file, config.root)
    return text[: match.start(1)] + name + text[match.end(1) :]


def readable_string(text: str) -> Any:
    """A TOML string, in single quotes if that spares it backslashes."""
    return tomlkit.string(text, literal='"' in text and "'" not in text and text.isprintable())

"""Receipts: the stored evidence for a verdict, tied to the tree that it was reached on."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .. import codec, state
from ..config import Config
from ..errors import UsageError
from . import digests

KEPT = 50


@dataclass(frozen=True)
class Receipt:
    """`before`, `after`, `canaries`, `expectations` and `checks` are as in the command's JSON."""

    id: str
    command: list[str]
    folder: str  # where the command ran, relative to the root
    verdict: str
    exit: int
    summary: str
    time: str
    tree: str
    excluded: list[str]  # written by the run itself, so no part of `tree`
    private: dict[str, str]
    locks: dict[str, str]
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    canaries: list[dict[str, Any]]
    expectations: list[dict[str, Any]]
    checks: list[dict[str, Any]]
    output: str
    environment: dict[str, Any]

    @property
    def passed(self) -> bool:
        return self.exit == 0 and self.verdict == "verified"

    @property
    def command_line(self) -> str:
        return shlex.join(["freshcheck", *self.command])

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def paths(root: Path) -> list[Path]:
    """The stored receipts, oldest first."""
    return sorted(state.folder(root, "receipts").glob("*.json"))


def find(root: Path, which: str | None = None) -> Receipt | None:
    """By file or by id; by default the latest, or None if there is none."""
    if which and os.path.isfile(which):
        return load(Path(which))
    matching = [path for path in paths(root) if path.stem.startswith(which or "")]
    if which and not matching:
        raise UsageError(f"There is no receipt {which!r}.", next="Leave it out for the latest.")
    return load(matching[-1]) if matching else None


def load(path: Path) -> Receipt:
    try:
        return codec.decode(Receipt, state.load(path))
    except codec.MisfitError as misfit:
        raise UsageError(f"{path} is damaged: {misfit}.", next=f"Delete {path}.") from None


def moved_since(config: Config, receipt: Receipt) -> dict[str, str]:
    """Each file that is no longer as the receipt has it, with how it differs."""
    root = config.root
    now = {path: d for path, d in digests.read(config).items() if path not in receipt.excluded}
    moved = {}
    if digests.digest(now) != receipt.tree:
        try:
            stored = state.load(state.folder(root, "trees") / f"{Path(receipt.tree).name}.json")
            moved = digests.differing(stored["files"], now)
        except (UsageError, KeyError):
            moved = {".": "changed; the list of its files then is not here"}
        for path in digests.own_output(root, moved):
            del moved[path]
    return moved | digests.differing(receipt.private, digests.read_private(root, receipt.private))


def prune(root: Path) -> None:
    # A tree's file is rewritten by each receipt that uses it, so the newest are the ones in use.
    _prune(state.folder(root, "receipts"), lambda file: file.name)
    _prune(state.folder(root, "trees"), lambda file: file.stat().st_mtime)


def _prune(folder: Path, age: Callable[[os.DirEntry[str]], Any]) -> None:
    with contextlib.suppress(OSError), os.scandir(folder) as files:
        for old in sorted((f for f in files if f.name.endswith(".json")), key=age)[:-KEPT]:
            os.unlink(old)

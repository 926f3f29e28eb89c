"""What the hooks hold an agent or a commit to: the places that are not proven.

A hook asks this at the end of each of an agent's turns, so nothing slow is imported here.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..config import Config
from ..detection import apps
from ..errors import UsageError
from ..proof import advice
from ..proof.api import Proof, read_proof
from ..protocol import STATE_FOLDER
from ..system import names
from ..system.globs import Patterns
from . import storage
from .storage import Receipt

_NAMED = 5


@dataclass(frozen=True)
class Pending:
    paths: tuple[str, ...]
    summary: str
    next: str
    way_out: str


def find(config: Config) -> tuple[Proof, Pending | None]:
    proof = read_proof(config)
    if not proof.in_git:
        return proof, _since_the_last_pass(config)
    unsettled, standing = proof.unsettled, proof.standing
    if not ((unsettled or standing) and has_a_server(config)):
        return proof, None
    places = [f"{each.where} {each.place.name}".rstrip() for each in unsettled]
    summary = [f"Fails: {_some([each.what for each in standing])}."] if standing else []
    summary += [f"Not proven: {_some(places)}."] if places else []
    steps = _with_one_verify(proof.steps())
    paths = [each.place.path for each in unsettled] or [p for each in standing for p in each.files]
    if unsettled:
        waiver = advice.waiver_of(unsettled[0].where)
        way_out = f"If nothing can reach a place, say so, with {waiver}."
    else:
        way_out = f"If that is as you meant it, say so, with {advice.waiver_of(standing[0].what)}."
    return proof, Pending(tuple(dict.fromkeys(paths)), " ".join(summary), " ".join(steps), way_out)


def _with_one_verify(steps: list[str]) -> list[str]:
    """One run of `verify` is for all the places."""
    searches = [step for step in steps if step.startswith("Run `freshcheck verify")]
    return list(dict.fromkeys((*searches[:1], *(step for step in steps if step not in searches))))


def has_a_server(config: Config) -> bool:
    """A hook in the user's own settings also runs in projects that have none."""
    if config.file or next(_receipts(config), None):
        return True
    return any(not app.is_sideshow for app in apps.find(config.root, config.ignore))


def _since_the_last_pass(config: Config) -> Pending | None:
    """Outside git there are no places, so the code is held against the last passing receipt."""
    passed = next((receipt for receipt in _receipts(config) if receipt.passed), None)
    if passed is None:
        return None
    ignore = Patterns(config.ignore)
    moved = [
        path
        for path, how in storage.moved_since(config, passed).items()
        if not (names.is_dotenv(path) or path in passed.private)
        and names.classify(path, tracked=how == "changed", ignore=ignore) is names.Role.CERTAIN
    ]
    if not moved:
        return None
    return Pending(
        tuple(moved),
        f"No passing receipt covers the edit to {_some(moved)}.",
        f"Run a probe that reaches it. The last pass was `{passed.command_line}`.",
        "If no request can reach the edit, say that it is unproven and stop.",
    )


def _receipts(config: Config) -> Iterator[Receipt]:
    """The newest first. A damaged one vouches for nothing."""
    stored = storage.paths(config.root) if (config.root / STATE_FOLDER).is_dir() else []
    for path in reversed(stored):
        try:
            yield storage.load(path)
        except UsageError:
            continue


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _NAMED} more" if items[_NAMED:] else ""
    return ", ".join(items[:_NAMED]) + more

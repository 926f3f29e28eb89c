"""The stored evidence, in `.freshcheck/proof.json`.

Each git branch has evidence of its own. Within it, a record is filed under the old and the new text
of its place, so it outlives an edit elsewhere, and is not found once either text has changed.
"""

from __future__ import annotations

import contextlib
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from .. import codec, state
from ..change.git import DETACHED, Repository
from ..change.place import Place
from ..errors import UsageError
from ..system import disk
from . import upgrade
from .records import Failure, Record

if sys.platform != "win32":
    import fcntl

FORMAT = 2

_T = TypeVar("_T")
_FILE = "proof.json"
_RECORD_LIMIT, _CLEARED_LIMIT, _FAILURE_LIMIT, _REACHED_LIMIT = 5000, 500, 5000, 500


@dataclass
class Branch:
    """The evidence of one git branch."""

    head: str = ""  # the commit at the last run
    records: dict[str, Record] = field(default_factory=dict)  # by `Place.key`
    failures: dict[str, Failure] = field(default_factory=dict)  # by `Observation.key`
    tree: str = ""  # a digest of the change at the last run
    edit: dict[str, list[str]] = field(default_factory=dict)  # of that tree: see `rules.edit_among`
    #: By a place's label, the fingerprints of its canaries when it was last proven.
    proven_lines: dict[str, list[str]] = field(default_factory=dict)
    #: By a place's label, the tests and the probes that have reached it, with any text. A test is
    #: its id, and a probe is its command line.
    tests: dict[str, list[str]] = field(default_factory=dict)
    probes: dict[str, list[str]] = field(default_factory=dict)
    cleared: list[str] = field(default_factory=list)  # digests of files that had no open place


@dataclass
class Shared:
    """What holds for every branch."""

    inputs: list[str] = field(default_factory=list)  # the doubtful files that a server took
    written: list[str] = field(default_factory=list)  # the files that the app wrote itself
    dotenv: dict[str, str] = field(default_factory=dict)  # blinded digests of .env files
    branch: str = ""  # at the last run
    known: list[str] = field(default_factory=list)  # the branches that existed then


class Store:
    """`branch` is the evidence that applies now. `damage` says why there is none."""

    def __init__(self, root: Path, repository: Repository) -> None:
        self._root, self._repository = root, repository
        self._name = repository.branch()
        self.shared, self.damage = Shared(), ""
        self._branches: dict[str, Branch] = {}
        path = state.location(root) / _FILE
        try:
            self._load(path)
        except state.NewerFormatError:
            raise
        except (UsageError, codec.MisfitError, LookupError, TypeError, AttributeError):
            self.shared, self._branches = Shared(), {}
            self.damage = f"{path} was damaged, so it proves nothing. It has been started anew."
        self.branch = self._applicable()
        self.branch.head = repository.head or ""

    def _load(self, path: Path) -> None:
        if not path.exists():
            self.shared = codec.decode(Shared, upgrade.shared_from_snapshots(path.parent))
            return
        version, data = state.load_up_to(path, FORMAT)
        if version == 1:
            data = upgrade.from_format_1(data)
        self.shared = codec.decode(Shared, data["shared"])
        self._branches = codec.decode(dict[str, Branch], data["branches"])

    def _applicable(self) -> Branch:
        name, last = self._name, self.shared.branch
        if found := self._branches.get(name):
            moved_on = name == DETACHED and not self._repository.leads_here(found.head)
            return Branch() if moved_on else found
        # `git switch -c` only gives the same work a new name.
        if name not in self.shared.known and last in self._branches:
            tip = self._branches[last].head if last == DETACHED else last
            if self._repository.leads_here(tip):
                return self._branches[last]
        return Branch()

    def record_of(self, place: Place) -> Record:
        records = self.branch.records
        return records.get(place.key) or upgrade.record_from_format_1(records, place) or Record()

    def put(self, place: Place, record: Record) -> None:
        """It goes last, since the oldest records are dropped first."""
        self.branch.records.pop(place.key, None)
        self.branch.records[place.key] = record

    def clear(self, content: bytes) -> None:
        """Note that a file with this content has no open place."""
        if not self.was_cleared(content):
            self.branch.cleared.append(_without_line_ends(content))

    def was_cleared(self, content: bytes) -> bool:
        return _without_line_ends(content) in self.branch.cleared

    def _save(self) -> None:
        branch, known = self.branch, self._repository.branches()
        branch.records = _latest(branch.records, _RECORD_LIMIT)
        branch.proven_lines = _latest(branch.proven_lines, _RECORD_LIMIT)
        branch.failures = _latest(branch.failures, _FAILURE_LIMIT)
        branch.tests = _latest(branch.tests, _REACHED_LIMIT)
        branch.probes = _latest(branch.probes, _REACHED_LIMIT)
        branch.cleared = branch.cleared[-_CLEARED_LIMIT:]
        kept = {n: b for n, b in self._branches.items() if n in known} | {self._name: branch}
        self.shared.branch, self.shared.known = self._name, known
        data = codec.encode({"shared": self.shared, "branches": kept})
        folder = state.folder(self._root)
        state.save(folder / _FILE, data, version=FORMAT)
        shutil.rmtree(folder / upgrade.OLD_VERSIONS, ignore_errors=True)

    @classmethod
    @contextlib.contextmanager
    def editing(cls, root: Path, repository: Repository) -> Iterator[Store]:
        """Read, change and write it under a lock, since runs may end side by side."""
        with open(state.folder(root) / "proof.lock", "ab") as lock:
            if sys.platform != "win32":
                fcntl.flock(lock, fcntl.LOCK_EX)
            store = cls(root, repository)
            yield store
            store._save()


def _latest(entries: dict[str, _T], count: int) -> dict[str, _T]:
    return dict(list(entries.items())[-count:])


def _without_line_ends(content: bytes) -> str:
    """A digest that is the same in the working tree and in git."""
    return disk.digest(content.replace(b"\r\n", b"\n"))

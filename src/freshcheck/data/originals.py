"""The data as a run first saw it, from which each side's copies are made, and their removal.

Every copy is recorded before it is made. So the next command, or `down`, removes what a killed
one left, and nothing else.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import psutil

from .. import codec, state
from ..config import Config
from ..errors import NoSandboxError, UsageError
from ..protocol import ENV_SANDBOX
from ..services.host import processes
from ..services.host.processes import Identity
from ..system import store
from ..system.root import git_root
from . import postgres, sqlite
from .mysql_snapshots import Snapshots
from .tree_copy import remove_folder

_LABEL = re.compile(r"freshcheck_[0-9a-f]{16}")


@dataclass(frozen=True)
class _Claim:
    """The stored record of one command's copies, by which the next can remove them."""

    owner: Identity
    postgres: dict[str, postgres.Account]  # by the name of each database that was made
    storage: Path = Path()


class Originals:
    """With `empty`, each original is a database with nothing in it."""

    def __init__(self, config: Config, *, empty: bool) -> None:
        self._config, self.is_empty = config, empty
        self._label = f"freshcheck_{os.urandom(8).hex()}"
        #: For sockets, whose paths have about 100 bytes, while TMPDIR may be long.
        self.folder = Path(store.user_folder(), self._label).resolve()
        #: For the copies themselves.
        self.storage = _temporary_folder(config) / f"{self._label}_copies"
        self.mysql = Snapshots(config, self.folder, self.storage, empty=empty)
        self._numbers = itertools.count(1)
        self._files: dict[Path, Path] = {}
        self._databases: dict[tuple[str, int, str], str | None] = {}  # None: no such database
        self._made: dict[str, postgres.Account] = {}
        self._copied_at = 0.0
        #: Held while a copy is made or dropped, since two sides may boot at once.
        self.lock = threading.RLock()

    def open(self) -> None:
        try:
            self._record()
            self.folder.mkdir(0o700)
            self.storage.mkdir(0o700)
        except OSError as error:
            raise NoSandboxError(
                f"A sandbox cannot be made in {self.storage.parent}: {error.strerror}.",
                next="Free some space there, or set TMPDIR to a folder that has more.",
            ) from None

    def close(self) -> None:
        """What cannot be dropped now stays on record, for the next command."""
        with contextlib.suppress(UsageError):
            record = _record_of(self._config.root, self._label)
            _remove(record, self.storage, self._made, abandoned=False)

    def _record(self) -> None:
        claim = _Claim(Identity.of(psutil.Process()), self._made, self.storage)
        state.save(_record_of(self._config.root, self._label), codec.encode(claim))

    def new_path(self, name: str = "") -> Path:
        return self.folder / f"{next(self._numbers)}{name}"

    @property
    def copied_at(self) -> float:
        """When the last database was read. One outside the tree is, once the app connects to it."""
        return max(self._copied_at, self.mysql.copied_at)

    def forget(self) -> None:
        """The real data was built anew, so later copies are made from that."""
        self._files.clear()
        self._databases.clear()
        self.mysql.forget()

    def copy_file(self, source: Path, target: Path) -> None:
        """Copy a SQLite database."""
        if source not in self._files:
            original = self.storage / f"{next(self._numbers)}.sqlite3"
            sqlite.copy(source, original, self._config.sandbox_max_mb)
            self._files[source], self._copied_at = original, time.time()
        shutil.copy2(self._files[source], target)

    def copy_database(self, account: postgres.Account, source: str, is_needed: bool) -> str:
        """Copy a PostgreSQL database, and return the copy's name.

        If the source does not exist, nor does the copy, so that the app can create it. An empty
        sandbox does that by itself for a database that the app connects to, which `is_needed`.
        """
        cluster = postgres.Cluster(account, self._label)
        key = (account.user, account.port, source)
        if key not in self._databases:
            original = self._new_name(account)
            limit = None if self.is_empty else self._config.sandbox_max_mb
            try:
                exists = cluster.copy(source, original, limit=limit, env=self._config.environ)
            except UsageError:
                if not cluster.was_reached:
                    del self._made[original]
                    self._record()
                raise
            self._databases[key], self._copied_at = original if exists else None, time.time()
        copy = self._new_name(account)
        if template := self._databases[key]:
            cluster.clone(template, copy)
        elif is_needed and self.is_empty:
            cluster.create(copy)
        return copy

    def _new_name(self, account: postgres.Account) -> str:
        name = f"{self._label}_{next(self._numbers)}"
        self._made[name] = account
        self._record()
        return name

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            postgres.Cluster(self._made[name], self._label).drop([name])
            del self._made[name]


def _record_of(root: Path, label: str) -> Path:
    return state.folder(root, "sandboxes") / f"{label}.json"


def _temporary_folder(config: Config) -> Path:
    """Never one in the repository, which would be copied into itself."""
    folder = Path(tempfile.gettempdir()).resolve()
    top = git_root(str(config.root)) or config.root
    return Path(store.user_folder()).resolve() if folder.is_relative_to(top) else folder


def _remove(
    record: Path, storage: Path, made: dict[str, postgres.Account], *, abandoned: bool
) -> None:
    label = record.stem
    processes.stop(lambda: _processes_of(label))
    remove_folder(Path(store.user_folder(), label))
    if storage.name == f"{label}_copies":
        remove_folder(storage)
    for account in set(made.values()):
        names = [name for name in made if made[name] == account and name.startswith(label)]
        postgres.Cluster(account, label).drop(names, abandoned=abandoned)
    record.unlink(missing_ok=True)


def _processes_of(label: str) -> list[psutil.Process]:
    """Those of a run's sandboxes, such as a daemon that a build has left."""
    found = processes.with_variable(ENV_SANDBOX)
    return [process for process, env in found if Path(env[ENV_SANDBOX]).parent.name == label]


def clear_leftovers(root: Path) -> list[str]:
    """Remove the copies of commands that were killed. Returns a note on each that has to stay."""
    notes = []
    for record in (state.location(root) / "sandboxes").glob("*.json"):
        try:
            claim = codec.decode(_Claim, state.load(record))
            if _LABEL.fullmatch(record.stem) and not claim.owner.process():
                _remove(record, claim.storage, claim.postgres, abandoned=True)
        except UsageError as error:
            notes += [str(error)] if record.exists() else []
        except codec.MisfitError:
            notes.append(f"{record} is damaged, so the copies that it names were left.")
    return notes

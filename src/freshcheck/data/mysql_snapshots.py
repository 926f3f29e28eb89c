"""MySQL data as a run first saw it, in data folders from which each side's server starts."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ..config import Config
from ..errors import UsageError
from ..services import commands
from . import mysql_server
from .limits import require_small
from .mysql import MysqlClient, MysqlLogin, MysqlSurvey, Programs

# A query may name any database that the login sees, so the small ones are copied along.
_OTHERS_BYTES = 50_000_000
_DEFINERS = """
    select definer from information_schema.views where table_schema not in ('mysql', 'sys')
    union select definer from information_schema.routines where routine_schema <> 'sys'
    union select definer from information_schema.triggers where trigger_schema <> 'sys'
"""


@dataclass(frozen=True)
class Snapshot:
    """A stopped server's data folder. `user` logs in to it with no password."""

    folder: Path
    user: str
    databases: frozenset[str]
    source: MysqlSurvey
    programs: Programs


class Snapshots:
    """They lie in `storage`, with sockets in `folder`. With `empty`, they have no tables."""

    def __init__(self, config: Config, folder: Path, storage: Path, *, empty: bool) -> None:
        self._config, self._storage, self._empty = config, storage, empty
        self._address = folder / "mysql.sock"
        self._surveys: dict[MysqlLogin, MysqlSurvey] = {}
        self._made: list[Snapshot] = []
        self.copied_at = 0.0

    def holding(self, login: MysqlLogin, database: str) -> Snapshot:
        """The snapshot with this database. For one that the source lacks, the server's first."""
        env = commands.environment(self._config)
        if login not in self._surveys:
            self._surveys[login] = MysqlClient.of_any_kind(login, env).survey()
        source = self._surveys[login]
        for each in self._made:
            is_enough = database in each.databases or database not in source.databases
            if each.source.identity == source.identity and is_enough:
                return each
        self._made.append(self._make(login, database, source, Programs(source.is_mariadb, env)))
        self.copied_at = time.time()
        return self._made[-1]

    def forget(self) -> None:
        """The real data was built anew, so later snapshots are made from that."""
        self._surveys.clear()
        self._made.clear()

    def _make(
        self, login: MysqlLogin, database: str, source: MysqlSurvey, programs: Programs
    ) -> Snapshot:
        programs.require("server")
        folder = self._storage / f"mysql-{os.urandom(4).hex()}"
        with tempfile.TemporaryFile(dir=folder.parent) as script:
            if self._empty:
                names = _write_empty(script, source, database)
            else:
                names = self._dump(script, MysqlClient(login, programs), source, database)
            if source.knows_time_zones:  # Django needs them to group by date
                script.write(b"use mysql;\n" + _time_zones(programs))
            script.seek(0)
            mysql_server.install(programs, folder, source.settings)
            where = (self._config.root, folder, self._address)
            with mysql_server.running(programs, *where, source.settings, is_being_filled=True):
                _fill(
                    MysqlClient(MysqlLogin("root", socket=str(self._address)), programs),
                    script,
                    login.user,
                )
        return Snapshot(folder, login.user, frozenset(names), source, programs)

    def _dump(
        self, script: IO[bytes], client: MysqlClient, source: MysqlSurvey, database: str
    ) -> list[str]:
        """Returns the names of the databases that it wrote."""
        sizes = {name: each.size for name, each in source.databases.items()}
        needed = [database] if database in sizes else []
        if not database:  # the app may go on to USE any of them
            needed = list(sizes)
        size = sum(sizes.pop(name) for name in needed)
        require_small(", ".join(needed), size, self._config.sandbox_max_mb)
        room = min(_OTHERS_BYTES, self._config.sandbox_max_mb * 1_000_000 - size)
        others = []
        for name in sorted(sizes, key=sizes.__getitem__):
            room -= sizes[name]
            if room >= 0:
                others.append(name)
        if others:
            try:
                client.dump([*needed, *others], script)
                return [*needed, *others]
            except UsageError:  # another project's database must not stop this one
                script.seek(0)
                script.truncate()
        if needed:
            client.dump(needed, script)
        return needed


def _write_empty(script: IO[bytes], source: MysqlSurvey, database: str) -> list[str]:
    for name, each in source.databases.items():
        options = f"character set {each.character_set} collate {each.collation}"
        script.write(f"create database {_quoted(name)} {options};\n".encode())
    if database:
        script.write(f"create database if not exists {_quoted(database)};\n".encode())
    return [*source.databases, database]


def _time_zones(programs: Programs) -> bytes:
    command = [programs.require("zones"), "/usr/share/zoneinfo"]
    return subprocess.run(command, capture_output=True).stdout


def _fill(client: MysqlClient, script: IO[bytes], user: str) -> None:
    """Load the script. Then leave accounts that may do anything to a database, and nothing else.

    So the server itself refuses to write a file, to change its settings and to follow another.
    """
    client.load(script)
    statements = ["flush privileges"]
    for definer in {f"{user}@localhost", *client.rows(_DEFINERS)}:
        name, _, host = definer.rpartition("@")
        account = f"{_quoted(name)}@{_quoted(host or '%')}"
        statements += [f"drop user if exists {account}", f"create user {account}"]
        statements.append(f"grant all on `%`.* to {account}")
    client.rows("; ".join([*statements, "shutdown"]))


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"

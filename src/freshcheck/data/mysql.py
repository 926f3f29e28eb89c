"""Reads a MySQL or MariaDB server, through its own client programs. Nothing here writes to it."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from ..errors import UsageError

# The names of each program, for MariaDB and for MySQL.
_PROGRAMS = {
    "server": ("mariadbd", "mysqld"),
    "client": ("mariadb", "mysql"),
    "dump": ("mariadb-dump", "mysqldump"),
    "install": ("mariadb-install-db", "mysqld"),
    "zones": ("mariadb-tzinfo-to-sql", "mysql_tzinfo_to_sql"),
}
_SERVER_FOLDERS = ("/usr/sbin", "/usr/libexec", "/usr/local/mysql/bin")
# The settings that change what a statement does. A server reports only those that it has.
_SETTINGS = """
    show global variables where variable_name in (
        'sql_mode', 'character_set_server', 'collation_server', 'time_zone', 'tx_isolation',
        'transaction_isolation', 'lower_case_table_names', 'max_allowed_packet',
        'explicit_defaults_for_timestamp', 'group_concat_max_len', 'default_storage_engine',
        'auto_increment_increment', 'auto_increment_offset', 'innodb_strict_mode',
        'innodb_default_row_format', 'innodb_ft_min_token_size', 'div_precision_increment')
"""
_DATABASES = """
    select json_array(schema_name, default_character_set_name, default_collation_name, (
        select coalesce(sum(data_length + index_length), 0) from information_schema.tables
        where table_schema = schema_name))
    from information_schema.schemata
    where schema_name not in ('mysql', 'information_schema', 'performance_schema', 'sys')
"""
_SERVER = """
    select json_array(@@version, @@hostname, @@datadir, convert_tz(now(), 'UTC', 'Asia/Tokyo'))
"""


@dataclass(frozen=True)
class MysqlLogin:
    """How the app reaches its server: by `socket`, else by `host`, else by the default socket."""

    user: str
    password: str = field(default="", repr=False)
    host: str = ""
    port: int = 3306
    socket: str = ""

    @property
    def place(self) -> str:
        return self.socket or (f"{self.host}:{self.port}" if self.host else "its default socket")


@dataclass(frozen=True)
class Database:
    character_set: str
    collation: str
    size: int  # in bytes, as the server estimates it


@dataclass(frozen=True)
class MysqlSurvey:
    """What one login sees of a server. `identity` is the same by whatever address it is reached."""

    identity: tuple[str, str]
    is_mariadb: bool
    knows_time_zones: bool
    settings: Mapping[str, str]
    databases: Mapping[str, Database]


@dataclass(frozen=True)
class Programs:
    """The machine's programs for one of the two kinds of server."""

    is_mariadb: bool
    env: Mapping[str, str] = field(repr=False)

    def find(self, role: str) -> str | None:
        """A MariaDB package also installs its programs under MySQL's names, as links."""
        name = _PROGRAMS[role][0 if self.is_mariadb else 1]
        for folder in (*os.get_exec_path(self.env), *_SERVER_FOLDERS):
            found = shutil.which(name, path=folder)
            if found and (self.is_mariadb or "mariadb" not in Path(found).resolve().name):
                return found
        return None

    def require(self, role: str) -> str:
        if found := self.find(role):
            return found
        kind = "MariaDB" if self.is_mariadb else "MySQL"
        name = _PROGRAMS[role][0 if self.is_mariadb else 1]
        raise UsageError(
            f"The app uses {kind}, and the sandbox cannot make a private copy without {name}.",
            next=f"Install {kind}'s server and client. The server need not be running.",
        )


class MysqlClient:
    """Runs the client programs with one login. Its password is never on a command line."""

    def __init__(self, login: MysqlLogin, programs: Programs) -> None:
        self._login, self._programs = login, programs

    @classmethod
    def of_any_kind(cls, login: MysqlLogin, env: Mapping[str, str]) -> MysqlClient:
        """Either kind of client can ask a server what kind it is."""
        mysql = Programs(is_mariadb=False, env=env)
        return cls(login, mysql if mysql.find("client") else Programs(is_mariadb=True, env=env))

    def survey(self) -> MysqlSurvey:
        version, host, folder, converted = json.loads(self.rows(_SERVER)[0])
        databases = {}
        for row in self.rows(_DATABASES):
            name, character_set, collation, size = json.loads(row)
            databases[name] = Database(character_set, collation, int(size))
        settings = dict(row.partition("\t")[::2] for row in self.rows(_SETTINGS))
        return MysqlSurvey(
            (host, folder), "MariaDB" in version, bool(converted), settings, databases
        )

    def rows(self, sql: str) -> list[str]:
        with tempfile.TemporaryFile() as output:
            self._run(
                "client", ["--batch", "--raw", "--skip-column-names", "-e", sql], None, output
            )
            output.seek(0)
            return output.read().decode().splitlines()

    def dump(self, databases: Sequence[str], output: IO[bytes]) -> None:
        """Tables, rows, views, triggers and routines, as of one moment. It locks no rows."""
        options = ["--single-transaction", "--routines", "--hex-blob", "--no-tablespaces"]
        if not self._programs.is_mariadb:  # with GTIDs, it would lock the whole server
            options += ["--set-gtid-purged=OFF", "--loose-column-statistics=0"]
        self._run("dump", [*options, "--databases", "--", *databases], None, output)

    def load(self, script: IO[bytes]) -> None:
        self._run("client", ["--binary-mode", "--comments"], script, subprocess.DEVNULL)

    def _run(
        self, role: str, arguments: Sequence[str], stdin: IO[bytes] | None, stdout: IO[bytes] | int
    ) -> None:
        login = self._login
        command = [self._programs.require(role), "--no-defaults", f"--user={login.user}"]
        command += ["--default-character-set=utf8mb4", "--max-allowed-packet=1G"]
        if login.host and not login.socket:
            command += ["--protocol=tcp", f"--host={login.host}", f"--port={login.port}"]
        else:
            command += ["--protocol=socket", "--host=localhost"]
            command += [f"--socket={login.socket}"] if login.socket else []
        done = subprocess.run(
            [*command, *arguments],
            env={**self._programs.env, "MYSQL_PWD": login.password},
            stdin=stdin or subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise UsageError(
                f"The sandbox cannot copy the MySQL data at {login.place}: {said}",
                next=f"Check that the server runs, and that {login.user} may read the database, "
                "with its views and routines. Or use --empty.",
            )

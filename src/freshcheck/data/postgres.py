"""Makes and drops copies of a PostgreSQL database, on the server that holds it.

The source is only read, and no connection to it is ever ended. Only a database whose name has the
form of a copy's can be dropped.
"""

from __future__ import annotations

import contextlib
import os
import re
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import UsageError
from ..system import disk
from . import postgres_dump, postgres_links
from .limits import require_small
from .postgres_sql import literal, quoted

COPY_NAME = re.compile(r"freshcheck_[0-9a-f]{16}_\d+")
_SOCKET_FOLDERS = ("/var/run/postgresql", "/run/postgresql", "/tmp")
_FACTS = """
    select pg_database_size(oid), pg_encoding_to_char(encoding), to_jsonb(d),
        (select count(*) from pg_stat_activity a where a.datid = d.oid and a.usesysid is not null)
    from pg_database d where datname = :name
"""
_GRANTS = """
    select privilege_type, coalesce(quote_ident(rolname), 'public')
    from pg_database, aclexplode(datacl) left join pg_roles r on r.oid = grantee
    where datname = :name
"""
_OWNER = """
    select pg_get_userbyid(datdba) from pg_database
    where datname = :name and current_setting('is_superuser') = 'on'
"""
_SETTINGS = """
    select unnest(setconfig) from pg_db_role_setting s join pg_database d on d.oid = s.setdatabase
    where datname = :name and setrole in (0, (select oid from pg_roles where rolname = user))
    order by setrole
"""


@dataclass(frozen=True)
class Account:
    """How the app reaches its server. `host` may be the folder of a Unix socket."""

    host: str
    port: int
    user: str
    password: str = field(repr=False)

    @classmethod
    def of(cls, host: str, port: int, user: str, password: str) -> Account:
        sockets = (f for f in _SOCKET_FOLDERS if os.path.exists(f"{f}/.s.PGSQL.{port}"))
        return cls(host or next(sockets, "localhost"), port, user, password)

    def open_socket(self) -> socket.socket:
        if not self.host.startswith("/"):
            connection = socket.create_connection((self.host, self.port))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection
        with socket.socket(socket.AF_UNIX) as trial:
            trial.connect(f"{self.host}/.s.PGSQL.{self.port}")
            return trial.dup()

    def with_password_file(self, file: str, database: str) -> Account:
        host = "localhost" if self.host.startswith("/") else self.host
        for line in disk.read_text(file or os.path.expanduser("~/.pgpass")).splitlines():
            *keys, password = (re.sub(r"\\(.)", r"\1", f) for f in re.split(r"(?<!\\):", line))
            wanted = (host, str(self.port), database, self.user)
            if len(keys) == 4 and all(k in ("*", w) for k, w in zip(keys, wanted, strict=True)):
                return replace(self, password=password)
        return self


class Cluster:
    """One server. Its connections carry `label`, by which a later command finds them."""

    def __init__(self, account: Account, label: str) -> None:
        self.account, self._label = account, label
        self.was_reached = False

    @contextlib.contextmanager
    def _connected(self, doing: str, database: str = "postgres") -> Iterator[Any]:
        import pg8000.native  # slow to import, and only PostgreSQL needs it

        account = self.account
        where: dict[str, Any] = {"host": account.host, "port": account.port}
        if account.host.startswith("/"):
            where = {"unix_sock": f"{account.host}/.s.PGSQL.{account.port}"}
        try:
            connection = pg8000.native.Connection(
                account.user,
                password=account.password,
                database=database,
                application_name=self._label,
                timeout=300,
                **where,
            )
            self.was_reached = True
            with contextlib.closing(connection):
                yield connection
        except (pg8000.native.Error, OSError) as error:
            details = error.args[0] if error.args and isinstance(error.args[0], dict) else {}
            advice = f"Check that PostgreSQL runs, and lets {account.user} connect to `postgres`."
            if database != "postgres" and details.get("C") == "42501":
                advice = f"Make {account.user} the owner of what this names, or use --empty."
            if details.get("C") == "42501" and "create database" in details["M"]:
                advice = f"As a superuser, run: ALTER ROLE {quoted(account.user)} CREATEDB"
            raise UsageError(
                f"The sandbox cannot {doing} on {account.host}:{account.port}: "
                f"{details.get('M', error)}.",
                next=advice,
            ) from None

    def copy(self, source: str, name: str, *, limit: int | None, env: Mapping[str, str]) -> bool:
        """False if the source does not exist. With no `limit`, the copy has nothing in it."""
        doing = f"copy the PostgreSQL database {source}"
        with self._connected(doing) as connection:
            facts = connection.run(_FACTS, name=source)
            if not facts:
                return False
            size, encoding, row, clients = facts[0]
            if limit is not None:
                require_small(source, size, limit)
            create = f"create database {quoted(name)} template "
            # A template must have no client, and the attempt would lock new ones out for seconds.
            if limit is None or clients or not _tried(connection, create + quoted(source)):
                connection.run(f"{create}template0 {_locale(encoding, row)}")
                if limit is not None:
                    major = int(connection.run("show server_version_num")[0][0]) // 10000
                    postgres_dump.dump_into(source, name, major, self._environment(env))
            with self._connected(f"cut what leads out of its copy of {source}", name) as inside:
                postgres_links.cut(inside)
            _copy_properties(connection, source, name)
        return True

    def latest_transaction(self) -> int:
        """A number that grows with each transaction that writes, to any database of the server."""
        with self._connected("look for writes") as connection:
            return int(connection.run("select txid_snapshot_xmax(txid_current_snapshot())")[0][0])

    def create(self, name: str) -> None:
        with self._connected("create a PostgreSQL database") as connection:
            connection.run(f"create database {quoted(name)} template template0")

    def clone(self, original: str, name: str) -> None:
        """Copy a copy that nothing is connected to."""
        with self._connected("copy a PostgreSQL database") as connection:
            connection.run(f"create database {quoted(name)} template {quoted(original)}")
            _copy_properties(connection, original, name)

    def drop(self, names: Sequence[str], *, abandoned: bool = False) -> None:
        with self._connected(f"drop its copies ({', '.join(names)})") as connection:
            # A copy that a killed command ordered may be still in the making.
            ours = (
                "select pg_terminate_backend(pid) from pg_stat_activity "
                "where application_name = :label and pid <> pg_backend_pid()"
            )
            while abandoned and connection.run(ours, label=self._label):
                time.sleep(0.02)
            for name in filter(COPY_NAME.fullmatch, names):
                _tried(connection, f"alter database {name} is_template false")
                connection.run(f"drop database if exists {name} with (force)")

    def _environment(self, env: Mapping[str, str]) -> dict[str, str]:
        account = self.account
        return {key: value for key, value in env.items() if not key.startswith("PG")} | {
            "PGHOST": account.host,
            "PGPORT": str(account.port),
            "PGUSER": account.user,
            "PGPASSWORD": account.password,
            "PGAPPNAME": self._label,
        }


def _locale(encoding: str, row: Mapping[str, Any]) -> str:
    """The options of CREATE DATABASE that give the sort order of this row of `pg_database`."""
    options = {"encoding": encoding, "lc_collate": row["datcollate"], "lc_ctype": row["datctype"]}
    if "datlocprovider" in row:  # since version 15
        provider = {"c": "libc", "i": "icu", "b": "builtin"}[row["datlocprovider"]]
        options["locale_provider"] = provider
        options[f"{provider}_locale"] = row.get("datlocale") or row.get("daticulocale")
        options["icu_rules"] = row.get("daticurules")
    return " ".join(f"{key} {literal(value)}" for key, value in options.items() if value)


def _tried(connection: Any, statement: str) -> bool:
    """False if the server answers with an error."""
    import pg8000.native

    try:
        connection.run(statement)
    except pg8000.native.DatabaseError:
        return False
    return True


def _copy_properties(connection: Any, source: str, name: str) -> None:
    """A template passes on neither its owner, nor its grants, nor settings like the search path."""
    for (owner,) in connection.run(_OWNER, name=source):
        connection.run(f"alter database {quoted(name)} owner to {quoted(owner)}")
    if grants := connection.run(_GRANTS, name=source):
        connection.run(f"revoke all on database {quoted(name)} from public")
    for privilege, role in grants:
        connection.run(f"grant {privilege} on database {quoted(name)} to {role}")
    for (setting,) in connection.run(_SETTINGS, name=source):
        key, _, value = setting.partition("=")
        connection.run("begin")
        connection.run("select set_config(:key, :value, true)", key=key, value=value)
        connection.run(f"alter database {quoted(name)} set {quoted(key)} from current")
        connection.run("commit")

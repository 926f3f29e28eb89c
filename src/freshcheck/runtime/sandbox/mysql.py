"""Connects PyMySQL and mysqlclient to the sandbox's private MySQL or MariaDB server."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from typing import Any

from ..import_hooks import Patches
from .line import ask

# mysqlclient's positional arguments, and its other spellings of two of them.
_POSITIONAL = ("host", "user", "password", "database", "port", "unix_socket")
_SPELLINGS = {"passwd": "password", "db": "database", "socket": "unix_socket"}
_OF_THE_REAL_SERVER = ("ssl", "ssl_mode", "auth_plugin", "server_public_key_path")


def _private_server(given: Mapping[str, Any]) -> dict[str, str] | None:
    """Its `socket`, and the `user` who needs no password there. None to share the real one."""
    import getpass

    found = {key: given.get(key) or "" for key in _POSITIONAL}
    for key, value in found.items():
        found[key] = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    server: dict[str, str] | None = ask(
        "mysql",
        host=found["host"],
        port=int(found["port"] or 3306),
        socket=found["unix_socket"] and os.path.abspath(found["unix_socket"]),
        user=found["user"] or getpass.getuser(),
        password=found["password"],
        database=found["database"],
    )
    return server


def _pymysql(module: Any) -> None:
    original = module.Connection.connect

    @functools.wraps(original)
    def connect(self: Any, sock: Any = None) -> None:
        # It connects again after a lost connection, so the real address has to be kept.
        real = vars(self).setdefault("_freshcheck_real", {**vars(self), "database": self.db})
        if server := _private_server(real):
            self.unix_socket, self.user, self.password = server["socket"], server["user"], b""
            self.ssl, sock = False, None
            self.client_flag &= ~module.CLIENT.SSL
        original(self, sock)

    module.Connection.connect = connect


def _mysqlclient(module: Any) -> None:
    original = module.Connection.__init__

    @functools.wraps(original)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        given = _respelled({**dict(zip(_POSITIONAL, args, strict=False)), **kwargs})
        real = _option_file(given) | {key: value for key, value in given.items() if value}
        if real.get("host", "localhost") == "localhost":  # which means the socket, in C
            real["host"] = ""
        else:
            real["unix_socket"] = ""
        server = _private_server(real)
        if server is None:
            original(self, *args, **kwargs)
            return
        kept = {key: value for key, value in given.items() if key not in _OF_THE_REAL_SERVER}
        kept |= {"host": "localhost", "unix_socket": server["socket"]}
        kept |= {"user": server["user"], "password": ""}
        for key in ("read_default_file", "read_default_group"):
            kept.pop(key, None)
        for key, option in (("database", "database"), ("charset", "default-character-set")):
            if option in real:
                kept.setdefault(key, real[option])
        original(self, **kept)

    module.Connection.__init__ = init


def _option_file(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options in `read_default_file`, where a Django project often keeps its login."""
    if not (given.get("read_default_file") or given.get("read_default_group")):
        return {}
    import configparser

    parser = configparser.RawConfigParser(allow_no_value=True, strict=False)
    parser.read(os.path.expanduser(given.get("read_default_file") or "~/.my.cnf"))
    options = {}
    for group in ("client", given.get("read_default_group", "")):
        for key, value in parser.items(group) if parser.has_section(group) else ():
            options[key] = (value or "").strip("\"'")
    return _respelled(options)


def _respelled(options: Mapping[str, Any]) -> dict[str, Any]:
    return {_SPELLINGS.get(key, key): value for key, value in options.items()}


PATCHES: Patches = {"pymysql.connections": _pymysql, "MySQLdb.connections": _mysqlclient}

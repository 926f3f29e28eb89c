"""Connects psycopg 2, psycopg 3, asyncpg and pg8000 to the sandbox's relay for PostgreSQL."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Mapping
from typing import Any

from ..import_hooks import Patches
from .line import ask

_SOCKET = "/.s.PGSQL."
_VARIABLES = {
    "host": "PGHOST",
    "hostaddr": "PGHOSTADDR",
    "port": "PGPORT",
    "user": "PGUSER",
    "password": "PGPASSWORD",
    "passfile": "PGPASSFILE",
    "dbname": "PGDATABASE",
    "service": "PGSERVICE",
}


def _relay_for(given: Mapping[str, Any]) -> dict[str, str]:
    """The `host`, `port` and `password` that lead to the copy, for libpq's parameters.

    Empty if the real database is to be shared, as `--no-sandbox` allows.
    """
    found = {key: str(given.get(key) or os.environ.get(v, "")) for key, v in _VARIABLES.items()}
    if found["service"] or "," in found["host"] + found["hostaddr"]:
        ask("unsupported", what="a PostgreSQL database named by a service or by several hosts")
        return {}
    host = found["hostaddr"] or found["host"]
    user, port = found["user"] or _own_name(), found["port"] or "5432"
    relay: dict[str, str] | None = ask(
        "postgres",
        host=host,
        port=int(port),
        user=user,
        password=found["password"],
        passfile=found["passfile"],
        database=found["dbname"] or user,
    )
    return {**relay, "port": port} if relay else {}


def _socket_for(given: Mapping[str, Any]) -> str | None:
    relay = _relay_for(given)
    return relay["host"] + _SOCKET + relay["port"] if relay else None


def _own_name() -> str:
    import pwd

    return pwd.getpwuid(os.geteuid()).pw_name


def _redirected(parsed: Mapping[str, Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """On a Unix socket libpq uses no TLS, so it cannot bind the login to a TLS channel."""
    given = {**parsed, **{key: value for key, value in kwargs.items() if value is not None}}
    if relay := _relay_for(given):
        return {**kwargs, **relay, "hostaddr": "", "channel_binding": "disable"}
    return kwargs


def _psycopg2(module: Any) -> None:
    original, parse = module.connect, module.extensions.parse_dsn

    @functools.wraps(original)
    def connect(dsn: str | None = None, *args: Any, **kwargs: Any) -> Any:
        if "database" in kwargs:
            kwargs["dbname"] = kwargs.pop("database")
        return original(dsn, *args, **_redirected(parse(dsn or ""), kwargs))

    module.connect = connect


def _psycopg(module: Any) -> None:
    parse = sys.modules["psycopg.conninfo"].conninfo_to_dict
    plain = module.Connection.connect.__func__
    awaited = module.AsyncConnection.connect.__func__

    @functools.wraps(plain)
    def connect(cls: Any, /, conninfo: str = "", **kwargs: Any) -> Any:
        return plain(cls, conninfo, **_redirected(parse(conninfo), kwargs))

    @functools.wraps(awaited)
    async def connect_async(cls: Any, /, conninfo: str = "", **kwargs: Any) -> Any:
        return await awaited(cls, conninfo, **_redirected(parse(conninfo), kwargs))

    module.Connection.connect = classmethod(connect)
    module.AsyncConnection.connect = classmethod(connect_async)
    module.connect = module.Connection.connect


def _asyncpg(module: Any) -> None:
    original = module._connect_addr

    async def connect_addr(*, addr: Any, params: Any, **kwargs: Any) -> Any:
        host, port = addr.rsplit(_SOCKET, 1) if isinstance(addr, str) else addr
        given = {"host": host, "port": port, "user": params.user, "dbname": params.database}
        if isinstance(params.password, str):
            given["password"] = params.password
        if relay := _socket_for(given):
            addr, params = relay, params._replace(ssl=None)
        return await original(addr=addr, params=params, **kwargs)

    module._connect_addr = connect_addr


def _pg8000(module: Any) -> None:
    import inspect

    original = module.CoreConnection.__init__

    @functools.wraps(original)
    def init(*args: Any, **kwargs: Any) -> None:
        call = inspect.signature(original).bind(*args, **kwargs)
        call.apply_defaults()
        given = {**call.arguments, "dbname": call.arguments["database"]}
        if given["unix_sock"]:
            given["host"], given["port"] = given["unix_sock"].rsplit(_SOCKET, 1)
        if relay := _socket_for(given):
            call.arguments.update(unix_sock=relay, ssl_context=None)
        original(*call.args, **call.kwargs)

    module.CoreConnection.__init__ = init


PATCHES: Patches = {
    "psycopg2": _psycopg2,
    "psycopg": _psycopg,
    "asyncpg.connect_utils": _asyncpg,
    "pg8000.core": _pg8000,
}

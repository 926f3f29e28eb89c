"""Refuses the database drivers that a sandbox cannot redirect."""

from __future__ import annotations

import functools
from typing import Any

from ..adapters.registry import Patch, Patches
from .line import ask


def _refusing(what: str, owner: str, name: str = "__init__") -> Patch:
    def patch(module: Any) -> None:
        holder = getattr(module, owner) if owner else module
        original = getattr(holder, name)

        @functools.wraps(original)
        def connect(*args: Any, **kwargs: Any) -> Any:
            ask("unsupported", what=what)
            return original(*args, **kwargs)

        setattr(holder, name, connect)

    return patch


PATCHES: Patches = {
    "MySQLdb.connections": _refusing("a MySQL database", "Connection"),
    "pymysql.connections": _refusing("a MySQL database", "Connection"),
    "aiomysql.connection": _refusing("a MySQL database", "Connection"),
    "asyncmy": _refusing("a MySQL database", "", "connect"),
    "mysql.connector": _refusing("a MySQL database", "", "connect"),
    "mariadb": _refusing("a MariaDB database", "", "connect"),
    "pymongo": _refusing("a MongoDB database", "MongoClient"),
    "pyodbc": _refusing("an ODBC database", "", "connect"),
    "oracledb": _refusing("an Oracle database", "", "connect"),
    "pg8000.core": _refusing("a PostgreSQL database for pg8000", "CoreConnection"),
}

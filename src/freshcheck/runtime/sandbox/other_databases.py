"""Refuses the database drivers that connect in C, where only the hook holds a sandbox."""

from __future__ import annotations

import functools
from typing import Any

from ..import_hooks import Patch, Patches
from .line import ask


def _refusing(what: str) -> Patch:
    def patch(module: Any) -> None:
        original = module.connect

        @functools.wraps(original)
        def connect(*args: Any, **kwargs: Any) -> Any:
            ask("unsupported", what=f"{what}, which {module.__name__} connects to")
            return original(*args, **kwargs)

        module.connect = connect

    return patch


PATCHES: Patches = {
    "mysql.connector": _refusing("a MySQL database"),
    "mariadb": _refusing("a MariaDB database"),
    "pyodbc": _refusing("an ODBC database"),
    "pymssql": _refusing("an SQL Server database"),
    "oracledb": _refusing("an Oracle database"),
}

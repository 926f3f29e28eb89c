"""Opens the sandbox's copy in place of a SQLite file that lies outside its copy of the tree."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from ..import_hooks import Patches, when_imported
from .line import ask


def _redirected(database: Any) -> Any:
    from urllib.parse import quote, unquote, urlsplit

    name = os.fsdecode(database)
    uri = urlsplit(name) if name.startswith("file:") else None
    path = unquote(uri.path) if uri else name
    if path in ("", ":memory:") or (uri and "mode=memory" in uri.query.split("&")):
        return name
    real = os.path.realpath(path)
    copy = ask("sqlite", path=real)
    if copy in (None, real):
        return name
    return f"file:{quote(copy)}?{uri.query}" if uri else copy


def _patch(module: Any) -> None:
    original = module.connect

    @functools.wraps(original)
    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
        return original(_redirected(database), *args, **kwargs)

    _replace_connect(module, connect)


def _replace_connect(module: Any, connect: Any) -> None:
    module.connect = connect
    if package := sys.modules.get(module.__package__):
        vars(package)["connect"] = connect


def guard_other_ways(*, is_held_by_the_kernel: bool) -> None:
    """Refuse a real file to ATTACH and to `sqlite3.Connection`, which cannot be redirected."""

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event == "sqlite3.connect":
            name = os.fsdecode(args[0])
            if _redirected(name) != name:
                ask("unsupported", what=f"{name}, which is not opened with sqlite3.connect")

    sys.addaudithook(audit)
    for name in PATCHES:
        when_imported(name, functools.partial(_guard_attach, is_held_by_the_kernel))


def _guard_attach(is_held_by_the_kernel: bool, module: Any) -> None:
    original = module.connect

    def authorize(action: int, name: str | None, *details: object) -> int:
        if action != module.SQLITE_ATTACH:
            return 0
        # The name is None if the statement has it as a parameter.
        is_real = not is_held_by_the_kernel if name is None else _redirected(name) != name
        if is_real:
            ask("unsupported", what=f"{name or 'a SQLite database'}, which ATTACH opens")
        return 0

    @functools.wraps(original)
    def connect(*args: Any, **kwargs: Any) -> Any:
        connection = original(*args, **kwargs)
        connection.set_authorizer(authorize)
        return connection

    _replace_connect(module, connect)


PATCHES: Patches = {"sqlite3.dbapi2": _patch, "pysqlite3.dbapi2": _patch}

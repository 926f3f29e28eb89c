"""Watches `sqlite3`, and `aiosqlite`, which runs it in a thread."""

from __future__ import annotations

import contextlib
import functools
import weakref
from typing import Any

from ..canary import patching, tracing
from ..canary.patching import Hook
from .log import EffectLog
from .sql import Transaction, is_a_write
from .watching import Watching, current_log, watch

_DIALECT = "sqlite"

#: The cursors of writes with RETURNING, each with its statement and whether none of its rows has
#: been fetched. SQLite has no count for such a write until the last one has.
_returning: weakref.WeakKeyDictionary[Any, tuple[str, bool]] = weakref.WeakKeyDictionary()


def _state(connection: Any) -> Transaction:
    try:
        return Transaction.OPEN if connection.in_transaction else Transaction.IDLE
    except connection.ProgrammingError:  # it is closed, as the app's own call will say
        return Transaction.IDLE


def _connection_of(owner: Any) -> Any:
    return owner if hasattr(owner, "in_transaction") else owner.connection


def _execute(log: EffectLog, owner: Any, text: str, parameters: Any = (), /) -> Watching:
    yield from _statement(log, owner, text, [parameters])


def _execute_many(log: EffectLog, owner: Any, text: str, rows: Any, /) -> Watching:
    yield from _statement(log, owner, text, rows if isinstance(rows, (list, tuple)) else ())


def _script(log: EffectLog, owner: Any, text: str, /) -> Watching:
    yield from _statement(log, owner, text, [()], is_script=True)


def _statement(
    log: EffectLog, owner: Any, text: str, parameters: Any, *, is_script: bool = False
) -> Watching:
    """`owner` is a connection or a cursor."""
    connection = _connection_of(owner)
    before = _state(connection)
    log.sql.sending(connection, before, text, _DIALECT)
    changes = 0
    with contextlib.suppress(connection.ProgrammingError):
        changes = connection.total_changes
    cursor = yield
    _returning.pop(cursor, None)
    if is_a_write(text):
        rows = cursor.rowcount
        if cursor.description and not is_script:
            rows, _returning[cursor] = None, (text, True)
        elif is_script or rows < 0:
            rows = connection.total_changes - changes
        log.sql.wrote(connection, text, _DIALECT, rows, parameters)
    log.sql.sent(connection, before, _state(connection), text)


def _fetch(log: EffectLog, cursor: Any, /, *args: Any, **kwargs: Any) -> Watching:
    _count(log, cursor, len((yield)))


def _fetch_one(log: EffectLog, cursor: Any, /) -> Watching:
    _count(log, cursor, int((yield) is not None))


def _count(log: EffectLog, cursor: Any, rows: int) -> None:
    if cursor in _returning:
        text, is_first = _returning[cursor]
        _returning[cursor] = text, False
        connection = cursor.connection
        log.sql.fetched(connection, _state(connection), text, _DIALECT, rows, is_first)


def _end(text: str, log: EffectLog, connection: Any, /) -> Watching:
    before = _state(connection)
    log.sql.sending(connection, before, text, _DIALECT)
    yield
    # With `autocommit=True` these methods do nothing, and the transaction goes on.
    if getattr(connection, "autocommit", None) is not True:
        log.sql.sent(connection, before, _state(connection), text)


def _exit(log: EffectLog, connection: Any, kind: object, /, *error: object) -> Watching:
    yield from _end("COMMIT" if kind is None else "ROLLBACK", log, connection)


def _sqlite(module: Any, undo: contextlib.ExitStack) -> None:
    for owner in (module.Connection, module.Cursor):
        watch(undo, owner, "execute", _execute)
        watch(undo, owner, "executemany", _execute_many)
        watch(undo, owner, "executescript", _script)
    watch(undo, module.Cursor, "fetchone", _fetch_one)
    watch(undo, module.Cursor, "fetchmany", _fetch)
    watch(undo, module.Cursor, "fetchall", _fetch)
    watch(undo, module.Connection, "commit", functools.partial(_end, "COMMIT"))
    watch(undo, module.Connection, "rollback", functools.partial(_end, "ROLLBACK"))
    watch(undo, module.Connection, "__exit__", _exit)


def _aiosqlite(module: Any, undo: contextlib.ExitStack) -> None:
    """A connection's thread serves whoever holds the connection, so each call brings its trace."""
    original = module.Connection._execute

    async def execute(connection: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        trace = tracing.active() if current_log() else None
        traced = functools.partial(tracing.run_in, trace, function)
        return await original(connection, traced, *args, **kwargs)

    patching.replace(undo, module.Connection, "_execute", execute)


PATCHES: dict[str, Hook] = {
    "sqlite3.dbapi2": _sqlite,
    "pysqlite3.dbapi2": _sqlite,
    "aiosqlite.core": _aiosqlite,
}

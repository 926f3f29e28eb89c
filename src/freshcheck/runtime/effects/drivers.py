"""Watches the drivers of PostgreSQL and MySQL, and so every ORM that is built on them."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ..canary.patching import Hook
from .log import EffectLog
from .sql import Transaction, is_a_write
from .watching import Watching, current_log, replace, unrecorded, watch

#: The drivers that have no watcher. A process that has imported one may make queries unseen.
_UNKNOWN = (
    *("aioodbc", "apsw", "asyncmy", "cassandra", "clickhouse_connect", "clickhouse_driver"),
    *("cx_Oracle", "duckdb", "libsql", "mariadb", "mssql_python", "mysql.connector", "neo4j"),
    *("oracledb", "pg8000", "prisma", "psqlpy", "psycopg2cffi", "pymongo", "pymssql", "pyodbc"),
    *("snowflake.connector", "sqlcipher3"),
)
_LIBPQ_STATES = {0: Transaction.IDLE, 3: Transaction.FAILED}


def unknown() -> list[str]:
    return [name for name in _UNKNOWN if name in sys.modules]


class _Driver(NamedTuple):
    """The watchers of a driver whose cursors and connections follow PEP 249."""

    dialect: str
    state: Callable[[EffectLog, Any], Transaction]

    def execute(
        self, log: EffectLog, cursor: Any, /, query: Any, *args: Any, **kwargs: Any
    ) -> Watching:
        yield from self._statement(log, cursor, query, [_parameters(args, kwargs)])

    def execute_many(
        self, log: EffectLog, cursor: Any, /, query: Any, *args: Any, **kwargs: Any
    ) -> Watching:
        rows = _parameters(args, kwargs)
        yield from self._statement(log, cursor, query, rows if type(rows) in (list, tuple) else ())

    def call(self, log: EffectLog, cursor: Any, /, name: str, *args: Any) -> Watching:
        yield from self._statement(log, cursor, f"CALL {name}()", ())

    def _statement(self, log: EffectLog, cursor: Any, query: Any, parameters: Any) -> Watching:
        connection = cursor.connection
        if connection is None:  # the cursor is closed, as the app's own call will say
            return
        text, before = _text(query, cursor), self.state(log, connection)
        log.sql.sending(connection, before, text, self.dialect)
        yield
        if is_a_write(text):
            rows = cursor.rowcount if cursor.rowcount >= 0 else None
            log.sql.wrote(connection, text, self.dialect, rows, parameters)
        self._sent(log, connection, before, text)

    def command(self, log: EffectLog, connection: Any, /, query: Any, *args: Any) -> Watching:
        """For a statement that only steers the transaction."""
        text, before = _text(query, connection), self.state(log, connection)
        log.sql.sending(connection, before, text, self.dialect)
        yield
        self._sent(log, connection, before, text)

    def _sent(self, log: EffectLog, connection: Any, before: Transaction, text: str) -> None:
        is_a_begin = text.lstrip()[:5].lower() in ("begin", "start") and ";" not in text.strip("; ")
        after = Transaction.OPEN if is_a_begin else self.state(log, connection)
        log.sql.sent(connection, before, after, text)

    def watch_cursor(self, undo: contextlib.ExitStack, cursor: Any) -> None:
        watch(undo, cursor, "execute", self.execute)
        watch(undo, cursor, "executemany", self.execute_many)
        if hasattr(cursor, "callproc"):
            watch(undo, cursor, "callproc", self.call)

    def watch_connection(self, undo: contextlib.ExitStack, connection: Any) -> None:
        for name in ("begin", "commit", "rollback"):
            if hasattr(connection, name):
                watch(undo, connection, name, partial(self.command, query=name))


def _parameters(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Each driver has its own name for the argument."""
    if args:
        return args[0]
    names = ("params", "params_seq", "vars", "vars_list", "args")
    return next((kwargs[name] for name in names if name in kwargs), ())


def _text(query: Any, context: Any) -> str:
    if isinstance(query, (bytes, bytearray)):
        return query.decode(errors="replace")
    if isinstance(query, str):
        return query
    if hasattr(query, "as_string"):
        return str(query.as_string(context))
    return "?".join(query.strings)  # a template string


def _note_as_unwatched(undo: contextlib.ExitStack, owner: Any, name: str) -> None:
    """For a method that sends rows or statements in a way of its own, as COPY does."""
    original = getattr(owner, name)

    def noting(*args: Any, **kwargs: Any) -> Any:
        if log := current_log():
            log.unwatched["queries"] = log.unwatched["writes"] = f"{name}() is not watched"
        return original(*args, **kwargs)

    replace(undo, owner, name, noting)


def _libpq_state(log: EffectLog, connection: Any) -> Transaction:
    if connection.closed:
        return Transaction.IDLE
    return _LIBPQ_STATES.get(connection.info.transaction_status, Transaction.OPEN)


def _psycopg2(module: Any, undo: contextlib.ExitStack) -> None:
    driver = _Driver("postgres", _libpq_state)
    driver.watch_cursor(undo, module.cursor)
    driver.watch_connection(undo, module.connection)
    for name in ("copy_from", "copy_expert"):
        _note_as_unwatched(undo, module.cursor, name)


def _psycopg(module: Any, undo: contextlib.ExitStack) -> None:
    driver = _Driver("postgres", _libpq_state)
    for cursor in (module.Cursor, module.AsyncCursor):
        driver.watch_cursor(undo, cursor)
        _note_as_unwatched(undo, cursor, "copy")
        _note_as_unwatched(undo, cursor, "stream")
    for cursor in (module.ServerCursor, module.AsyncServerCursor):
        watch(undo, cursor, "execute", driver.execute)
    # Both `commit()` and a `transaction()` block send their statements through this.
    watch(undo, module.BaseConnection, "_exec_command", driver.command)


def _asyncpg_statement(
    log: EffectLog, connection: Any, text: str, parameters: Any, status: Callable[[Any], Any]
) -> Watching:
    """`status` takes the call's result, and gives PostgreSQL's tag, as `DELETE 5`, or None."""

    def state() -> Transaction:
        is_open = not connection.is_closed() and connection.is_in_transaction()
        return Transaction.OPEN if is_open else Transaction.IDLE

    before = state()
    log.sql.sending(connection, before, text, "postgres")
    result = yield
    tag = status(result) or ""
    if is_a_write(text):
        count = tag.rpartition(" ")[2]
        if count.isdigit() or not isinstance(parameters, (list, tuple)):
            rows = int(count) if count.isdigit() else None
            log.sql.wrote(connection, text, "postgres", rows, parameters if rows else ())
        else:
            for each in parameters:
                log.sql.wrote(connection, text, "postgres", None, [each])
    if tag == "ROLLBACK" and "rollback" not in text.lower():  # the answer to a COMMIT that failed
        before = Transaction.FAILED
    log.sql.sent(connection, before, state(), text)


def _asyncpg(module: Any, undo: contextlib.ExitStack) -> None:
    def execute(log: EffectLog, connection: Any, query: str, *args: Any, **more: Any) -> Watching:
        yield from _asyncpg_statement(log, connection, query, [args], str)

    def fetch(log: EffectLog, connection: Any, query: str, args: Any, *_: Any, **more: Any) -> Any:
        yield from _asyncpg_statement(log, connection, query, [args], _tag_of_rows)

    def many(log: EffectLog, connection: Any, query: str, args: Any, *_: Any, **more: Any) -> Any:
        yield from _asyncpg_statement(log, connection, query, args, lambda result: None)

    def prepared(log: EffectLog, statement: Any, args: Any, *_: Any, **more: Any) -> Watching:
        connection, text = statement._connection, statement._query
        yield from _asyncpg_statement(
            log, connection, text, [args], lambda rows: statement.get_statusmsg()
        )

    def prepared_many(log: EffectLog, statement: Any, args: Any, **more: Any) -> Watching:
        yield from many(log, statement._connection, statement._query, args)

    def cursor(log: EffectLog, opened: Any, *_: Any, **more: Any) -> Watching:
        log.sql.sending(opened._connection, Transaction.OPEN, opened._query, "postgres")
        yield

    connection, statement = module.Connection, module.prepared_stmt.PreparedStatement
    watch(undo, connection, "execute", execute)
    watch(undo, connection, "_execute", fetch)
    watch(undo, connection, "_executemany", many)
    watch(undo, statement, "_PreparedStatement__bind_execute", prepared)
    watch(undo, statement, "executemany", prepared_many)
    watch(undo, module.cursor.BaseCursor, "_bind", cursor)
    watch(undo, module.cursor.BaseCursor, "_bind_exec", cursor)
    watch(undo, connection, "reset", unrecorded)
    watch(undo, connection, "_introspect_types", unrecorded)
    _note_as_unwatched(undo, connection, "_copy_in")
    _note_as_unwatched(undo, connection, "copy_records_to_table")


def _tag_of_rows(rows: Any) -> str | None:
    """`fetch` keeps no tag. With no rows, a write may simply have had no RETURNING."""
    return f"ROWS {len(rows)}" if isinstance(rows, list) and rows else None


def _mysql_state(log: EffectLog, connection: Any) -> Transaction:
    """mysqlclient cannot say whether a transaction is open, so all three go by autocommit."""
    with contextlib.suppress(Exception):  # it is closed, as the app's own call will say
        if log.sql.was_begun(connection) or not connection.get_autocommit():
            return Transaction.OPEN
    return Transaction.IDLE


def _mysql(cursor: str, module: Any, undo: contextlib.ExitStack) -> None:
    def opened(log: EffectLog, connection: Any, /, *args: Any, **kwargs: Any) -> Watching:
        """It may have the id of a connection that was dropped with writes pending."""
        log.sql.sending(connection, Transaction.IDLE, "", "mysql")
        yield

    driver = _Driver("mysql", _mysql_state)
    cursors = sys.modules[f"{module.__package__}.cursors"]
    driver.watch_cursor(undo, getattr(cursors, cursor))
    driver.watch_connection(undo, module.Connection)
    watch(undo, module.Connection, "__init__", opened)


def _housekeeping(owner: str, *names: str) -> Hook:
    """These methods query to set a connection up, to test it, or to format a debug log."""

    def patch(module: Any, undo: contextlib.ExitStack) -> None:
        for name in names:
            with contextlib.suppress(AttributeError):
                watch(undo, getattr(module, owner), name, unrecorded)

    return patch


PATCHES: dict[str, Hook] = {
    "psycopg2.extensions": _psycopg2,
    "psycopg": _psycopg,
    "asyncpg": _asyncpg,
    "pymysql.connections": partial(_mysql, "Cursor"),
    "aiomysql.connection": partial(_mysql, "Cursor"),
    "MySQLdb.connections": partial(_mysql, "BaseCursor"),
    "sqlalchemy.pool.base": _housekeeping("Pool", "connect"),
    "django.db.backends.base.base": _housekeeping(
        "BaseDatabaseWrapper", "connect", "close_if_health_check_failed"
    ),
    "django.db.backends.sqlite3.operations": _housekeeping(
        "DatabaseOperations", "last_executed_query"
    ),
}

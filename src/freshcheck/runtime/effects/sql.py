"""Counts statements, and follows transactions so that only committed writes count.

A write is *pending* on its connection until the driver says that the transaction has ended well.
If the connection is next seen with no transaction, and no commit was seen, it was rolled back. So
no connection is kept alive here, and none is sent a query.

The command parses the statements. This file reads only their first words.
"""

from __future__ import annotations

import enum
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...protocol import Statement, Written
from .parameters import plain

_KINDS = 500  # of statements, and of writes
_LONGEST = 10_000  # characters of a statement
_SAMPLES, _MOST_PARAMETERS = 20, 500  # for each statement

_WRITING = r"(insert|update|delete|replace|merge|truncate)\s"
_WORD = re.compile(r"(?:[\s(;]|--.*|/\*[\s\S]*?\*/)*(\w*)")
_WRITES = re.compile(_WRITING, re.I)
_WRITES_LATER = re.compile(rf"[;()]\s*{_WRITING}", re.I)  # in a script, or after WITH
_LITERAL = re.compile(r"'(?:[^']|'')*'|(?<![\w$\"])\d+(?:\.\d+)?")
_REPEATS = re.compile(r"(%s|\?|\([^()]*\))(?:, ?\1)+")
_SAVEPOINT = re.compile(r"(\w+)\W*$")
_ENDS_IN_ROLLBACK = re.compile(r";\s*rollback\W*$", re.I)
_CONTROL = {"begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release"}
_SETTINGS = {"", "set", "reset", "show", "pragma", "discard", "deallocate"}


class Transaction(enum.Enum):
    """What a driver says of its connection's transaction."""

    IDLE = enum.auto()
    OPEN = enum.auto()
    FAILED = enum.auto()  # a commit would roll it back


class _Tally:
    """The executions of one writing statement."""

    def __init__(self) -> None:
        self.rows = 0
        self.uncounted = 0  # executions for which the driver gave no number of rows
        self.samples: list[Any] = []


_Tallies = dict[tuple[str, str], _Tally]  # by text and dialect


class _Transaction:
    def __init__(self) -> None:
        self.savepoints: list[tuple[str, _Tallies]] = [("", {})]
        self.was_begun = False  # by a statement


class SqlLog:
    def __init__(self, unwatched: dict[str, str], *, keeps_values: bool) -> None:
        self.count = 0
        self._unwatched, self._keeps_values = unwatched, keeps_values
        self._statements: dict[tuple[str, str], int] = {}
        self._write_texts: set[str] = set()
        self._committed: _Tallies = {}
        self._open: dict[int, _Transaction] = {}  # by the id of the connection

    def sending(self, connection: object, state: Transaction, text: str, dialect: str) -> None:
        """Call before a statement is sent, with the state that the connection has then."""
        if state is Transaction.IDLE:
            self._open.pop(id(connection), None)
        text = text[:_LONGEST]
        verb = _verb(text)
        if (verb in _CONTROL or verb in _SETTINGS) and not is_a_write(text):
            return
        self.count += 1
        if (text, dialect) not in self._statements and len(self._statements) >= _KINDS // 2:
            text = _folded(text)
        if (text, dialect) in self._statements or len(self._statements) < _KINDS:
            self._statements[text, dialect] = self._statements.get((text, dialect), 0) + 1

    def sent(self, connection: object, before: Transaction, after: Transaction, text: str) -> None:
        """Call after a statement has succeeded, and after `wrote` if it is a write."""
        verb = _verb(text)
        if verb in _CONTROL:
            self._control(connection, before, verb, text)
        if after is Transaction.IDLE:
            is_undone = _ENDS_IN_ROLLBACK.search(text[-40:])
            self._end(connection, commits=before is not Transaction.FAILED and not is_undone)

    def wrote(
        self,
        connection: object,
        text: str,
        dialect: str,
        rows: int | None,
        parameters: Iterable[Any] = (),
    ) -> None:
        """`parameters` has a sequence or a mapping for each execution."""
        tally = self._tally(connection, text, dialect)
        if rows is None:
            tally.uncounted += 1
        else:
            tally.rows += rows
        if self._keeps_values and rows != 0:
            room = _SAMPLES - len(tally.samples)
            tally.samples += map(_sample, itertools.islice(parameters, room))

    def fetched(
        self,
        connection: object,
        state: Transaction,
        text: str,
        dialect: str,
        rows: int,
        is_first: bool,
    ) -> None:
        """Count the rows of an earlier write, as they come back from its RETURNING clause."""
        tally = self._tally(connection, text, dialect)
        tally.rows += rows
        tally.uncounted -= is_first
        if state is Transaction.IDLE:
            self._end(connection, commits=True)

    def was_begun(self, connection: object) -> bool:
        """For a driver that cannot say whether a BEGIN has suspended its autocommit."""
        transaction = self._open.get(id(connection))
        return transaction is not None and transaction.was_begun

    def statements(self) -> tuple[Statement, ...]:
        return tuple(Statement(*key, times) for key, times in self._statements.copy().items())

    def committed(self) -> tuple[Written, ...]:
        return tuple(
            Written(*key, tally.rows, tally.uncounted, tuple(tally.samples))
            for key, tally in self._committed.copy().items()
        )

    def _transaction(self, connection: object) -> _Transaction:
        return self._open.setdefault(id(connection), _Transaction())

    def _tally(self, connection: object, text: str, dialect: str) -> _Tally:
        text = text[:_LONGEST]
        if text not in self._write_texts and len(self._write_texts) >= _KINDS // 2:
            text = _folded(text)
        if text not in self._write_texts and len(self._write_texts) >= _KINDS:
            self._unwatched["writes"] = f"only {_KINDS} different statements are recorded"
            return _Tally()
        self._write_texts.add(text)
        pending = self._transaction(connection).savepoints[-1][1]
        return pending.setdefault((text, dialect), _Tally())

    def _control(self, connection: object, before: Transaction, verb: str, text: str) -> None:
        transaction = self._transaction(connection)
        savepoints = transaction.savepoints
        last_word = _SAVEPOINT.search(text[-200:])
        name = last_word[1].lower() if last_word else ""
        known = [at for at, (each, _) in enumerate(savepoints) if each == name]
        if verb in ("begin", "start"):
            transaction.was_begun = True
        elif verb == "savepoint":
            savepoints.append((name, {}))
        elif verb == "release":
            while known and len(savepoints) > known[-1]:
                released = savepoints.pop()[1]
                _merge(released, savepoints[-1][1])
        elif verb == "rollback" and known:
            savepoints[known[-1] :] = [(name, {})]
        else:
            self._end(connection, commits=verb in ("commit", "end") and before is Transaction.OPEN)

    def _end(self, connection: object, *, commits: bool) -> None:
        transaction = self._open.pop(id(connection), None)
        if transaction and commits:
            for _, pending in transaction.savepoints:
                _merge(pending, self._committed)


def is_a_write(text: str) -> bool:
    """Whether the statement, or one of a script's, may change rows."""
    head = text[:_LONGEST]
    word = _WORD.match(head)
    if word and _WRITES.match(head, word.start(1)):
        return True
    may_hold_more = ";" in head or _verb(head) == "with"
    return may_hold_more and bool(_WRITES_LATER.search(_LITERAL.sub("?", head)))


def _verb(text: str) -> str:
    word = _WORD.match(text)
    return word[1].lower() if word else ""


def _folded(text: str) -> str:
    """The statement without its literals and repeats, so that many such take one entry."""
    return _REPEATS.sub(r"\1", _LITERAL.sub("?", text))


def _merge(tallies: _Tallies, into: _Tallies) -> None:
    for key, tally in tallies.items():
        total = into.setdefault(key, _Tally())
        total.rows += tally.rows
        total.uncounted += tally.uncounted
        total.samples += tally.samples[: _SAMPLES - len(total.samples)]


def _sample(parameters: Any) -> Any:
    if isinstance(parameters, Mapping):
        named = itertools.islice(parameters.items(), _MOST_PARAMETERS)
        return {str(name): plain(value) for name, value in named}
    if isinstance(parameters, (list, tuple)):
        return [plain(value) for value in parameters[:_MOST_PARAMETERS]]
    return []

"""Keeps SQL inside a sandbox's copies, which share their PostgreSQL server with the real data.

The server confines a connection to its database. Only a few commands and functions act beyond it,
and they are all listed here. One that names a database is given the name of its copy. The rest are
refused, also in the body of a `DO` or a routine, and in the strings that such a body executes.

This guards against accidents. SQL that is put together at run time so as to hide passes.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n\r]*|/\*)
    |(?P<string>[eE]'(?:[^'\\]+|\\.|'')*'?|'(?:[^']+|'')*'?
        |(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z))
    |(?P<name>"(?:[^"]+|"")*"?|[^\W\d][\w$]*)
    |(?P<other>\|\||\S)""",
    re.DOTALL | re.VERBOSE,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_REFUSAL = re.compile(rb"<freshcheck refused (.*?)>")

_VERB = "(create|alter|drop)"
_COMMANDS = {
    rf"{_VERB} (server|user mapping|foreign data wrapper|subscription) |import foreign schema ": (
        "SQL that reaches another PostgreSQL server"
    ),
    rf"{_VERB} (role|user|group) |(drop|reassign) owned |(grant|revoke) (?!.*\bon )"
    r"|(comment|security label( for \S+)?) on role ": "SQL that changes a PostgreSQL role",
    rf"alter system |{_VERB} tablespace |load ' |prepare transaction ' "
    r"|(grant|revoke|comment) (.* )?on (tablespace|parameter) "
    r"|(update|delete from|insert into) (only )?(pg_catalog \. )?"
    r"pg_(database|authid|auth_members|db_role_setting|tablespace|shdepend) ": (
        "SQL that changes the whole PostgreSQL server"
    ),
    r"copy (?!.*\bto stdout ).*\b(to (program )?|from program )('|%) ": (
        "a COPY to a file or through a program"
    ),
    r"(do|create) (.* )?language (plpython\d?u|plperlu|pltclu|plsh) ": (
        "a routine in an untrusted PostgreSQL language"
    ),
}
# In a routine, a statement also begins after these words.
_START = r"(?:^|\b(?:begin|then|else|loop|atomic) )"
_OF_A_DATABASE = re.compile(
    rf"(?:{_VERB} database (?:if exists )?"
    r"|(?:grant|revoke|comment|security label) (?:.* )?on database )"
)
_FUNCTIONS = re.compile(
    r"dblink\w*|lo_export|pg_file_(write|rename|unlink)|pg_(reload_conf|rotate_logfile|promote)"
    r"|pg_(create|copy|drop)_\w*replication_slot|pg_replication_(slot_advance|origin_(create|drop))"
    r"|pg_stat_(reset_shared|statements_reset)|pg_switch_wal|pg_(backup_start|start_backup)"
    r"|pg_wal_replay_(pause|resume)"
)
_SIGNALS = ("pg_terminate_backend", "pg_cancel_backend")
_SIGNAL = "to end another client's PostgreSQL connection"
_TEMPLATES = ("template0", "template1", "default")


class LeavesTheCopyError(Exception):
    """The message completes "The sandbox refused"."""


class _Token(NamedTuple):
    kind: str
    value: str  # without quotes; a bare name is in lower case
    start: int
    end: int


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def confined(sql: str, copy_of: Callable[[str], str], copies: Mapping[str, str]) -> str:
    """`sql`, so that it acts on copies only. Raises `LeavesTheCopyError` where it cannot.

    `copy_of` gives the name of a database's copy, and `copies` holds those given so far.
    """
    statements = list(_statements(sql))
    for statement in statements:
        _check(statement, is_in_a_body=False)
    edits: list[_Edit] = []
    for statement in statements:
        for token in _database_names(statement):
            edits.append(_Edit(token.start, token.end, quoted(copy_of(token.value))))
        edits += _lookups(statement, copies)
        edits += _guarded_signals(statement, copies)
    for edit in sorted(edits, reverse=True):
        sql = sql[: edit.start] + edit.text + sql[edit.end :]
    return sql


def refusal_of(definition: str) -> str | None:
    """Why a routine that is stored in a database may not run in its copy, if it may not."""
    try:
        _check_body(definition)
    except LeavesTheCopyError as error:
        return str(error)
    return None


def marked(what: str) -> str:
    """An SQL string by which `refusal_in` knows the server's error that quotes it."""
    return literal(f"<freshcheck refused {what}>")


def refusal_in(message: bytes) -> str | None:
    found = _REFUSAL.search(message)
    return found[1].decode(errors="replace") if found else None


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _check(statement: list[_Token], *, is_in_a_body: bool) -> None:
    outline = _outline(statement)
    start = _START if is_in_a_body else "^"
    for command, what in _COMMANDS.items():
        if re.search(f"{start}(?:{command})", outline):
            raise LeavesTheCopyError(what)
    if is_in_a_body and re.search(start + _OF_A_DATABASE.pattern, outline):
        raise LeavesTheCopyError("a routine that changes a PostgreSQL database by name")
    for _, function in _calls(statement):
        if _FUNCTIONS.fullmatch(function):
            raise LeavesTheCopyError(f"{function}(), which acts outside the PostgreSQL database")
        if is_in_a_body and function in _SIGNALS:
            raise LeavesTheCopyError(_SIGNAL)
    if re.match(r"do |create (or replace )?(function|procedure) ", outline):
        for token in statement:
            if token.kind == "string":
                _check_body(token.value)


def _check_body(body: str) -> None:
    statements = list(_statements(body))
    executes = any("execute" in _outline(statement).split() for statement in statements)
    for statement in statements:
        _check(statement, is_in_a_body=True)
        if executes and "raise" not in _outline(statement).split():
            for text in _joined_strings(statement):
                _check_body(text)


def _joined_strings(statement: list[_Token]) -> list[str]:
    """Its strings, with those that || joins as one. A % stands for a part that is no string."""
    texts: list[str] = []
    is_joined = False
    for token in statement:
        if token.kind == "string" and not is_joined:
            texts.append(token.value)
        elif is_joined and texts:
            texts[-1] += token.value if token.kind == "string" else " % "
        is_joined = token.value == "||"
    return texts


def _database_names(statement: list[_Token]) -> Iterator[_Token]:
    outline = _outline(statement)
    command = _OF_A_DATABASE.match(outline)
    if command is None:
        return
    names = statement[command[0].count(" ") :]
    while names:
        if names[0].kind != "name" or _outline(names[:2]) == "u & ":
            raise LeavesTheCopyError("a PostgreSQL database whose name it cannot read")
        yield names.pop(0)
        if not names or names[0].value != ",":
            break
        names.pop(0)
    options = [token for token in names if token.value != "="]
    for index, token in enumerate(options[1:], 1):
        before = [each.value for each in options[:index]]
        is_template = outline.startswith("create") and before[-1] == "template"
        if before == ["rename", "to"] or (is_template and token.value not in _TEMPLATES):
            yield token


def _lookups(statement: list[_Token], copies: Mapping[str, str]) -> Iterator[_Edit]:
    """So that `datname = 'test_shop'` finds the database that the app has created."""
    for index, token in enumerate(statement[2:]):
        is_a_name = token.kind == "string" and token.value in copies
        if is_a_name and _outline(statement[index : index + 2]) == "datname = ":
            yield _Edit(token.start, token.end, literal(copies[token.value]))


def _guarded_signals(statement: list[_Token], copies: Mapping[str, str]) -> Iterator[_Edit]:
    """Have the server raise an error unless the backend is connected to one of `copies`."""
    own = ", ".join(map(literal, copies.values())) or "null"
    guard = (
        f"(select case when its_database in ({own}) then its_pid else ({marked(_SIGNAL)} || "
        "its_pid)::int end from (select pid as its_pid, datname as its_database "
        "from pg_catalog.pg_stat_activity) as backends where its_pid = ("
    )
    for index, function in _calls(statement):
        if function not in _SIGNALS:
            continue
        opening, depth = statement[index + 1], 0
        for token in statement[index + 2 :]:
            if token.kind == "other" and depth == 0 and token.value in (",", ")"):
                yield _Edit(opening.end, opening.end, guard)
                yield _Edit(token.start, token.start, "))")
                break
            if token.kind == "other":
                depth += {"(": 1, ")": -1}.get(token.value, 0)


def _calls(statement: list[_Token]) -> Iterator[tuple[int, str]]:
    for index, token in enumerate(statement[:-1]):
        if token.kind == "name" and statement[index + 1][:2] == ("other", "("):
            yield index, token.value


def _outline(tokens: list[_Token]) -> str:
    """One word and a space for each token. A string is ' and an unusual name is ?."""
    words = []
    for token in tokens:
        if token.kind == "string":
            words.append("' ")
        else:
            words.append(f"{token.value} " if len(token.value.split()) == 1 else "? ")
    return "".join(words)


def _statements(sql: str) -> Iterator[list[_Token]]:
    statement: list[_Token] = []
    position = 0
    while found := _TOKEN.search(sql, position):
        position = found.end()
        if found[0] == "/*":
            position = _end_of_comment(sql, found.start())
        elif found[0] == ";":
            yield statement
            statement = []
        elif found.lastgroup != "comment":
            statement.append(_Token(found.lastgroup or "", _value(found), *found.span()))
    yield statement


def _end_of_comment(sql: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(sql, start):
        depth += 1 if edge[0] == "/*" else -1
        if depth == 0:
            return edge.end()
    return len(sql)


def _value(found: re.Match[str]) -> str:
    text = found[0]
    if found["tag"]:
        return text.removeprefix(found["tag"]).removesuffix(found["tag"])
    if found["string"]:
        return text.lstrip("eE")[1:-1].replace("''", "'")
    return text[1:-1].replace('""', '"') if text.startswith('"') else text.lower()

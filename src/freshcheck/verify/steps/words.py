"""A probe's steps as the words of a command line, and back, so that it can be played again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ... import schema
from ...errors import UsageError
from .parsing import KEYS, read_tables

# Every other key is spelled as its flag.
_SHORT = {"method": "-X", "headers": "-H", "cookies": "-b", "follow": "-L"}
_ALSO_READ = {"-d": "data", "-F": "form", "-u": "user"}
_SWITCHES = ("repeatable", "reset", "sandbox", "empty", "isolated", "no-sandbox")
_OF_THE_SERVER = ("base", "url", "command", "timeout")  # the run that plays it has its own


@dataclass(frozen=True)
class WrittenProbe:
    """`tables` have the keys of `parsing.read_table`, and `switches` are flags with no value."""

    tables: Sequence[Mapping[str, Any]]
    login: str | None = None
    switches: Sequence[str] = ()

    def words(self) -> tuple[str, ...]:
        """Those after `freshcheck`."""
        words = ["probe"]
        for position, table in enumerate(self.tables):
            words += ["--then", table["path"]] if position else [table["path"]]
            words += _flags_of(table)
        words += [] if self.login is None else ["--as", self.login]
        return (*words, *(f"--{switch}" for switch in self.switches))

    def is_written_as(self, command: Sequence[str]) -> bool:
        """Whether that command line, with `freshcheck` first, has the same steps and login."""
        try:
            other = self.read(command[1:])
            return (read_tables(other.tables), other.login) == (
                read_tables(self.tables),
                self.login,
            )
        except (LookupError, ValueError, UsageError):
            return False

    @classmethod
    def read(cls, words: Sequence[str]) -> WrittenProbe:
        """The inverse of `words`. Raises LookupError or ValueError for any other text."""
        keys = {flag: key for key, flag in _SHORT.items()} | _ALSO_READ
        pending = list(words[:0:-1])
        tables: list[dict[str, Any]] = [{"path": pending.pop()}]
        login, switches = None, []
        while pending:
            flag = pending.pop()
            key = keys.get(flag, flag.removeprefix("--"))
            if key == "then":
                tables.append({"path": pending.pop()})
            elif key == "as":
                login = pending.pop()
            elif key in _OF_THE_SERVER:
                pending.pop()
            elif key in _SWITCHES:
                switches.append(key)
            elif KEYS[key] is schema.boolean:
                tables[-1][key] = True
            elif KEYS[key] is schema.text_or_texts:
                tables[-1].setdefault(key, []).append(pending.pop())
            else:
                tables[-1][key] = float(pending.pop()) if key == "wait" else pending.pop()
        return cls(tables, login, switches)


def _flags_of(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        flag = _SHORT.get(key, f"--{key.replace('_', '-')}")
        if key == "path" or value is False:
            continue
        for item in value if isinstance(value, (list, tuple)) else [value]:
            yield from (flag,) if item is True else (flag, str(item))

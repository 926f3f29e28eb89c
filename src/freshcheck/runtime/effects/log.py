"""The effects of one request, job or command, within bounds on memory."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Any

from ...protocol import ENV_SANDBOX, Mail, Recorded
from .sql import SqlLog

_MOST = 1000  # of each list
_LONGEST = 2000  # of a text


class EffectLog:
    def __init__(self) -> None:
        #: Only a sandbox's report has the values of rows and the text of mail.
        self.keeps_values = ENV_SANDBOX in os.environ
        self.unwatched: dict[str, str] = {}  # why, by the key of `effects` that is not known
        self.sql = SqlLog(self.unwatched, keeps_values=self.keeps_values)
        self.files: dict[str, bool] = {}  # by its absolute path, whether it was there before
        self._lists: dict[str, list[Any]] = {"mail": [], "calls": [], "errors": []}

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Around freshcheck's own part of a call. If that fails, the effects are not known."""
        try:
            yield
        except Exception as error:
            self.give_up(f"freshcheck failed to record them, with {type(error).__name__}")

    def give_up(self, reason: str) -> None:
        for key in ("queries", "writes", "files", *self._lists):
            self.unwatched.setdefault(key, reason)

    def mailed(self, recipients: Iterable[str], subject: str, text: str) -> None:
        kept = text[:_LONGEST] if self.keeps_values else ""
        self._add("mail", Mail(tuple(map(str, recipients)), subject[:_LONGEST], kept))

    def called(self, method: str, host: str, port: int | None, path: str) -> None:
        address = host if port in (None, 80, 443) else f"{host}:{port}"
        self._add("calls", f"{method.upper()} {address}{path.partition('?')[0]}"[:_LONGEST])

    def logged(self, message: str) -> None:
        self._add("errors", message[:_LONGEST])

    def will_write(self, path: str) -> None:
        if path not in self.files and self._has_room("files", len(self.files)):
            self.files[path] = os.path.isfile(path)

    def _add(self, key: str, item: object) -> None:
        if self._has_room(key, len(self._lists[key])):
            self._lists[key].append(item)

    def _has_room(self, key: str, length: int) -> bool:
        if length >= _MOST:
            self.unwatched[key] = f"only the first {_MOST} are recorded"
        return length < _MOST

    def recorded(self, files: Iterable[str], deleted_files: Iterable[str]) -> Recorded:
        return Recorded(
            queries=self.sql.count,
            statements=self.sql.statements(),
            writes=self.sql.committed(),
            mail=tuple(self._lists["mail"]),
            calls=tuple(self._lists["calls"]),
            files=tuple(files),
            deleted_files=tuple(deleted_files),
            errors=tuple(self._lists["errors"]),
            unwatched=tuple(self.unwatched.copy().items()),
            has_values=self.keeps_values,
        )

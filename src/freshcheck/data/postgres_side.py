"""One side's PostgreSQL: a copy of each database that it names, behind a relay for each server."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import UsageError
from .originals import Originals
from .postgres import Account, Cluster
from .postgres_relay import Relay


class PostgresSide:
    """The relays' sockets lie in `folder`. `refuse` is told of SQL that would leave the copies."""

    def __init__(self, originals: Originals, folder: Path, refuse: Callable[[str], object]) -> None:
        self._originals, self._folder, self._refuse = originals, folder, refuse
        self._relays: dict[int, Relay] = {}  # by the server's port, like `_copies`
        self._accounts: dict[int, Account] = {}
        self._copies: dict[int, dict[str, str]] = {}
        self._not_the_apps: dict[int, int] = {}  # transactions before it came, and for its copies

    def connect(self, database: str, passfile: str, **given: Any) -> dict[str, str]:
        """Answer a driver that is about to connect: the socket's folder, and the password."""
        account = Account.of(**given)
        if account.host == str(self._folder):  # the app has read this off an open connection
            account = replace(account, host=self._accounts[account.port].host)
        if not account.password:
            account = account.with_password_file(passfile, database)
        with self._originals.lock:
            copies = self._copies.setdefault(account.port, {})
            copy_of = partial(self._copy_of, account, copies)
            copy_of(database, is_needed=True)
            if account.port not in self._relays:
                self._accounts[account.port] = account
                self._not_the_apps[account.port] = _latest_transaction(account)
                path = self._folder / f".s.PGSQL.{account.port}"
                self._relays[account.port] = Relay(path, account, copy_of, copies, self._refuse)
        return {"host": str(self._folder), "password": account.password}

    def writes(self) -> int:
        """How many transactions have written. The server counts its other clients' too."""
        total = 0
        for port in self._relays:
            total += _latest_transaction(self._accounts[port]) - self._not_the_apps[port]
        return total

    def discard(self) -> None:
        """What cannot be dropped now stays on record."""
        with self._originals.lock:
            while self._relays:
                self._relays.popitem()[1].close()
            while self._copies:
                with contextlib.suppress(UsageError):
                    self._originals.drop(self._copies.popitem()[1].values())

    def _copy_of(
        self, account: Account, copies: dict[str, str], database: str, *, is_needed: bool = False
    ) -> str:
        """The name stays the same while the app creates, drops and renames databases."""
        with self._originals.lock:
            if self._copies.get(account.port) is not copies:
                raise UsageError("The sandbox of this process has ended.")
            if database in copies.values():  # the app has asked the server for its name
                return database
            if database not in copies:
                earlier = self.writes()
                copies[database] = self._originals.copy_database(account, database, is_needed)
                if account.port in self._relays:
                    self._not_the_apps[account.port] += self.writes() - earlier
            return copies[database]


def _latest_transaction(account: Account) -> int:
    return Cluster(account, "freshcheck").latest_transaction()

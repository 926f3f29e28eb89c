"""One side's MySQL or MariaDB: a private server, on a copy of the run's snapshot."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

from . import mysql_server
from .mysql import MysqlClient, MysqlLogin
from .mysql_snapshots import Snapshots

_WRITES = """
    show global status
    where variable_name
        regexp '^Com_(insert|update|delete|replace|load|create|alter|drop|trunc|ren)'
"""


class MysqlSide:
    """The servers' sockets lie in `folder`, and their data in `storage`."""

    def __init__(self, snapshots: Snapshots, root: Path, folder: Path, storage: Path) -> None:
        self._snapshots, self._root, self._folder = snapshots, root, folder
        self._storage = storage
        self._sockets: dict[Path, Path] = {}  # by the snapshot's folder
        self._clients: list[MysqlClient] = []
        self._cleanup = contextlib.ExitStack()

    def connect(self, database: str, **given: Any) -> dict[str, str]:
        """Answer a driver that is about to connect: the socket, and the user to log in as."""
        snapshot = self._snapshots.holding(MysqlLogin(**given), database)
        if snapshot.folder not in self._sockets:
            data = Path(tempfile.mkdtemp(prefix="my", dir=self._storage))
            self._cleanup.callback(shutil.rmtree, data, ignore_errors=True)
            shutil.copytree(snapshot.folder, data, dirs_exist_ok=True)
            address, settings = self._folder / f"{data.name}.sock", snapshot.source.settings
            server = mysql_server.running(snapshot.programs, self._root, data, address, settings)
            self._cleanup.enter_context(server)
            self._sockets[snapshot.folder] = address
            login = MysqlLogin(snapshot.user, socket=str(address))
            self._clients.append(MysqlClient(login, snapshot.programs))
        return {"socket": str(self._sockets[snapshot.folder]), "user": snapshot.user}

    def writes(self) -> int:
        """How many statements that write the app has sent."""
        rows = [row for client in self._clients for row in client.rows(_WRITES)]
        return sum(int(row.rpartition("\t")[2]) for row in rows)

    def discard(self) -> None:
        self._sockets.clear()
        self._clients.clear()
        self._cleanup.close()

"""One sandbox: a copy of the tree and of the data, and the only way to start a process on them.

Its processes ask it over a Unix socket, whose path they get in a variable: for a copy when they
connect to a database, and for leave when they write or connect anywhere else.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import socket
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import protocol, state
from ..change.versions import Version
from ..config import Config
from ..errors import NoSandboxError, UsageError
from ..services import commands
from ..services.host import processes, spawning
from ..services.host.jail import Jail
from ..services.launches import BOOTSTRAP
from ..system import envfiles, hosts, mailbox, store
from . import environments, mail, redis
from .footprint import FileFootprint
from .mysql_side import MysqlSide
from .originals import Originals
from .permissions import Permissions, RefusedError
from .postgres_side import PostgresSide
from .tree_copy import TreeCopy, remove_folder


class Sandbox:
    """Without `refuses`, as under `--no-sandbox`, it copies what it can and shares the rest.

    For old code, `old_as_of` is when the run began. It may read nothing that others wrote later.
    """

    def __init__(
        self,
        config: Config,
        originals: Originals,
        *,
        refuses: bool = True,
        old_as_of: float | None = None,
    ) -> None:
        self._config, self._originals, self._refuses = config, originals, refuses
        self.old_as_of = old_as_of
        #: For sockets, whose paths have to be short, and for temporary files.
        self.folder = originals.new_path()
        #: For the copy of the tree, and for whatever else is large.
        self.storage = originals.storage / self.folder.name
        self.tree = TreeCopy(config.root, self.storage / "tree")
        self._scripts = self.folder / "bin"
        self._bytecode = state.folder(config.root, "__pycache__").resolve()  # of packages
        self._writable = [
            self._bytecode,
            *(self.folder, self.tree.top, self.storage / "data", self.storage / "cache"),
            *(Path(mailbox.user_box()).resolve(), state.folder(config.root, "logs").resolve()),
        ]
        self.permissions = Permissions(
            config, self._writable, (originals.folder, originals.storage), self.tree.unmoved
        )
        self.mail: list[dict[str, Any]] = []
        self.shared: dict[str, None] = {}  # why, for each thing that it did not copy
        self.failure: NoSandboxError | None = None  # the first thing that it could not copy
        #: While it is set, a process that would listen on another port has to wait.
        self.only_port: int | None = None
        self._address = f"{self.folder}.sock"
        self._lock = originals.lock
        self._is_closed = False
        self._jail: Jail | None = None
        self._servers = contextlib.ExitStack()
        self._files: dict[Path, Path] = {}
        self._postgres = PostgresSide(originals, self.folder, self.permissions.refuse)
        self._mysql = MysqlSide(originals.mysql, config.root, self.folder, self.storage)
        self._redis: dict[str, Any] = {}
        self._redis_requests = 0
        self._file_footprint = FileFootprint(self.tree.top, self.storage / "data")

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, so that a process which is started with it is started in this sandbox."""
        path = filter(None, [BOOTSTRAP, *env.get("PYTHONPATH", "").split(os.pathsep)])
        python_path = os.pathsep.join(dict.fromkeys(path))
        return {**env, protocol.ENV_SANDBOX: self._address, "PYTHONPATH": python_path}

    def holds(self, env: Mapping[str, str]) -> bool:
        return env.get(protocol.ENV_SANDBOX) == self._address

    @property
    def holds_any_program(self) -> bool:
        """Whether the kernel holds its processes, and not only the hook in each Python."""
        return bool(self._jail and self._jail.holds_files and self._jail.holds_connections)

    def __enter__(self) -> Sandbox:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self._address)
        listener.listen(128)
        threading.Thread(target=self._serve, args=(listener,), daemon=True).start()
        spawning.starters[self._address] = self._start
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._is_closed = True
            with contextlib.suppress(UsageError):  # the copies stay on record
                self.discard()
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as last:
            last.connect(self._address)  # wakes the thread, which then ends

    def fill(self, versions: Mapping[str, Version]) -> None:
        """Copy the tree, with `versions` in place of its files. Until then nothing can start."""
        originals = self._originals
        with self._lock:
            copy_database = None if originals.is_empty else originals.copy_file
            self.storage.mkdir()
            self.tree.make(versions, copy_database, self._config.sandbox_max_mb)
            for folder in (self.folder, self.folder / "tmp", self.storage / "data"):
                folder.mkdir()
            environments.link_poetrys_folder(self._real_cache(), self.storage / "cache")
            path = commands.environment(self._config)["PATH"]
            environments.write_scripts(self._scripts, path, self.tree.real_top, self.tree.top)
            store.blind("")  # makes the user's key, which a process in here could not
            if self._refuses:
                allowed = self.permissions.allowed
                self._jail = Jail([*self._writable, *allowed.existing()], self.permissions.decide)
                self.tree.link_beside(allowed.paths.values())
                if self._jail.holds_files:
                    self.tree.link_repository()

    def discard(self) -> None:
        """Throw every copy away. Stop its processes first."""
        with self._lock:
            jail, self._jail = self._jail, None
            if jail:
                jail.close()
            try:
                self._servers.close()
                self._mysql.discard()
                self._postgres.discard()
            finally:
                self._files.clear()
                self._redis.clear()
                self.mail.clear()
                self.permissions.memory.clear()
                remove_folder(self.storage)
                remove_folder(self.folder)

    def footprint(self) -> object:
        """A value that changes when the app writes, sends or reaches for anything but a log.

        It also changes when the app leaves a new process running, which may write later, and when a
        request uses Redis. That is empty here, so it does not show what the real one would lose.
        """
        attempts = len(self.mail) + len(self.permissions.refusals) + len(self.permissions.uses)
        files = self._file_footprint.take()
        with self._lock:
            writes = self._postgres.writes() + self._mysql.writes()
        found = processes.with_variable(protocol.ENV_SANDBOX)
        running = frozenset(process.pid for process, env in found if self.holds(env))
        return attempts, files, writes, self._redis_requests, running

    def real_database(self, copy: str) -> str:
        """The SQLite file that this one stands in for."""
        return next((str(real) for real, each in self._files.items() if str(each) == copy), copy)

    def _real_cache(self) -> Path:
        return Path(self._config.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve()

    def _start(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], **options: Any
    ) -> subprocess.Popen[bytes]:
        """Start in the copy what was written for the working tree."""
        if self._is_closed or not self.tree.root.exists():
            raise NoSandboxError("The sandbox has ended, so nothing can start in it.")
        folder = Path(self.tree.moved(os.path.realpath(cwd)))
        start = self._jail.start if self._jail else subprocess.Popen
        words = [self.tree.moved(word) for word in argv]
        return start(words, cwd=folder, env=self._moved_variables(env), **options)

    def _moved_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        moved = {name: self.tree.moved(value) for name, value in env.items()}
        moved[protocol.ENV_ORIGINAL] = str(self._config.root)
        if protocol.ENV_DOTENV in moved:
            moved[protocol.ENV_DOTENV] = envfiles.at_launch(str(self.tree.root))
        if self._scripts.exists():
            moved["PATH"] = os.pathsep.join([str(self._scripts), *os.get_exec_path(moved)])
        # Left to itself, uv would point the shared environment's editable install at the copy.
        moved["UV_NO_SYNC"] = "1"
        moved["GIT_OPTIONAL_LOCKS"] = "0"  # or `git status` would try to write the real index
        moved["TMPDIR"] = str(self.folder / "tmp")
        moved["XDG_RUNTIME_DIR"] = str(self.folder)  # for sockets, such as gunicorn's own
        if not self.permissions.allowed.entry_for(self._real_cache()):
            moved["XDG_CACHE_HOME"] = str(self.storage / "cache")
            moved["UV_CACHE_DIR"] = str(self.storage / "cache" / "uv")
        return moved

    def _serve(self, listener: socket.socket) -> None:
        with listener:
            while not self._is_closed:
                line, _ = listener.accept()
                line.settimeout(10)
                with contextlib.suppress(OSError, ValueError), line, line.makefile("rb") as reader:
                    kind, details = json.loads(reader.readline())
                    with self._lock:
                        if not self._is_closed:
                            line.sendall(json.dumps(self._reply(kind, details)).encode())

    def _reply(self, kind: str, details: dict[str, Any]) -> dict[str, Any]:
        permissions = self.permissions
        answers: dict[str, Callable[..., object]] = {
            "rules": self._rules,
            "sqlite": self._sqlite,
            "postgres": self._postgres_relay,
            "mysql": self._private_mysql,
            "redis": self._private_redis,
            "redis_request": self._note_redis_request,
            "mail": self._catch,
            "later_file": self._require_own_writing,
            "write": permissions.require_write,
            "lookup": permissions.require_lookup,
            "addresses": permissions.note_addresses,
            "connection": permissions.require_connection,
            "may_listen": lambda port: self.only_port in (None, port),
            "signal": permissions.require_signal,
            "unsupported": _refuse_database,
        }
        try:
            return {"answer": answers[kind](**details)}
        except RefusedError as error:
            return {"error": str(error), "number": error.number}
        except Exception as error:
            if not self._refuses:
                self.shared[str(error)] = None
                return {"answer": None}
            self.failure = self.failure or _as_failure(error)
            return {"error": str(error), "number": errno.EACCES}

    def _rules(self) -> dict[str, object]:
        return {
            "refuses": self._refuses,
            "holds_files": bool(self._jail and self._jail.holds_files),
            "holds_connections": bool(self._jail and self._jail.holds_connections),
            "own_folders": [str(folder) for folder in self._writable],
            "bytecode": str(self._bytecode),
            "old_as_of": self.old_as_of,
            "state_folders": [
                os.path.realpath(each)
                for each in (state.location(self._config.root), store.user_folder())
            ],
            "real_top": str(self.tree.real_top),
            "top": str(self.tree.top),
            "root": str(self.tree.root),
        }

    def _sqlite(self, path: str) -> str:
        """The file to open. The app may name one database by its real path and by the copy's."""
        file, real = Path(path), Path(self.tree.unmoved(path))
        if any(file.is_relative_to(folder) for folder in self._writable):
            return str(self._files.get(real) or self._files.setdefault(real, file))
        if real not in self._files:
            copy = self.storage / "data" / f"{len(self._files)}-{real.name}"
            if real.exists() and not self._originals.is_empty:
                self._originals.copy_file(real, copy)
            self._files[real] = copy
        return str(self._files[real])

    def _postgres_relay(self, host: str, port: int, **given: Any) -> dict[str, str] | None:
        """None for a server that the sandbox's own processes have started."""
        if host.startswith("/"):
            if host != str(self.folder) and self._has_made(f"{host}/.s.PGSQL.{port}"):
                return None
            host = self.tree.unmoved(host)
        else:
            _require_local(f"PostgreSQL database {given['database']}", host)
            if host and self.permissions.is_own_port(host, port):
                return None
        self.permissions.close_database("PostgreSQL", port, f".s.PGSQL.{port}")
        return self._postgres.connect(host=host, port=port, **given)

    def _private_mysql(
        self, host: str, port: int, socket: str, **given: Any
    ) -> dict[str, str] | None:
        """None for a server that is the sandbox's own already."""
        if socket:
            if self._has_made(socket):
                return None
            socket = self.tree.unmoved(socket)
        else:
            _require_local(f"MySQL database {given['database']}".strip(), host)
            if host and self.permissions.is_own_port(host, port):
                return None
        self.permissions.close_database("MySQL", port, os.path.basename(socket) or "mysqld.sock")
        return self._mysql.connect(host=host, port=port, socket=socket, **given)

    def _has_made(self, socket: str) -> bool:
        """No socket is copied, so one that lies in its own folders was made there."""
        path = Path(socket).resolve()
        return path.exists() and any(path.is_relative_to(folder) for folder in self._writable)

    def _private_redis(self) -> dict[str, Any]:
        """One serves for every address, since `localhost` and a socket may be the same Redis."""
        if not self._redis:
            path = self.folder / "redis.sock"
            port = redis.start(self._config, path, self.storage / "data", self._servers)
            self.permissions.own_ports.add(port)
            self._servers.callback(self.permissions.own_ports.discard, port)
            self._redis = {"path": str(path), "port": port}
        return self._redis

    def _note_redis_request(self) -> None:
        self._redis_requests += 1

    def _require_own_writing(self, path: str) -> None:
        """`path` lies outside the copies, and was written after the run began."""
        if path not in self.permissions.written and not self.permissions.memory.holds(Path(path)):
            raise UsageError(
                f"The old code read {path}, which the new code may have written during this run.",
                next="Have the app keep that file in the project, where each side has its own.",
            )

    def _catch(self, recipients: list[str], content: str) -> None:
        self.mail.append(mail.as_json(recipients, content.encode("latin-1")))


def _as_failure(error: Exception) -> NoSandboxError:
    if isinstance(error, UsageError):
        return NoSandboxError(str(error), next=error.next)
    return NoSandboxError(f"The sandbox failed with {type(error).__name__}: {error}")


def _require_local(what: str, host: str) -> None:
    if not hosts.is_local(host):
        raise UsageError(
            f"The {what} is on another machine, {host}, and a sandbox copies only what is on this "
            "one.",
            next="Point the app at a database on this machine.",
        )


def _refuse_database(what: str) -> None:
    raise UsageError(
        f"A sandbox cannot copy {what}.",
        next="Connect with sqlite3.connect, psycopg, asyncpg, PyMySQL or mysqlclient. Or use "
        "--no-sandbox, and restore the data with --reset.",
    )

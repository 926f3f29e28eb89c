"""What a sandbox lets through: its own processes, and what `sandbox-allow` names.

Everything else is refused, and each refusal comes with the entry that would have allowed it. The
audit hook in the app and the kernel below it both put their questions here.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import re
import socket
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import psutil

from ..config import Config
from ..errors import UsageError
from ..protocol import ENV_SANDBOX, ticks
from ..services.host import linux, ports, processes
from ..services.host.seccomp import Attempt, FileWrite, Signal
from ..system import hosts
from . import shared_memory

_HOST_AND_PORT = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:/\s]+))(?::(?P<port>\d+))?")
# System libraries ask these for the names of hosts and users and for UUIDs, or log to them.
_SYSTEM_SOCKETS = (
    *("/run/nscd/", "/run/avahi-daemon/", "/var/lib/sss/", "/run/systemd/resolve/"),
    *("/run/systemd/userdb/", "/run/systemd/journal/", "/dev/log", "/run/uuidd/"),
)
# System libraries keep a cache or a counter here, and do without it for any user but root.
_SYSTEM_CACHES = ("/var/lib/libuuid/", "/var/cache/fontconfig/")
_DNS = 53


@dataclass(frozen=True)
class Refusal:
    what: str  # follows "The sandbox refused"
    entry: str = ""  # for `sandbox-allow`; empty if nothing can allow it
    at: float = field(default_factory=ticks, compare=False)


class RefusedError(Exception):
    """The app is told, with this error number, and the run goes on."""

    def __init__(self, message: str, number: int = errno.EACCES) -> None:
        super().__init__(message)
        self.number = number


@dataclass(frozen=True)
class _Host:
    entry: str
    pattern: str
    port: int | None

    def matches(self, host: str, port: int | None) -> bool:
        """With no `port`, whether any port of that host is allowed."""
        if port is not None and self.port not in (None, port):
            return False
        both_local = hosts.is_local(self.pattern) and hosts.is_local(host)
        return both_local or fnmatchcase(host.lower(), self.pattern)


class Allowed:
    """The `sandbox-allow` setting."""

    def __init__(self, config: Config) -> None:
        self.entries = config.sandbox_allow
        self.hosts: list[_Host] = []
        self.paths: dict[str, Path] = {}
        for entry in self.entries:
            if entry.startswith(("/", "~", "./", "../")):
                self.paths[entry] = (config.root / os.path.expanduser(entry)).resolve()
            else:
                self.hosts.append(_host_of(entry))

    @property
    def has_local_data(self) -> bool:
        """Whether a request in the sandbox may reach real data on this machine."""
        return bool(self.paths) or any(each.matches("localhost", None) for each in self.hosts)

    def entry_for(self, path: Path) -> str | None:
        for entry, allowed in self.paths.items():
            if path.is_relative_to(allowed):
                return entry
        return None

    def existing(self) -> list[Path]:
        """For the kernel, which can allow only what exists. A new file needs its whole folder."""
        found = []
        for entry, path in self.paths.items():
            if not path.exists():
                is_a_file = bool(path.suffix) and not entry.endswith("/")
                path = path.parent if is_a_file else path
                with contextlib.suppress(OSError):
                    path.mkdir(parents=True, exist_ok=True)
            if path.exists():
                found.append(path)
        return found

    def line_with(self, refusals: Sequence[Refusal]) -> str:
        """The setting as it would have to be for these to pass. Empty if it cannot help."""
        wanted = [each.entry for each in refusals if each.entry]
        entries = list(dict.fromkeys((*self.entries, *wanted)))
        return f"sandbox-allow = {json.dumps(entries, ensure_ascii=False)}" if wanted else ""


def _host_of(entry: str) -> _Host:
    if match := _HOST_AND_PORT.fullmatch(entry):
        port = int(match["port"]) if match["port"] else None
        return _Host(entry, (match["v6"] or match["name"]).lower(), port)
    if re.fullmatch(r"[0-9a-fA-F:]+", entry):
        return _Host(entry, entry.lower(), None)
    raise UsageError(
        f"`sandbox-allow` has {entry!r}, which is no host, host:port or path.",
        next='For example: sandbox-allow = ["api.example.com", "localhost:9200", "/srv/uploads"]',
    )


class Permissions:
    """One sandbox's decisions. Each `require_` method raises RefusedError, or returns."""

    def __init__(
        self,
        config: Config,
        writable: Sequence[Path],
        own_folders: Sequence[Path],
        unmoved: Callable[[str], str],
    ) -> None:
        """`own_folders` are the whole run's: they hold its sandboxes' copies and sockets.

        `unmoved` gives the real path for one beside the copy of the tree.
        """
        self._writable, self._unmoved = writable, unmoved
        self.allowed = Allowed(config)
        self.refusals: list[Refusal] = []  # one for each attempt
        self.uses: list[str] = []  # likewise, the entry that let it through
        self.own_ports: set[int] = set()  # on which the command listens for the sandbox
        self._root, self._own_folders = config.root, own_folders
        self._resolved: dict[str, str] = {}  # the allowed name that each address stands for
        self.memory = shared_memory.SharedMemory()
        self.written: set[str] = set()  # the real files that `sandbox-allow` has let it write
        self._databases: dict[int | str, str] = {}  # the kind, by port and by socket's name

    def close_database(self, kind: str, port: int, socket_name: str) -> None:
        """The sandbox stands in for this server, so no entry is offered for the real one."""
        self._databases |= {port: kind, socket_name: kind}

    def refuse(self, what: str, entry: str = "") -> RefusedError:
        """Record a refusal, and make the error to raise."""
        refusal = Refusal(what, entry)
        self.refusals.append(refusal)
        line = self.allowed.line_with([refusal])
        remedy = f" To let it through, set {line}." if line else ""
        return RefusedError(f"The sandbox refused {what}.{remedy}")

    def require_write(self, path: str, action: str) -> None:
        """`path` is a real one, and `action` is as in `Write`."""
        if any(Path(path).is_relative_to(folder) for folder in self._writable):
            return
        exists = os.path.lexists(path)
        if (action in ("mkdir", "create") and exists) or (action == "remove" and not exists):
            return  # it fails by itself
        if "__pycache__" in Path(path).parts or path.startswith(_SYSTEM_CACHES):
            raise RefusedError("The sandbox writes no cache here.")  # the app goes on without it
        if action == "create":
            self.memory.claim(Path(path))
        if self.memory.holds(Path(path)):
            return
        path = self._unmoved(path)
        if entry := self.allowed.entry_for(Path(path)):
            self.uses.append(entry)
            self.written.add(path)
            return
        if _is_out_of_reach(Path(path)):  # it fails outside a sandbox too
            raise RefusedError(os.strerror(errno.EACCES))
        # A file seldom comes alone, so its folder is offered, unless that holds much else.
        folder = Path(path).parent
        shared = (
            self._root,
            Path.home(),
            Path("/tmp"),
            Path(tempfile.gettempdir()),
            shared_memory.FOLDER,
        )
        if action == "mkdir":
            entry = f"{path}/"
        elif any(each.is_relative_to(folder) for each in shared):
            entry = path
        else:
            entry = f"{folder}/"
        if ".git" in Path(path).parts:
            entry = ""
        what = "the deletion of" if action == "remove" else "a write to"
        raise self.refuse(f"{what} {path}", entry)

    def require_lookup(self, host: str, port: int | None) -> None:
        """A refused name is not even looked up."""
        if not any(each.matches(host, None) for each in self.allowed.hosts):
            raise self.refuse(f"a connection to {_spelled(host, port)}", host)

    def note_addresses(self, host: str, addresses: Sequence[str]) -> None:
        """An allowed name allows the addresses that it resolves to."""
        self._resolved |= dict.fromkeys(addresses, host)

    def require_connection(self, host: str, port: int | None, is_stream: bool) -> None:
        """With no `port`, `host` is the real path of a Unix socket."""
        if port is None:
            self._require_socket(host)
            return
        host = host.removeprefix("::ffff:")
        if port in self._databases and hosts.is_local(host):
            self._require_by_name(self._databases[port], _spelled(host, port), port)
        if entry := self._entry_for(host, port):
            self.uses.append(entry)
            return
        if not hosts.is_local(host):
            name = self._resolved.get(host, host)
            raise self.refuse(f"a connection to {_spelled(name, port)}", name)
        if is_stream and self.is_own_port(host, port):
            return
        if is_stream and not _is_taken(host, port):
            raise RefusedError(os.strerror(errno.ECONNREFUSED), errno.ECONNREFUSED)
        raise self.refuse(f"a connection to {_spelled(host, port)}", _spelled(host, port))

    def decide(self, attempt: Attempt) -> int:
        """For the kernel: 0, or the error number."""
        try:
            if isinstance(attempt, FileWrite):
                self.require_write(*attempt)
            elif isinstance(attempt, Signal):
                self.require_signal(attempt.pid)
            elif attempt.is_stream or self._entry_for(attempt.host, attempt.port):
                self.require_connection(*attempt)
            else:
                self._require_datagram(attempt.port)
        except RefusedError as error:
            return error.number
        return 0

    def _require_datagram(self, port: int | None) -> None:
        """The C library sends these by itself, to look names up and to rank their addresses."""
        may_look_up = any(not hosts.is_local(each.pattern) for each in self.allowed.hosts)
        if not (may_look_up and port == _DNS):
            raise RefusedError(os.strerror(errno.EACCES))

    def require_signal(self, pid: int) -> None:
        """A copy of a pid file names the dev server's process."""
        process = processes.ask(lambda: psutil.Process(pid))
        if process and processes.is_alive(process) and not self._is_own(process):
            raise self.refuse(f"a signal to pid {pid}, which is none of its processes")

    def _require_socket(self, path: str) -> None:
        is_own = any(Path(path).is_relative_to(folder) for folder in self._own_folders)
        if is_own or path.startswith(_SYSTEM_SOCKETS):
            return
        if not os.path.exists(path):
            raise RefusedError(os.strerror(errno.ENOENT), errno.ENOENT)
        if entry := self.allowed.entry_for(Path(path)):
            self.uses.append(entry)
            return
        if kind := self._databases.get(os.path.basename(path)):
            raise self.refuse(f"a connection to the real {kind} at {path}")
        raise self.refuse(f"a connection to {path}", path)

    def _require_by_name(self, kind: str, address: str, port: int) -> None:
        """An entry such as `localhost`, with no port, does not open a real database."""
        if not any(each.port == port for each in self.allowed.hosts):
            raise self.refuse(f"a connection to the real {kind} at {address}")

    def _entry_for(self, host: str, port: int | None) -> str | None:
        if host not in self._resolved and not hosts.is_local(host):
            self._resolve_plain_names()
        for each in self.allowed.hosts:
            if each.matches(host, port) or each.matches(self._resolved.get(host, host), port):
                return each.entry
        return None

    def _resolve_plain_names(self) -> None:
        """C code looks a name up by itself, and then only its address is seen."""
        for name in (each.pattern for each in self.allowed.hosts if "*" not in each.pattern):
            if name not in self._resolved.values():
                with contextlib.suppress(OSError, ValueError):
                    found = socket.getaddrinfo(name, None)
                    self.note_addresses(name, [str(each[4][0]) for each in found])

    def is_own_port(self, host: str, port: int) -> bool:
        """Whether what listens there belongs to a sandbox of this run."""
        if port in self.own_ports:
            return True
        listeners = processes.listeners(host, port)
        return bool(listeners) and all(map(self._is_own, listeners))

    def _is_own(self, process: psutil.Process) -> bool:
        """Whether it belongs to a sandbox of this run. It may have cleared its variables."""
        for each in (process, *(processes.ask(process.parents) or ())):
            address = (processes.ask(each.environ) or {}).get(ENV_SANDBOX, "")
            if any(Path(address).is_relative_to(folder) for folder in self._own_folders):
                return True
        return False


def _is_out_of_reach(path: Path) -> bool:
    """Whether this user may change neither the path nor the nearest folder above it that exists."""
    folder = next(each for each in path.parents if os.path.exists(each))
    return not (os.access(path, os.W_OK) or os.access(folder, os.W_OK))


def _is_taken(host: str, port: int) -> bool:
    """Whether anything answers there. It is knocked on only if the kernel lists no listener."""
    listed = linux.listening_sockets() or {}
    for address, number in listed.values():
        if number == port and (address in (host, "::") or (address == "0.0.0.0" and "." in host)):
            return True
    return ports.is_open(host, port)


def _spelled(host: str, port: int | None) -> str:
    if not port:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

"""Decides when `--watch` restarts: when the server's own ledger is at fault, and only then.

File events only say when to look. They arrive late, so a look never depends on them.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable

from watchdog.events import FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer

from ...change.listing import project_files
from ...config import Config
from ...protocol import STATE_FOLDER, Cause, Kind, Plan, Report
from ...system import disk, mailbox, names
from ...system.globs import Patterns
from .. import cmdline, discover
from ..host import ports
from ..launches import Launch
from ..ownership import Server
from ..state import outside
from ..state.hello import Hello, ask, hello
from .signatures import Signatures

# An editor saves in several steps, and a checkout writes many files.
_QUIET = 0.03
_LONGEST_BURST = 2.0
# File events do not cross every mount, and inputs can lie where nothing is watching.
_POLL = 1.0
_WRITES = ("created", "modified", "deleted", "moved")


class Watch:
    """Follows the files and one server. `wake` is called, from another thread, on a file event.

    `backend` is the server's own URL. It `is_up` once it answers, and `is_broken` if it has failed
    to build or to boot.
    """

    def __init__(self, config: Config, wake: Callable[[], None]) -> None:
        self._config, self._root, self._wake = config, str(config.root), wake
        self.backend: str | None = None
        self.is_up = self.is_broken = False
        self._report: Report | None = None
        self._taken: set[str] = set()
        self._signatures = Signatures(self._root, Patterns(config.ignore))
        self._signatures.follow(self._beyond_the_walk())
        self._unjudged: set[str] = set()  # moved or newly followed, and not yet put to the ledger
        self._disturbed: set[str] = set()  # moved since the launch
        self._stirred = threading.Event()
        self._next_look = self._last_event = 0.0
        self._watched: set[str] = set()
        watch = self

        class Handler(FileSystemEventHandler):
            def on_any_event(self, event: FileSystemEvent) -> None:
                path = os.fsdecode(event.dest_path or event.src_path)
                noise = names.is_litter(path) or STATE_FOLDER in path
                if event.event_type in _WRITES and not noise:
                    watch._last_event = time.monotonic()
                    watch._stirred.set()
                    watch._wake()

        self._handler, self._observer = Handler(), Observer()
        self._observer.start()
        self._follow(self._root, recursive=False)

    def _beyond_the_walk(self) -> list[str]:
        """Files in hidden folders, and any that the command names. Its shell may read them."""
        hidden = [path for path in project_files(self._config.root) if path.startswith(".")]
        named = cmdline.words(self._config.command)
        return [path for path in map(self._absolute, (*hidden, *named)) if os.path.isfile(path)]

    def close(self) -> None:
        self._observer.stop()
        self._signatures.close()

    def starting(self, backend: str | None) -> None:
        """Call as a server is launched, whose tree is the one that is on the disk now."""
        self.backend, self.is_up, self.is_broken = backend, False, False
        self._look()
        self._unjudged, self._disturbed = set(), set()

    def failed(self) -> None:
        self.starting(None)
        self.is_broken = True

    def edited(self, launch: Launch, *, running: bool, thorough: bool) -> str | None:
        """An input that calls for a restart, if there is one. `thorough` looks without an event."""
        if not running or launch.note(mailbox.CRASH):
            self.is_up, self.is_broken = False, True
        if not (self.is_up or self.is_broken):
            if not self._greet(launch):
                return None
            thorough = True
        if not (thorough or self._stirred.is_set() or time.monotonic() > self._next_look):
            return None
        self._look()
        moved = [path for path in sorted(self._unjudged) if not self._is_own_output(path)]
        self._unjudged = set()
        return self._culprit(launch, moved) if moved else None

    def is_undisturbed(self, launch: Launch) -> bool:
        """Whether the launch is on the tree as it is now. It may still be booting."""
        if self.edited(launch, running=True, thorough=True) or self.is_broken:
            return False
        self._look()
        if not self.is_up:
            return all(map(self._is_own_output, self._disturbed))
        # An edit that came while it booted may still have been in time for the import.
        inputs = self._report.inputs if self._report else ()
        held = {self._absolute(i.path): i.digests for i in inputs if i.kind is Kind.MODULE}
        return all(held.get(path) == (disk.Disk().digest(path),) for path in self._disturbed)

    def _look(self) -> None:
        """Compare the files with the last look, and note those that have moved."""
        self._stirred.clear()
        began = time.monotonic()
        moved = self._signatures.moved()
        self._unjudged.update(moved)
        self._disturbed.update(path for path in moved if not self._is_noise(path))
        tops = (f for f in self._signatures.folders if os.path.dirname(f) == self._root)
        if moved or not self._next_look:
            self._follow_all(tops)
        # Where each look takes in the whole tree, an idle watcher must not keep a core busy.
        self._next_look = time.monotonic() + max(_POLL, 30 * (time.monotonic() - began))

    def _greet(self, launch: Launch) -> bool:
        """Whether the booting server answers by now. If so, follow its inputs."""
        self.backend = self.backend or discover.listening_url(launch.members(), launch.root)
        if not self.backend or not ports.is_open(*ports.split(self.backend)):
            return False
        greeting = hello(self.backend, self._config.root, timeout=0.5)
        if greeting:
            self.is_up = True
            self._learn(greeting.report)
            self._look()
            written = set(map(self._absolute, greeting.report.written if greeting.report else ()))
            self._disturbed = {p for p in self._disturbed - written if not self._is_own_output(p)}
        return self.is_up

    def _learn(self, report: Report | None) -> None:
        """Follow the inputs that the report names."""
        self._report = report
        self._taken = {self._absolute(each.path) for each in report.inputs} if report else set()
        new = self._signatures.follow([*self._taken, *self._site_packages()])
        self._unjudged.update(new)
        outer = {os.path.dirname(path) for path in new if not path.startswith(self._root)}
        self._follow_all(outer, deep=False)

    def _culprit(self, launch: Launch, moved: list[str]) -> str | None:
        """The file for which the server has to be restarted, if there is one."""
        relative = [os.path.relpath(path, self._root) for path in moved]
        if self.is_broken:
            suspects = (p for p in relative if not (names.is_aside(p) or self._is_folder(p)))
            return next(suspects, None)
        if self._report is None:
            wanted = set(outside.input_paths(self._config))
            return next((p for p in relative if p in wanted or self._is_gone(p)), None)
        files = disk.Disk()
        modules = {i.path: i.digests for i in self._report.inputs if i.kind is Kind.MODULE}
        for path in modules.keys() & relative:
            if files.digest(self._absolute(path)) not in modules[path]:
                return path
        greeting = hello(self.backend or "", self._config.root, timeout=1)
        if greeting is None or greeting.report is None:
            return None  # stopped at a breakpoint, which an unrelated file must not end
        report = self._without_old_templates(launch, greeting) or greeting.report
        self._learn(report)
        hopeless = {Cause.COPY, Cause.ERROR}  # a restart would not cure these
        if not self._config.build:
            hopeless.add(Cause.UNBUILT)
        return next((fault.path for fault in report.faults if fault.cause not in hopeless), None)

    def _without_old_templates(self, launch: Launch, greeting: Hello) -> Report | None:
        """Have the server empty its template caches, if that may be all that it needs."""
        report, url = greeting.report, self.backend or ""
        assert report
        read_while_serving = {i.path for i in report.inputs if i.kind is Kind.FILE and not i.kept}
        edited = {fault.path for fault in report.faults}
        if not edited or not edited <= read_while_serving:
            return None
        workers = Server(url, launch=launch, greeting=greeting).workers()
        if [process.pid for process in workers] != [report.pid]:
            return None  # no request can be aimed at each of the others
        answer = ask(url, self._config.root, Plan(hello=True, templates=tuple(edited)), 3)
        return answer.report if answer else None

    def _is_folder(self, relative: str) -> bool:
        return os.path.isdir(self._absolute(relative))

    def _is_gone(self, relative: str) -> bool:
        gone = not os.path.lexists(self._absolute(relative))
        return gone and names.suffix(relative) in names.PROGRAM_SUFFIXES

    def _is_noise(self, path: str) -> bool:
        """Whether the file is litter, or the log, which grows each time the server is asked."""
        status = disk.status_of(path)
        with contextlib.suppress(OSError):
            if status and any(os.path.samestat(status, os.fstat(n)) for n in (1, 2)):
                return True
        return names.is_litter(os.path.relpath(path, self._root))

    def _is_own_output(self, path: str) -> bool:
        is_data = names.is_data(os.path.relpath(path, self._root)) and path not in self._taken
        return is_data or self._is_noise(path)

    def _absolute(self, relative: str) -> str:
        return os.path.normpath(os.path.join(self._root, relative))

    def _site_packages(self) -> list[str]:
        """An install renames a folder there, which is enough to ask the server about."""
        if self._report is None:
            return []
        library = os.path.join(self._report.prefix, "lib")
        return [
            os.path.join(library, name, "site-packages")
            for name in disk.names_in(library)
            if name.startswith("python")
        ]

    def _follow_all(self, folders: Iterable[str], *, deep: bool = True) -> None:
        for folder in folders:
            self._follow(self._absolute(folder), recursive=deep)

    def _follow(self, folder: str, *, recursive: bool) -> None:
        # Each folder costs one of the user's 128 inotify instances. Polling covers the rest.
        if folder not in self._watched and len(self._watched) < 16:
            self._watched.add(folder)
            with contextlib.suppress(OSError):
                self._observer.schedule(self._handler, folder, recursive=recursive)

    def wait_for_quiet(self) -> None:
        """Let a burst of writes end. Stopping the old server has often taken that long."""
        deadline = time.monotonic() + _LONGEST_BURST
        while time.monotonic() < min(self._last_event + _QUIET, deadline):
            time.sleep(0.005)

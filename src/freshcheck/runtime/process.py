"""This process's one ledger, from its first entry to the stamp on each response.

It passes three points. It *begins* when freshcheck is attached or imported. The project is
*walked* when the app is handed to its server, or at once if the ledger began late. Boot *ends*
with the first request, so lifespan handlers and warm-ups count as boot.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from _thread import RLock
from collections.abc import Callable, Mapping
from typing import Any

from ..protocol import ENV_HEAL, ENV_LAUNCH, ENV_ROOT, ENV_SWITCH, Fault, Kind, state_of
from ..stamp import Stamp, State, rfc3339
from ..system import mailbox, root, walk
from ..system.globs import Patterns
from . import guard
from .inputs import configured, dotenv, links, native, shadows
from .inputs.copies import Copies
from .inputs.sources import Sources
from .inputs.unseen import Unseen
from .ledger import build, requests
from .ledger.ledger import Ledger
from .ledger.requests import ServedRequest
from .ledger.tracking import FaultTracker
from .observe import callers, engines
from .observe.files import Observer
from .observe.imports import Imports
from .zones import Zone, Zones

_current: Process | None = None


def is_switched_off() -> bool:
    return os.environ.get(ENV_SWITCH, "").strip().lower() in ("0", "false", "off", "no")


def begin(*, attached: bool = False, folder: str = "") -> Process:
    """The process's ledger, begun now if this is the first call."""
    global _current
    if _current is None:
        _current = Process(folder or os.environ.get(ENV_ROOT) or _own_root(), attached=attached)
        guard.quietly(_current.ledger, _current.start)
    return _current


def stop_if_unused() -> None:
    global _current
    if _current and not (_current.attached or _current.in_use):
        _current.stop()
        _current = None


def _own_root() -> str:
    """By the current folder, unless it is no project's and the app's own folder is."""
    try:
        starts = [os.getcwd()]
    except OSError:
        starts = [os.sep]
    nowhere = Zones(os.devnull, Patterns())
    for code, _ in callers.running_code():
        if os.path.isabs(code.co_filename) and nowhere.zone(code.co_filename) is Zone.OUTSIDE:
            starts.append(os.path.dirname(code.co_filename))
            break
    roots = (find(start) for find in (root.configured_root, root.git_root) for start in starts)
    return next(filter(None, roots), os.path.realpath(starts[0]))


class Process:
    def __init__(self, folder: str, *, attached: bool) -> None:
        self.attached = attached
        self.in_use = False
        self.service = ""  # its name, in a service or a worker
        inputs, ignore = root.input_globs(folder)
        self._inputs = Patterns(inputs)
        self.ledger = Ledger(Zones(folder, Patterns(ignore)))
        self.imports = Imports(self.ledger, heal=os.environ.get(ENV_HEAL) == "1")
        self.when_booted: list[Callable[[], None]] = []
        self.faults: tuple[Fault, ...] = ()
        self.shadowed: tuple[str, ...] = ()  # variables that hide a .env file's value
        self._unseen = Unseen(self.ledger)
        self.observer = Observer(self.ledger, self._unseen.program_started)
        self._lock = RLock()
        self._found: dict[str, str] = {}
        self._guessed: list[str] = []
        self._copies: Copies | None = None
        self._sources: Sources | None = None
        self._tree: walk.AppTree | None = None
        self._tracker: FaultTracker | None = None
        self._has_served = False
        self._logged: set[State] = set()
        self._stamp = Stamp(
            "0" * 32, rfc3339(time.time()), _new_id(), root.project_id(folder), State.UNKNOWN
        )
        self._stamped: tuple[Fault, ...] | None = None

    def start(self) -> None:
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)
        self.ledger.writes.hold_open_files()
        links.enter(self.ledger)
        self.imports.start()
        self.observer.start()
        self.imports.sweep()
        if not self.attached:
            self._walk_project()

    def stop(self) -> None:
        self.observer.stop()
        self.imports.stop()

    def app_loaded(self) -> None:
        self.in_use = True
        guard.quietly(self.ledger, self.ledger.settle_writes)
        self.ledger.writes.is_loading = False
        guard.quietly(self.ledger, self._walk_project)

    def request_began(self, source: Mapping[str, Any] | None) -> ServedRequest | None:
        """`source` is its ASGI scope or WSGI environ, or None if the app will not see it."""
        ledger = self.ledger
        if ledger.writes.unsettled(ledger.contents):
            requests.begin(None)  # what changed since the last request was not this one's doing
            guard.quietly(ledger, ledger.settle_writes)
        if engines.was_reset and not requests.is_any_running():
            guard.quietly(ledger, self.observer.after_django_reset)
        if source is not None and not self._has_served:
            self._has_served = True
            guard.quietly(ledger, _note_that_it_served)
        return requests.begin(source)

    def request_answered(self) -> None:
        ledger, caches = self.ledger, self.observer.caches
        if ledger.writes.unsettled(ledger.contents):
            guard.quietly(ledger, ledger.settle_writes)
        if (request := requests.current()) and request.is_open:
            if caches.routes:
                guard.quietly(ledger, caches.answered, request)
            request.close()

    def is_unserved(self) -> bool:
        try:
            return not (self._has_served or os.path.exists(_served_note()))
        except (KeyError, OSError):
            return False

    def end_boot(self, *, is_idle: bool = False) -> None:
        """`is_idle` is for a worker that has no job yet. It may be a pool's, and never get one."""
        if self.ledger.booting:
            with self._lock:
                if self.ledger.booting:
                    guard.quietly(self.ledger, self._seal)
                    self.ledger.booting, self.ledger.booted_at = False, time.time()
        while self.when_booted and not is_idle:
            with contextlib.suppress(IndexError):  # another thread took it
                guard.quietly(self.ledger, self.when_booted.pop())

    def stamp(self, *, full: bool = False) -> Stamp:
        """The stamp for a response that is ready now. This never raises."""
        with self._lock:
            faults = guard.quietly(self.ledger, self._check, full)
            if faults is None:
                faults = tuple(self.ledger.lasting.values())
            if faults is self._stamped:
                return self._stamp
            self._stamped = self.faults = faults
            files = tuple(fault.path for fault in faults)
            self._stamp = stamp = self._stamp._replace(state=state_of(faults), files=files)
        self._log(stamp, faults)
        return stamp

    def _walk_project(self) -> None:
        if self._copies:
            return
        ledger = self.ledger
        found = walk.app_tree(ledger.zones.root, ledger.zones.ignore)
        loaded = {ledger.zones.relative(p) for p in list(ledger.contents) if ledger.has_loaded(p)}
        sources = found.sources()
        self._found = dict.fromkeys(sources, "")
        self._found |= walk.digests(ledger.zones.root, [s for s in sources if s not in loaded])
        self._copies, self._sources = Copies(ledger, found), Sources(ledger, found)
        self._tree = found
        if not self.attached:
            from .late.guesses import Guesses  # needs `ast`, which an attached server is spared

            guesses = Guesses(ledger, found)
            guesses.enter()
            self._guessed = guesses.read_at_boot
        dotenv.enter(ledger)
        configured.enter(ledger, self._inputs)

    def _seal(self) -> None:
        ledger = self.ledger
        ledger.settle_writes()
        self._walk_project()
        self._sweep()
        dotenv.check_inherited(ledger)
        self.shadowed = dotenv.check_shadowed(ledger)
        imported = [
            holder.at
            for entry in list(ledger.contents.values())
            if entry.kind is Kind.MODULE
            for holder in list(entry.holders.values())
        ]
        loaded = rfc3339(max(imported)) if imported else self._stamp.loaded
        digest = build.of_ledger(ledger, self._found, set(self._guessed))
        self._stamp = self._stamp._replace(build=digest, loaded=loaded)
        self._found = {}

    def _sweep(self) -> None:
        self.imports.sweep()
        if self._copies and self._tree:
            self._copies.check(self.imports.loaded(self._copies.names))
            native.enter_mapped(self.ledger)
            self._unseen.enter(self._tree)
            shadows.enter(self.ledger)

    def _check(self, full: bool) -> tuple[Fault, ...]:
        if full or len(sys.modules) != self.imports.count:
            self._sweep()
        if self._tracker is None:
            self._tracker = FaultTracker(self.ledger, self._entered)
        return self._tracker.faults(full=full)

    def _entered(self, path: str) -> None:
        if self._sources:
            self._sources.enter(path)

    def _log(self, stamp: Stamp, faults: tuple[Fault, ...]) -> None:
        if stamp.state is State.FRESH:
            self._logged.clear()
        elif stamp.state not in self._logged:
            self._logged.add(stamp.state)
            import logging

            more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
            logging.getLogger("freshcheck").warning(
                "freshcheck: this process is %s: %r %s%s",
                *(stamp.state.value, faults[0].path, faults[0].reason, more),
            )

    def _forked(self) -> None:
        # The lock may belong to a thread that the child does not have, and reading the parent's
        # event queue would take events from the parent.
        self._lock = RLock()
        if self._tracker:
            self._tracker.close()
        self._tracker = self._stamped = None
        self._stamp = self._stamp._replace(boot=_new_id())


def _served_note() -> str:
    """Raises KeyError in a server that freshcheck did not launch."""
    name = os.environ[ENV_LAUNCH] + mailbox.SERVED
    return os.path.join(mailbox.user_box(), name)


def _note_that_it_served() -> None:
    with contextlib.suppress(KeyError, OSError):
        mailbox.post(_served_note(), "")


def _new_id() -> str:
    return os.urandom(8).hex()

"""Sees the files that the process opens, looks for, lists and writes.

An audit hook sees every open and listing, however the function was imported. Asking whether a
file exists raises no audit event, so the three calls that do it are wrapped as well. So are
`os.open`, whose event leaves out the folder that `dir_fd` names, and `os.readlink`.
"""

from __future__ import annotations

import contextlib
import genericpath
import os
import sys
import time
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, FrameType
from typing import Any

from ...protocol import Kind
from ...system import disk, names, root
from ...system.products import installs
from .. import guard
from ..canary import tracing
from ..ledger import caches, requests
from ..ledger.entries import Grip, Scan
from ..ledger.ledger import IMPORTER, Ledger
from ..zones import Zone
from . import callers, engines, jinja
from .callers import Caller
from .lookups import Following, Lookup, OpenWrapper, beneath
from .rendered import RenderedOutput
from .scans import Scans

_MEASURING = frozenset({"genericpath", "getsize", "getmtime", "pathlib", "stat"})
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_ANSWER_LIMIT = 20_000


class Observer:
    def __init__(self, ledger: Ledger, on_program: Callable[[Any, Any], None]) -> None:
        """`on_program` hears the arguments and folder of each program that the boot runs."""
        self._ledger, self._on_program = ledger, on_program
        self._rendered = RenderedOutput(ledger)
        self._django_templates: set[str] = set()
        self._zones = ledger.zones
        self._scans = Scans(ledger)
        self.caches = caches.Caches(ledger)
        #: Whether a file was there. A handler may ask about the same thousand on every request.
        self._answers: dict[Hashable, bool] = {}
        self._wrapped: list[tuple[object, str, Lookup]] = []
        self._handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "os.listdir": self._list,
            "os.scandir": self._list,
            "glob.glob/2": lambda _, glob, recursive, root, *rest: self._glob(root or ".", glob),
            "pathlib.Path.glob": lambda _, folder, glob: self._glob(folder, glob),
            "pathlib.Path.rglob": lambda _, folder, glob: self._glob(folder, "**", glob),
            "os.rename": lambda _, old, new, *at: self._move(*map(beneath, (old, new), at)),
            "os.link": lambda _, old, new, *rest: self._write(new),
            "os.symlink": lambda _, old, new, *rest: self._write(new),
            "os.mkdir": lambda frame, path, mode, at: self._make_folder(frame, beneath(path, at)),
            "os.remove": lambda _, path, at: self._write(beneath(path, at)),
            "os.rmdir": lambda _, path, at: self._write(beneath(path, at)),
            "os.truncate": lambda _, path, length: self._write(path),
            "sqlite3.connect": lambda _, path: self._adopt(path),
            "ctypes.dlopen": lambda _, path: self._load(path, Kind.LIBRARY),
            "import": self._import,
            "subprocess.Popen": lambda frame, _, argv, folder, env: self._run(frame, argv, folder),
            "os.system": lambda frame, line: self._run(frame, line, None),
            "cpython.run_file": lambda _, path: self._load(path, Kind.MODULE),
        }

    def start(self) -> None:
        handlers, ledger, thread = self._handlers, self._ledger, guard.thread

        # This runs for every `id()` in the process, so the common case is one lookup.
        def hook(event: str, args: tuple[Any, ...]) -> None:
            if event in handlers and not thread.busy:
                # Two events for each import are of no interest, and there are thousands.
                if event == "import" and args[1] is None:
                    return
                if event == "open" and type(args[0]) is str and args[0].endswith(".pyc"):
                    return
                guard.quietly(ledger, handlers[event], sys._getframe().f_back, *args)

        sys.addaudithook(hook)
        # Python 3.10's pathlib keeps a reference of its own.
        accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)
        for owner, name in ((os, "stat"), (os, "lstat"), (os, "access"), (accessor, "stat")):
            if owner is not None:
                measured = self._measured if name == "stat" else None
                lookup = Lookup(getattr(owner, name), self._looked_for, ledger, measured)
                self._wrap(owner, name, lookup)
        self._wrap(os, "open", OpenWrapper(os.open, self._open_beneath, ledger))
        self._wrap(os, "readlink", Following(os.readlink, self._followed, ledger))
        # On Windows, from Python 3.12, these ask the system directly and never call `os.stat`.
        for name in ("exists", "lexists", "isfile", "isdir"):
            native, plain = getattr(os.path, name), getattr(genericpath, name, None)
            if plain and isinstance(native, BuiltinFunctionType):
                setattr(os.path, name, plain)

    def tell(self, event: str, listener: Callable[..., None], undo: contextlib.ExitStack) -> None:
        """Until `undo` closes, also pass the arguments of this audit event to `listener`."""
        if (handler := self._handlers.get(event)) is None:
            return

        def both(frame: FrameType | None, *args: Any) -> None:
            listener(*args)
            handler(frame, *args)

        self._handlers[event] = both
        undo.callback(self._handlers.update, {event: handler})

    def _wrap(self, owner: object, name: str, lookup: Lookup) -> None:
        setattr(owner, name, lookup)
        self._wrapped.append((owner, name, lookup))

    def stop(self) -> None:
        """An audit hook cannot be removed, only left with nothing to do."""
        self._handlers.clear()
        for owner, name, lookup in self._wrapped:
            if getattr(owner, name) is lookup:
                setattr(owner, name, lookup.__wrapped__)

    def _path(self, target: object) -> str | None:
        if not isinstance(target, (str, bytes, os.PathLike)):
            return None
        try:
            path = os.path.abspath(os.fsdecode(target))
        except (OSError, TypeError):
            return None
        return path if "\0" not in path and self._zones.counts(path) else None

    def _identify(self, frame: FrameType | None) -> Caller | None:
        caller = callers.identify(frame, self._zones)
        if caller and caller.nameless and self._grip(caller) is Grip.KEPT:
            # Or any later read through the same engine or thread pool would vouch for this one.
            return caller._replace(site=(caller.site, Grip.KEPT))
        return caller

    def _grip(self, caller: Caller) -> Grip:
        if self._ledger.booting or caller.importing:
            return Grip.KEPT
        return Grip.PASSING if caller.file_server else Grip.MAYBE

    def _open(self, frame: FrameType | None, target: object, mode: object, flags: int) -> None:
        if (path := self._path(target)) is None:
            return
        if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self._read(frame, path)
        if flags & _WRITING:
            self._ledger.stores.will_write(path)
            self._ledger.will_write(path, replaces=bool(flags & (os.O_TRUNC | os.O_EXCL)))

    def _open_beneath(self, frame: FrameType | None, name: object, at: object, flags: int) -> None:
        self._open(frame, beneath(name, at), None, flags)

    def _read(self, frame: FrameType | None, path: str) -> None:
        caller = self._identify(frame)
        if caller is None:
            if self._is_metadata_in_use(frame, path):
                grip = Grip.KEPT if self._ledger.booting else Grip.MAYBE
                self._ledger.take(path, Kind.FILE, ("metadata", grip), grip)
            return
        if caller.finder and path.endswith((".py", ".pyc")):
            return
        request = requests.current()
        if caller.package in ("anyio", "starlette") and request and path in request.static:
            caller = caller._replace(file_server=True)
        if caller.package == "jinja2" and jinja.is_held_by_an_importer(frame):
            self._ledger.linger(path, caller.site)
        digest = self._ledger.disk.digest(path)
        if digest == disk.ABSENT:
            self._miss(path, caller)
        elif digest != disk.SPECIAL:
            self._take(path, caller, digest)
            self._note_reader(path, caller)
            self._note_in_the_trace(path, caller)

    def _is_metadata_in_use(self, frame: FrameType | None, path: str) -> bool:
        """Whether it is a version that the project asks for, or the project's own entry points."""
        folder, name = os.path.split(path)
        if name == installs.ENTRY_POINTS:
            return installs.manifest_of(folder, self._zones.root) is not None
        return name in ("METADATA", "PKG-INFO") and callers.asks_for_metadata(frame, self._zones)

    def _take(self, path: str, caller: Caller, digest: str) -> None:
        grip = self._grip(caller)
        if grip is Grip.MAYBE and "gettext" in caller.through:
            caller = caller._replace(site="gettext")  # it has one cache, whoever asks
        elif grip is Grip.MAYBE and not caller.engine:
            request = requests.current(pooled=caller.pooled)
            self._ledger.release(path, caller.site)  # it may have looked, and found nothing
            self.caches.read(
                path, caller.site, digest, caches.asked(caller.frames, request), request
            )
            return
        if caller.engine and grip is Grip.MAYBE:
            self._rendered.loading(path, digest)
        if caller.engine and caller.package == "django":
            engines.watch_django_resets()
            if path in self._ledger.contents:
                self._release_from_django(path)
            self._django_templates.add(path)
        self._ledger.take(path, Kind.FILE, caller.site, grip, digest)

    def after_django_reset(self) -> None:
        """Let go of the edited templates that Django has dropped. Call between two requests."""
        engines.was_reset = False
        for path in list(self._django_templates):
            entry, digest = self._ledger.contents.get(path), self._ledger.disk.digest(path)
            if entry and entry.outdated(digest):
                self._rendered.loading(path, digest)
                self._release_from_django(path)

    def _release_from_django(self, path: str) -> None:
        for name in engines.django_caches_without(path):
            self._ledger.release(path, ("django", name))

    def _looked_for(self, frame: FrameType | None, target: object, found: bool) -> None:
        question = None if self._ledger.booting else _question(frame, target)
        if self._answers.get(question) is found:
            return
        path = self._path(target)
        if path is None or self._zones.zone(path) is Zone.DEPENDENCY:
            return
        caller = self._identify(frame)
        if caller is None or caller.finder:
            return
        if question and caller.own and len(self._answers) < _ANSWER_LIMIT:
            self._answers[question] = found
        if not found:
            self._miss(path, caller)
            return
        if caller.package == "starlette" and (request := requests.current()):
            request.static.add(path)
            if caller.file_server and os.path.isfile(path):  # it is opened after the stamp is made
                self._ledger.take(path, Kind.FILE, "starlette", Grip.PASSING)
        entry = self._ledger.contents.get(path)
        last = entry.holders.get(caller.site) if entry else None
        if last and last.digest not in (disk.ABSENT, disk.PRESENT):
            return  # a template engine asks and reads at one site, and only a read renews it
        if last or (caller.own and not names.is_data(self._zones.relative(path))):
            self._ledger.take(path, Kind.FILE, caller.site, self._grip(caller), disk.PRESENT)

    def _measured(self, frame: FrameType | None, target: object) -> None:
        """A size or a time that was taken at boot stands for the content, as in a cache key."""
        path = self._path(target)
        if path is None or self._zones.zone(path) is not Zone.PROJECT:
            return
        caller = self._identify(frame)
        # Mako, given a module folder, opens only what it compiled on an earlier boot.
        if caller and (caller.own or caller.package == "mako") and caller.through <= _MEASURING:
            digest = self._ledger.disk.digest(path)
            if digest != disk.SPECIAL and not names.is_data(self._zones.relative(path)):
                self._ledger.take(path, Kind.FILE, caller.site, Grip.KEPT, digest)

    def _followed(self, frame: FrameType | None, target: object) -> None:
        link = self._path(target)
        if link and self._zones.zone(link) is not Zone.DEPENDENCY and self._identify(frame):
            self._ledger.follow(link, Grip.KEPT)

    def _miss(self, path: str, caller: Caller) -> None:
        ours = self._zones.zone(path) is Zone.PROJECT or caller.own or self._is_env_above(path)
        if not ours or caller.file_server or names.is_data(os.path.basename(path)):
            return
        # `realpath` tries a path in order to spell it, not to use it.
        if "realpath" not in caller.through and self._ledger.disk.digest(path) == disk.ABSENT:
            self._ledger.take(path, Kind.FILE, caller.site, self._grip(caller), disk.ABSENT)
            self._note_reader(path, caller)

    def _note_reader(self, path: str, caller: Caller) -> None:
        """A template engine may compile into a folder, but what it reads is never its own."""
        if self._ledger.knows(path):
            self._ledger.stores.read(path, "" if caller.own or caller.engine else caller.package)

    def _note_in_the_trace(self, path: str, caller: Caller) -> None:
        """Beyond the project, only a cache that the app or one of its libraries keeps is noted."""
        trace, ledger = tracing.active(), self._ledger
        if trace is None or caller.engine or caller.importing or not ledger.knows(path):
            return
        is_a_cache = path in ledger.writes.paths or ledger.stores.holds(path)
        if is_a_cache or self._zones.zone(path) is Zone.PROJECT:
            trace.opened[self._zones.relative(path)] = None

    def _is_env_above(self, path: str) -> bool:
        """A repository with several projects often has one .env at its top."""
        top = root.git_root(self._zones.root) if names.holds_variables(path) else None
        return top is not None and path.startswith(top + os.sep)

    def _list(self, frame: FrameType | None, target: object) -> None:
        if frame and frame.f_code.co_filename == "<frozen importlib._bootstrap_external>":
            return  # the import system's; `identify` would say so too, at ten times the price
        if isinstance(target, int):
            target = disk.path_of(target) or target
        folder = self._path("." if target is None else target)
        zone = self._zones.zone(os.path.join(folder, "")) if folder else Zone.SYSTEM
        if folder is None or zone in (Zone.DEPENDENCY, Zone.SYSTEM):
            return
        caller = self._identify(frame)
        if caller is None or caller.finder or caller.file_server:
            return
        if caller.own or zone is Zone.PROJECT or "pkgutil" in caller.through:
            found = disk.names_in(folder)
            matches = self._scans.matcher(folder, found, caller)
            scan = Scan(found, matches, self._grip(caller), time.time())
            self._ledger.scan(folder, caller.site, scan)
            self._note_reader(folder, caller)

    def _glob(self, *parts: Any) -> None:
        self._scans.announce(os.path.abspath(os.path.join(*map(os.fsdecode, parts))))

    def _write(self, *targets: object) -> None:
        for path in filter(None, map(self._path, targets)):
            self._ledger.will_write(path, replaces=True)

    def _make_folder(self, frame: FrameType | None, target: object) -> None:
        self._write(target)
        folder = self._path(target)
        caller = self._identify(frame) if folder else None
        if folder and caller and caller.code and not caller.own and self._may_be_a_store(folder):
            self._ledger.stores.made(folder, caller.package)

    def _may_be_a_store(self, folder: str) -> bool:
        """Not the root, a folder above it, or one that holds code."""
        if (self._zones.root + os.sep).startswith(os.path.join(folder, "")):
            return False
        return not any(name.endswith(".py") for name in disk.names_in(folder))

    def _move(self, old: object, new: object) -> None:
        self._write(old, new)
        source, target = self._path(old), self._path(new)
        if source and target and os.path.isdir(source):
            self._ledger.writes.move_folder(source, target)

    def _adopt(self, target: object) -> None:
        if isinstance(target, str) and target.startswith("file:"):
            target = target[5:].partition("?")[0]
        path = self._path(target) if target else None
        if path and path != self._zones.root and self._zones.zone(path) is Zone.PROJECT:
            self._ledger.writes.adopt(path)

    def _run(self, frame: FrameType | None, argv: object, folder: object) -> None:
        caller = self._identify(frame) if self._ledger.booting else None
        if caller and caller.own:
            self._on_program(argv if isinstance(argv, (list, tuple)) else [argv], folder)

    def _import(self, frame: FrameType | None, name: str, extension: object, *rest: object) -> None:
        if extension is not None:
            self._load(extension, Kind.LIBRARY)

    def _load(self, target: object, kind: Kind) -> None:
        path = self._path(target)
        if path is None or disk.status_of(path) is None:
            return
        if self._zones.zone(path) is Zone.DEPENDENCY:
            self._ledger.depend(path)
        elif not self._ledger.has_loaded(path):
            # Opening a library a second time returns the copy that is already mapped.
            self._ledger.take(path, kind, IMPORTER, Grip.KEPT)


def _question(frame: FrameType | None, target: object) -> Hashable:
    """Equal when the same stack asks about the same file. None if that cannot be told."""
    try:
        name = os.fspath(target)  # type: ignore[call-overload]
        return name, name[:1] == "/" or os.getcwd(), callers.stack_key(frame)
    except (OSError, TypeError):
        return None

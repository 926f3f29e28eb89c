"""Canaries that fire when the work reads a changed declaration or file.

The source only says which expressions may read a declaration. Here the live objects say whether
one did, so that a name in common fires nothing. A read during an import or Django's system checks
is loading, and no use. Nor is a read of what a test has put in the declaration's place.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterable, Mapping
from importlib.machinery import SourceFileLoader
from types import FrameType, ModuleType
from typing import Any

from ...protocol import FILE, INSTANCE, SETTING, Anchor, Mark
from .. import guard
from ..import_hooks import when_imported
from ..zones import Zones
from . import instances, patching, tracing

_MISSING = object()

_armed: ReadCanaries | None = None


class _Declared:
    """A declaration in the live process. A mark names it in its block, as `PATH:Class.name`."""

    def __init__(self, mark: Mark, zones: Zones) -> None:
        path, _, dotted = mark.block.rpartition(":")
        *self.classes, self.name = dotted.split(".")
        self.is_an_attribute = mark.node == "Attribute"
        self._file = os.path.realpath(zones.absolute(path))
        self.is_overridden = False  # in Flask's config, by another module
        self._originals: list[object] = []  # its value after each import of its module
        self._modules: dict[str, bool] = {}  # by a module's `__file__`

    def is_in(self, namespace: Mapping[str, Any]) -> bool:
        """Whether these are the globals of the module that declares it."""
        file = namespace.get("__file__")
        if type(file) is not str:
            return False
        if file not in self._modules:
            has_its_name = os.path.basename(file) == os.path.basename(self._file)
            self._modules[file] = has_its_name and os.path.realpath(file) == self._file
        return self._modules[file]

    def scope(self) -> Mapping[str, Any]:
        """The names of the module or the class that declares it."""
        for module in list(sys.modules.values()):
            if type(module) is ModuleType and self.is_in(vars(module)):
                found: Mapping[str, Any] = vars(module)
                for name in self.classes:
                    found = getattr(found.get(name), "__dict__", {})
                return found
        return {}

    def current(self) -> object:
        """A pydantic field, for one, has no value in its class."""
        return self.scope().get(self.name, _MISSING)

    def note_its_value(self) -> None:
        self._originals.append(self.current())

    def is_value(self, value: object) -> bool:
        known = self._originals or [self.current()]
        return any(value is each for each in known)

    def is_replaced_by(self, value: object) -> bool:
        """Whether that is another value than the declaration gave it, as when a test patches it."""
        return bool(self._originals) and not self.is_value(value)

    def is_owned_by(self, owner: object) -> bool:
        """Whether `owner.name` is this declaration, and not an override or a namesake."""
        if type(owner) is ModuleType:
            return not self.classes and self.is_in(vars(owner))
        kind: Any = owner if issubclass(type(owner), type) else type(owner)
        for base in kind.__mro__ if self.classes else ():
            module = sys.modules.get(base.__module__)
            is_namesake = base.__qualname__ == ".".join(self.classes)
            if is_namesake and module and self.is_in(vars(module)):
                return True
            if self.name in vars(base) or self.name in vars(base).get("__annotations__", ()):
                return False
        return False

    def is_copied_to(self, settings: Mapping[str, Any]) -> bool:
        """Whether the settings took all the upper-case names of its scope, and hold its value."""
        scope = self.scope()
        if not all(name in settings for name in scope if name.isupper()):
            return False
        return self.name in scope and self.is_value(settings[self.name])


class ReadCanaries:
    def __init__(self, marks: Mapping[int, Mark], zones: Zones) -> None:
        self.declared: dict[int, _Declared] = {}
        self.files: dict[str, int] = {}
        self._settings: dict[str, list[int]] = {}
        self._classes: list[int] = []
        self._undo = contextlib.ExitStack()
        for number, mark in marks.items():
            if mark.node == FILE:
                self.files[os.path.realpath(zones.absolute(mark.path))] = number
            elif mark.anchor is Anchor.READ:
                self.declared[number] = _Declared(mark, zones)
                if mark.node == SETTING:
                    self._settings.setdefault(self.declared[number].name, []).append(number)
                elif mark.node == INSTANCE:
                    self._classes.append(number)

    def arm(self) -> None:
        global _armed
        _armed = self
        if self.declared:
            self._watch_declaring_modules()
        if self._classes:
            for module in list(sys.modules.values()):
                if type(module) is ModuleType:
                    self._watch_classes(vars(module))
        if self.files:
            _watch_opens()
        if self._settings:
            _watch_imports()
            for name in _SETTINGS.keys() & sys.modules.keys():
                _patch_settings(name, sys.modules[name])

    def _watch_declaring_modules(self) -> None:
        """Note each declaration's value as its module ends, if that is yet to be imported."""
        execute = SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            execute(loader, module)
            for declared in self.declared.values():
                if _quietly(declared.is_in, vars(module)):
                    declared.note_its_value()
            if _armed is self:
                self._watch_classes(vars(module))

        patching.replace(self._undo, SourceFileLoader, "exec_module", exec_module)

    def _watch_classes(self, namespace: Mapping[str, Any]) -> None:
        """Those of the marked classes that this module declares."""
        for number in self._classes:
            declared = self.declared[number]
            kind: Any = namespace.get(declared.name)
            if issubclass(type(kind), type) and _quietly(declared.is_in, namespace):
                instances.listen(self._undo, kind, functools.partial(_instance_read, number))

    def disarm(self) -> None:
        global _armed
        _armed = None
        self._undo.close()

    def patch_django(self, conf: Any) -> None:
        original = conf.LazySettings.__getattribute__

        def get(settings: Any, name: str) -> Any:
            if name in self._settings:
                wrapped = original(settings, "_wrapped")
                module = sys.modules.get(getattr(wrapped, "SETTINGS_MODULE", None) or "")
                if module:
                    self._setting_read(name, vars(module), sys._getframe(1))
            return original(settings, name)

        patching.replace(self._undo, conf.LazySettings, "__getattribute__", get)

    def patch_flask(self, module: Any) -> None:
        def noting(original: Any) -> Any:
            def get(config: Any, name: Any, *default: Any) -> Any:
                if name in self._settings:
                    self._setting_read(name, dict(config), sys._getframe(1))
                return original(config, name, *default)

            return get

        for method in ("__getitem__", "get"):
            ours = noting(getattr(module.Config, method))
            patching.replace(self._undo, module.Config, method, ours)

        def set_item(config: dict[str, Any], name: str, value: Any) -> None:
            self._settings_written([name], sys._getframe(1))
            dict.__setitem__(config, name, value)

        def update(config: dict[str, Any], *args: Any, **kwargs: Any) -> None:
            values = dict(*args, **kwargs)
            self._settings_written(values, sys._getframe(1))
            dict.update(config, values)

        if "__setitem__" not in vars(module.Config):
            patching.replace(self._undo, module.Config, "__setitem__", set_item)
            patching.replace(self._undo, module.Config, "update", update)

    def _settings_written(self, names: Iterable[str], writer: FrameType) -> None:
        for number in (number for name in names for number in self._settings.get(name, ())):
            declared = self.declared[number]
            declared.is_overridden = not _quietly(declared.is_in, writer.f_globals)

    def _setting_read(self, name: str, settings: Mapping[str, Any], reader: FrameType) -> None:
        # A debug page reads every setting, and names none of them.
        is_named = name in reader.f_code.co_names or name in reader.f_code.co_consts
        if not (is_named and tracing.active()) or _is_loading(reader):
            return
        for number in self._settings[name]:
            declared = self.declared[number]
            if declared.classes == ["config"]:  # as in `app.config["X"] = 1`
                is_the_one = not declared.is_overridden
            else:
                is_the_one = _quietly(declared.is_copied_to, settings)
            if is_the_one:
                tracing.fire(number)


_SETTINGS = {"django.conf": ReadCanaries.patch_django, "flask.config": ReadCanaries.patch_flask}


def read(number: int, value: Any) -> Any:
    """Called with the value of a marked name, or with the object before a marked attribute."""
    trace, declared = tracing.active(), _armed.declared.get(number) if _armed else None
    if trace is None or declared is None or trace.runs.get(number, 0) > 1:
        return value
    reader = sys._getframe(1)
    if declared.is_an_attribute:
        is_the_one = _quietly(declared.is_owned_by, value)
        is_the_one = is_the_one and not declared.is_replaced_by(declared.current())
    else:
        is_the_one = _quietly(declared.is_in, reader.f_globals)
        is_the_one = is_the_one and not declared.is_replaced_by(value)
        is_the_one = is_the_one or _quietly(declared.is_value, value)
    if is_the_one and not _is_loading(reader):
        tracing.fire(number)
    return value


def _quietly(question: Any, argument: object) -> bool:
    """Unseen by the ledger. An object that cannot be asked is not the declaration."""
    was_busy, guard.thread.busy = guard.thread.busy, True
    try:
        return bool(question(argument))
    except Exception:
        return False
    finally:
        guard.thread.busy = was_busy


def _instance_read(number: int, reader: FrameType) -> None:
    trace = tracing.active()
    if trace and not trace.runs.get(number) and not _is_loading(reader):
        tracing.fire(number)


def _is_loading(frame: FrameType | None) -> bool:
    """Whether the work is in the middle of an import, or of Django's system checks."""
    while frame and frame.f_code is not tracing.run_in.__code__:
        module = frame.f_globals.get("__name__")
        if frame.f_code.co_name == "<module>" and module != "__main__":
            return True
        if module == "django.core.checks.registry":
            return True
        frame = frame.f_back
    return False


@functools.cache
def _watch_imports() -> None:
    for name in _SETTINGS:
        when_imported(name, functools.partial(_patch_settings, name))


def _patch_settings(name: str, module: Any) -> None:
    if _armed:
        with contextlib.suppress(AttributeError):  # it is half imported, or has changed
            _SETTINGS[name](_armed, module)


@functools.cache
def _watch_opens() -> None:
    sys.addaudithook(_opened)


def _opened(event: str, arguments: tuple[Any, ...]) -> None:
    canaries = _armed
    if event != "open" or canaries is None or guard.thread.busy or not tracing.active():
        return
    target, _, flags = arguments
    if flags & os.O_WRONLY or not isinstance(target, (str, bytes, os.PathLike)):
        return
    opener = sys._getframe().f_back

    def fire_if_marked(path: Any) -> None:
        number = canaries.files.get(os.path.realpath(os.fsdecode(path)))
        if number is not None and not _is_loading(opener):
            tracing.fire(number)

    _quietly(fire_if_marked, target)

"""What the process may have read, looked for or scanned before the middleware was imported.

A guess can only make the state `unknown`. It errs on that side for settings, for data and for
whatever the source names, and stays quiet about the rest.
"""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice

from ...protocol import Kind
from ...system import disk, names, start_time, walk
from ...system.disk import names_in
from ..ledger.entries import DOUBTFUL, Grip, Scan
from ..ledger.ledger import GUESS, Ledger
from ..observe import callers, engines
from ..zones import Zone
from .mentions import SCANS, WRITES, Mentions

# Frameworks import these by name, or scan for them, with no word of it in the project's source.
_CONVENTIONAL = frozenset({"admin.py", "apps.py", "models.py", "gunicorn.conf.py"})
_SCANNED = frozenset({"templatetags", "plugins"})
# Without one of these, a scan cannot turn a file that it finds into a module.
_IMPORTING = (
    "import_module", "__import__", "importlib", "import_string", "exec", "runpy", "imp", "pkgutil",
    "scan", "discover", "autodiscover",
)  # fmt: skip
# A module that is loaded by its path leaves no trace in `sys.modules`.
_LOADING_BY_PATH = ("spec_from_file_location", "SourceFileLoader", "run_path", "exec")
_READS = frozenset({"open", "read", "read_text", "read_bytes"})
# The app reads these only if its source says so: they are served, rendered or compiled.
_SELDOM_READ = names.TEMPLATE_SUFFIXES | names.ASSET_SUFFIXES | names.PROGRAM_SUFFIXES | {
    ".pyi", ".sh", ".ipynb", ".po",
}  # fmt: skip
_CHORES = frozenset({"Makefile", "Procfile", "justfile", "MANIFEST.in", "CODEOWNERS", "py.typed"})
# Each guess is hashed at boot, and a project may hold a data set.
_OPAQUE_LIMIT, _OPAQUE_SIZE = 300, 256 * 1024
# A template pulls in others, which the source never names.
_RENDERS_AT_IMPORT = re.compile(rb"^\w+ = .*\b(get_template|render\w*)\(", re.MULTILINE)
# What is left of a name such as f"{language}.txt", "%s.sql" or name + ".md".
_COMPUTED = re.compile(r"(?:^|.*(?:\}|%s)[\w.-]*)(\.\w+)")


class Guesses:
    def __init__(self, ledger: Ledger, found: walk.AppTree) -> None:
        self._ledger, self._zones, self._found = ledger, ledger.zones, found
        early = [path for path, entry in ledger.contents.items() if entry.kind is Kind.MODULE]
        self._early = {self._zones.relative(path) for path in early}
        stack = [
            (code, os.path.abspath(code.co_filename), line)
            for code, line in callers.running_code()
            if self._zones.zone(os.path.abspath(code.co_filename)) in (Zone.PROJECT, Zone.OUTSIDE)
        ]
        reached = {path: line for code, path, line in stack if code.co_name == "<module>"}
        self._mentions = Mentions(early, reached, {code.co_name for code, _, _ in stack})
        self._scanning = self._mentions.contain(*SCANS)
        self._loading = self._scanning and self._mentions.contain(*_IMPORTING)
        self._by_path = self._mentions.contain(*_LOADING_BY_PATH)
        self._rendering = self._mentions.match(_RENDERS_AT_IMPORT)
        folders, self._rendered = engines.django_templates()
        self._template_folders = tuple(os.path.join(os.path.abspath(f), "") for f in folders)
        self._scanned: set[str] = set()
        self._computed: set[str] = set()  # the suffixes of names that boot-time code put together
        #: The guessed files that the source shows were read at boot. They belong in the build.
        self.read_at_boot: list[str] = []

    def enter(self) -> None:
        started, words = start_time.own().at, self._mentions.words()
        self._scanned = {
            folder
            for folder in self._found.folders
            if names.base(folder[:-1]) in words and self._is_scanned(folder[:-1])
        }
        suffixes = {names.suffix(path) for path in self._found.files}
        self._computed = {
            match[1]
            for match in filter(None, map(_COMPUTED.fullmatch, words))
            if match[1] in suffixes and self._mentions.calls_at_boot(match[0])
        }
        # gettext keeps each catalog that it has read.
        for _, catalog in list(getattr(sys.modules.get("gettext"), "_translations", ())):
            if self._zones.counts(catalog):
                self._ledger.take(catalog, Kind.FILE, "gettext", Grip.MAYBE)
        opaque = set(islice(filter(self._is_small_and_opaque, self._found.files), _OPAQUE_LIMIT))
        for path in self._found.files:
            named = names.base(path) in words
            if path in self._early or self._is_unused_template(path):
                continue
            if path in opaque or self._may_be_read(path, named):
                self._enter_file(path, named, started)
        for absolute in self._outside_app_tree(words):
            if absolute not in self._ledger.contents and self._zones.counts(absolute):
                self._ledger.take(absolute, Kind.FILE, GUESS, Grip.GUESSED)
                self.read_at_boot.append(absolute)
        for folder, listed in self._found.folders.items():
            scan = Scan(listed, partial(self._may_be_sought, folder), Grip.GUESSED, time.time())
            self._ledger.scan(self._zones.absolute(folder), GUESS, scan)
        self._ledger.guess_stands = self._stands
        self._mentions.forget_sources()

    def _is_unused_template(self, path: str) -> bool:
        """Django says that it has not loaded it, and no boot-time code opened it by hand."""
        absolute = self._zones.absolute(path)
        if not absolute.startswith(self._template_folders) or absolute in self._rendered:
            return False
        is_template = names.suffix(path) in names.TEMPLATE_SUFFIXES
        if not (is_template or names.TEMPLATE_FOLDERS.intersection(path.split("/"))):
            return False
        name = names.base(path)
        if self._mentions.beside(name, _READS) and self._mentions.calls_at_boot(name) & _READS:
            return False
        return not self._in_scanned(path)

    def _is_scanned(self, folder: str) -> bool:
        return self._scanning and bool(self._mentions.calls_at_boot(names.base(folder)) & SCANS)

    def _outside_app_tree(self, words: set[str]) -> Iterator[str]:
        """Files in hidden folders or outside the root that the source or the launch points to."""
        root, parent = self._zones.root, os.path.dirname(self._zones.root)
        folders = [parent, *(os.path.join(parent, n) for n in names_in(parent) & words)]
        for folder, listed in self._found.folders.items():
            unvisited = (n for n in listed & words if f"{folder}{n}/" not in self._found.folders)
            folders += [self._zones.absolute(folder + name) for name in unvisited]
        named = [os.path.join(f, name) for f in folders for name in names_in(f) & words]
        for path in (*named, *map(os.path.expanduser, self._mentions.paths())):
            path = os.path.normpath(os.path.join(root, path))
            missed = _is_settings(path) and path.startswith(root + os.sep)
            if (missed or os.path.isfile(path)) and not names.is_data(os.path.basename(path)):
                calls = self._mentions.calls_at_boot(os.path.basename(path))
                if calls and not calls & WRITES and self._is_outside_app_tree(path):
                    yield path
        yield from self._dotenv_above()
        for text in (*sys.argv[1:], *os.environ.values()):
            path = os.path.abspath(text.rpartition("=")[2])
            if (_is_settings(path) or names.is_dotenv(path)) and os.path.isfile(path):
                yield path

    def _dotenv_above(self) -> Iterator[str]:
        """These loaders search upwards, and take the first `.env` that they meet."""
        folder = self._zones.root
        searched = self._mentions.contain("load_dotenv", "find_dotenv", "decouple")
        if searched or "FLASK_RUN_FROM_CLI" in os.environ:
            while ".env" not in names_in(folder) and folder != os.path.dirname(folder):
                folder = os.path.dirname(folder)
            if folder != self._zones.root and os.path.isfile(path := os.path.join(folder, ".env")):
                yield path

    def _is_small_and_opaque(self, path: str) -> bool:
        status = disk.status_of(self._zones.absolute(path)) if _is_opaque(path) else None
        return status is not None and status.st_size <= _OPAQUE_SIZE

    def _is_outside_app_tree(self, path: str) -> bool:
        folder, slash, _ = self._zones.relative(path).rpartition("/")
        return folder + slash not in self._found.folders

    def _enter_file(self, path: str, named: bool, started: float) -> None:
        absolute = self._zones.absolute(path)
        if os.path.isdir(absolute):  # a symlink, which the walk does not follow
            self._ledger.follow(absolute, Grip.GUESSED)
            return
        digest = None
        # Templates are named by the hundred, and parsing their views would slow the boot.
        if names.suffix(path) not in names.TEMPLATE_SUFFIXES | names.ASSET_SUFFIXES or not named:
            calls = self._mentions.calls_at_boot(names.base(path)) if named else frozenset()
            if (calls or self._in_scanned(path)) and not calls & WRITES:
                self.read_at_boot.append(absolute)
            if (disk.changed_at(absolute) or 0) > started and not calls & WRITES:
                digest = DOUBTFUL if calls or _is_settings(path) else None
        self._ledger.take(absolute, Kind.FILE, GUESS, Grip.GUESSED, digest)

    def _may_be_read(self, path: str, named: bool) -> bool:
        if names.is_litter(path) or names.is_test(path) or names.is_data(path):
            return False
        folder = path.rpartition("/")[0]
        in_named = bool(folder) and self._mentions.quote(names.base(folder))
        if names.is_dotenv(path):
            # The root's count in any case. A loader finds the others from the module that calls it.
            beside = any(module.startswith(folder + "/") for module in self._early)
            return bool(folder) and (beside or in_named)
        if path.endswith(".py") and self._may_be_run(folder):
            return True
        is_new = folder + "/" not in self._found.folders
        if in_named and (
            names.suffix(path) in self._computed or (is_new and self._is_scanned(folder))
        ):
            return not names.base(path).lower().startswith("readme")
        if self._in_scanned(path):
            return not path.endswith(".py") and not names.base(path).lower().startswith("readme")
        is_code_or_media = path.endswith(".py") or names.suffix(path) in names.MEDIA_SUFFIXES
        if is_code_or_media or names.is_doc(path) or names.is_tooling(path):
            return named and bool(self._mentions.calls_at_boot(names.base(path)))
        return named or _is_settings(path) or self._may_be_rendered(path)

    def _may_be_rendered(self, path: str) -> bool:
        return self._rendering and names.suffix(path) in names.TEMPLATE_SUFFIXES

    def _may_be_run(self, folder: str) -> bool:
        """Whether boot-time code may have loaded this folder's modules by their paths."""
        if not (self._by_path and folder):
            return False
        name = names.base(folder)
        calls = self._mentions.calls_at_boot(name)
        return name in _SCANNED or bool(calls & {*SCANS, *_LOADING_BY_PATH})

    def _in_scanned(self, path: str) -> bool:
        """Whether it lies in a scanned folder of data files, and not among modules."""
        return any(
            path.startswith(folder) and not self._modules_in(folder) for folder in self._scanned
        )

    def _may_be_sought(self, folder: str, name: str) -> bool:
        path = folder + name
        parents = path.split("/")[:-1]
        if any(walk.is_skipped("/".join(parents[: n + 1])) for n in range(len(parents))):
            return False
        if path in self._early or names.is_test(path) or os.path.isdir(self._zones.absolute(path)):
            return False
        if self._is_unused_template(path):
            found = False
        elif name.endswith(".py"):
            found = self._may_be_imported(folder, name) or self._may_be_run(path.rpartition("/")[0])
        else:
            found = self._may_be_read(path, self._mentions.quote(names.base(path)))
            entry = self._ledger.contents.get(self._zones.absolute(path))
            # A new file that a route has since read is in the ledger in its own right.
            found = found and (entry is None or self._stands(entry.path))
        self._mentions.forget_sources()
        return found

    def _may_be_imported(self, folder: str, name: str) -> bool:
        if names.is_tooling(folder + name):
            return False
        modules = self._modules_in(folder)
        # A scan for plugins would have left none of them unloaded.
        all_loaded = all(folder + module in self._early for module in modules)
        package = folder + "__init__.py" in self._early
        scanned = self._loading or folder in self._scanned or names.base(folder[:-1]) in _SCANNED
        if scanned and all_loaded and (modules or package or folder in self._scanned):
            return True
        if name in self._found.folders[folder]:
            return False
        if name in _CONVENTIONAL and (package or not folder):
            return True
        stem = name.partition("/")[0].removesuffix(".py")
        optional = self._mentions.contain("ImportError", "ModuleNotFoundError", "find_spec")
        return self._mentions.quote(name) or (optional and self._mentions.contain(stem))

    def _modules_in(self, folder: str) -> list[str]:
        listed = self._found.folders[folder]
        return [n for n in listed if n.endswith(".py") and n[0] != "_" and not names.is_aside(n)]

    def _stands(self, path: str) -> bool:
        """A read while serving explains the file, unless boot-time code used it as well."""
        calls = self._mentions.calls_at_boot(os.path.basename(path))
        self._mentions.forget_sources()
        relative = self._zones.relative(path)
        used = bool(calls and not calls & WRITES)
        return used or self._in_scanned(relative) or self._may_be_rendered(relative)


def _is_opaque(path: str) -> bool:
    """Whether its name gives no hint of its use, as with a key or a table of prices."""
    if names.is_aside(path) or names.is_data(path) or names.is_tooling(path):
        return False
    plain = not names.base(path).startswith(".") and names.base(path) not in _CHORES
    return plain and names.suffix(path) not in _SELDOM_READ | {".py", ".so", ".pyd", ".dylib"}


def _is_settings(path: str) -> bool:
    return names.suffix(path) in names.CONFIG_SUFFIXES

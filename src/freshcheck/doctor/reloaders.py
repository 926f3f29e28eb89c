"""Which inputs of the running app its own reloader would miss, and the flag that covers each.

Werkzeug's and Django's reloaders live in the server's process and are asked. The others live in
a parent, so their rules are applied to its command line.
"""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from ..protocol import Input, Kind, Report
from ..system import disk, names

WATCH = "freshcheck run --watch"


@dataclass(frozen=True)
class Gap:
    path: str
    reason: str
    fix: str


@dataclass(frozen=True)
class Reloader:
    name: str
    argv: Sequence[str]
    folder: Path
    report: Report

    def values(self, flag: str) -> list[str]:
        joined = [word.partition("=")[2] for word in self.argv if word.startswith(flag + "=")]
        pairs = zip(self.argv, self.argv[1:], strict=False)
        return joined + [value for word, value in pairs if word == flag]

    def absolute(self, path: str) -> Path:
        return Path(os.path.normpath(Path(self.report.root, path)))

    def spelled(self, path: Path) -> str:
        return os.path.relpath(path, self.folder)

    @property
    def preloads(self) -> bool:
        return self.name == "gunicorn" and ("--preload" in self.argv or self.sets("preload_app"))

    def sets(self, setting: str) -> bool:
        """Whether gunicorn's settings file turns this on."""
        for name in self.values("-c") or self.values("--config") or ["gunicorn.conf.py"]:
            if (self.folder / name).is_file():
                text = disk.read_text(str(self.folder / name))
                return bool(re.search(rf"^{setting}\s*=\s*True", text, re.M))
        return False


def identify(report: Report, argv: Sequence[str], folder: Path) -> Reloader | None:
    if report.reloader:
        return Reloader(report.reloader, argv, folder, report)
    programs = {os.path.basename(word) for word in argv[:4]}
    name = next((n for n in ("gunicorn", "hypercorn", "uvicorn", "fastapi") if n in programs), None)
    found = Reloader("uvicorn" if name == "fastapi" else name or "", argv, folder, report)
    reloads = "--reload" in argv or (name == "gunicorn" and found.sets("reload"))
    if name == "fastapi":
        reloads = reloads or ("dev" in argv and "--no-reload" not in argv)
    return found if name and reloads else None


def gaps(reloader: Reloader) -> Iterator[Gap]:
    rule = {"uvicorn": _uvicorn, "gunicorn": _gunicorn, "hypercorn": _hypercorn}.get(
        reloader.name, _asked
    )
    for taken in sorted(filter(_matters, reloader.report.inputs), key=lambda i: i.path):
        if (fix := rule(reloader, taken)) is not None:
            yield Gap(taken.path, _reason(taken), fix)


def _matters(taken: Input) -> bool:
    """Not the system's files, a guess at some far-off JSON, or a module that was merely tried."""
    if names.is_the_systems(taken.path):
        return False
    if taken.kind is Kind.MISSING:
        return taken.kept and names.suffix(taken.path) in names.CONFIG_SUFFIXES
    return not (taken.guessed and names.suffix(taken.path) not in names.CONFIG_SUFFIXES)


def _reason(taken: Input) -> str:
    if taken.kind is Kind.FILE:
        when = "read at boot" if taken.kept else "read while serving, and perhaps cached"
        return "perhaps read at boot" if taken.guessed else when
    return {
        Kind.MODULE: "imported while serving" if taken.late else "imported",
        Kind.LISTING: "a folder that is scanned for new files",
        Kind.MISSING: "looked for at boot, and not there yet",
    }.get(taken.kind, "loaded")


def _asked(reloader: Reloader, taken: Input) -> str | None:
    if taken.path in reloader.report.watched:
        return None
    path = reloader.spelled(reloader.absolute(taken.path))
    if taken.kind in (Kind.LISTING, Kind.MISSING):
        return WATCH
    if reloader.name == "werkzeug":
        return f"--extra-files {shlex.quote(path)}"
    return f"sender.extra_files.add(Path({path!r}).resolve()) in an autoreload_started receiver"


def _uvicorn(reloader: Reloader, taken: Input) -> str | None:
    path = reloader.absolute(taken.path)
    if taken.kind is Kind.LISTING:
        path /= "new" + (names.suffix(taken.digests[-1]) if taken.digests else ".py")
    folders = [Path(os.path.normpath(reloader.folder / d)) for d in reloader.values("--reload-dir")]
    fixes = []
    if not any(path.is_relative_to(folder) for folder in folders or [reloader.folder]):
        wanted = [*([] if folders else ["."]), reloader.spelled(path.parent)]
        fixes += [f"--reload-dir {shlex.quote(folder)}" for folder in wanted]
    includes = ["*.py", *reloader.values("--reload-include")]
    has_watchfiles = bool(
        glob.glob(f"{glob.escape(reloader.report.prefix)}/lib/*/site-packages/watchfiles")
    )
    new_file = taken.kind in (Kind.LISTING, Kind.MISSING)
    if not has_watchfiles and (path.suffix != ".py" or new_file):
        fixes.insert(
            0, "pip install watchfiles, then" if path.suffix != ".py" else "pip install watchfiles"
        )
    if not any(_includes(path, pattern) for pattern in includes):
        pattern = f"*{path.suffix}" if taken.kind is Kind.LISTING else path.name
        fixes.append(f"--reload-include {shlex.quote(pattern)}")
    for pattern in reloader.values("--reload-exclude"):
        if path.match(pattern) or path.is_relative_to(reloader.folder / pattern):
            fixes.append(f"drop --reload-exclude {shlex.quote(pattern)}")
    return " ".join(fixes).removesuffix(", then") or None


def _includes(path: PurePath, pattern: str) -> bool:
    """A hidden file is left out unless the pattern is for hidden files."""
    return path.match(pattern) and (not path.name.startswith(".") or pattern.startswith("."))


def _gunicorn(reloader: Reloader, taken: Input) -> str | None:
    path = reloader.absolute(taken.path)
    if taken.kind in (Kind.LISTING, Kind.MISSING):
        return WATCH
    extras = [reloader.folder / extra for extra in reloader.values("--reload-extra-file")]
    watched = taken.kind is Kind.MODULE or any(path.match(os.path.normpath(e)) for e in extras)
    fixes = ["drop --preload"] if reloader.preloads and not taken.late else []
    fixes += [] if watched else [f"--reload-extra-file {shlex.quote(reloader.spelled(path))}"]
    return ", ".join(fixes) or None


def _hypercorn(reloader: Reloader, taken: Input) -> str | None:
    """It watches what its parent imported with the app, and has no flag for more."""
    return None if taken.kind is Kind.MODULE and not taken.late else WATCH

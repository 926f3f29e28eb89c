"""Judges the changed migrations and models by what their framework says of them.

Whether a migration was edited after it was applied goes by file times when it is first seen
applied. From then on it goes by content, for as long as the database shows the same application.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import state
from ..change.reading import Change
from ..errors import UsageError
from ..system import disk, names, walk
from .migration_survey import Drift, Migration, Survey

# Asking costs a start of the app, which a file with no such word is spared.
_MAY_HAVE_MODELS = re.compile(r"(?i)model|column|table|mapped")
_REBUILD = "Run it again with --empty, which applies every migration anew, or with --reset."


@dataclass(frozen=True)
class Problem:
    path: str
    reason: str
    next: str
    is_model: bool = False
    is_only_on_a_copy: bool = False  # the database itself is as the migration leaves it

    def __str__(self) -> str:
        return f"{'A model in' if self.is_model else 'The migration'} {self.path} {self.reason}."


@dataclass(frozen=True)
class Standing:
    """How the database stands to a change."""

    problems: tuple[Problem, ...] = ()  # that the change is to blame for
    applied: frozenset[str] = frozenset()  # the changed migrations that it has as they are now
    untold: frozenset[str] = frozenset()  # those that it has in some form, or was stamped with
    notes: tuple[str, ...] = ()

    @property
    def is_behind(self) -> bool:
        """Whether the code runs on other tables than the change will leave it."""
        return not all(problem.is_only_on_a_copy for problem in self.problems)


def changed_in(change: Change) -> list[str]:
    changed = [file.path for file in change.files if file.migration and not file.removed]
    return [path for path in changed if not names.is_aside(path)]


def model_files(root: Path, change: Change) -> list[str]:
    """The changed files in which a model may have changed."""
    declared = (f.path for f in change.files if f.outside and not f.migration)
    python = (path for path in declared if names.is_python(path) and not names.is_aside(path))
    return [path for path in python if _MAY_HAVE_MODELS.search(disk.read_text(str(root / path)))]


def unapplied(survey: Survey) -> list[Problem]:
    """The project's own pending migrations."""
    own = (each for each in survey.migrations if not os.path.isabs(each.path))
    return [_unapplied(each) for each in own if not each.application]


def _unapplied(migration: Migration) -> Problem:
    step = f"Run `{migration.mend}`, or add --sandbox to apply it to a copy."
    return Problem(migration.path, f"is not applied to {migration.database}", step)


def judge(root: Path, change: Change, survey: Survey, *, on_a_copy: bool) -> Standing:
    # In a new project, with no commit and an empty database, no migration is anybody's edit.
    is_new = change.revision is None and not any(m.application for m in survey.migrations)
    changed = [] if is_new and not survey.errors else changed_in(change)
    modified = [path for path in changed if change.old_digest(path) not in (None, disk.ABSENT)]
    problems, applied = of_files(root, survey, changed, modified, on_a_copy=on_a_copy)
    models = model_files(root, change)
    for drift in survey.drifts:
        for path in [path for path in models if _is_to_blame(root, change, path, drift)][:1]:
            step = f"Run `{drift.mend}`, and apply the migration."
            problems.append(Problem(path, f"lacks its migration: {drift.what}", step, True))
    older = [m for m in survey.migrations if not m.application and m.path not in changed]
    listed = [*problems, *map(_unapplied, older)][:5]
    errors = (f"The migrations could not be checked. {error}" for error in survey.errors)
    notes = (*map(str, listed), *(() if survey.crash else errors))
    untimed = {each.path for each in survey.migrations if not each.is_timed}
    untold = frozenset(applied & untimed.difference(survey.ran))
    return Standing(tuple(problems), frozenset(applied - untold), untold, notes)


def of_files(
    root: Path,
    survey: Survey,
    changed: Collection[str],
    modified: Collection[str],
    *,
    on_a_copy: bool = False,
) -> tuple[list[Problem], set[str]]:
    """The problems of the `changed` migrations, and those that are applied as they are now.

    `modified` are those of them that the base has.
    """
    memory = _Memory(root, changed, on_a_copy)
    problems = []
    known = [each for each in survey.migrations if each.path in changed]
    for each in known:
        if not each.application:
            problems.append(_unapplied(each))
        elif each.path not in survey.ran and each.is_contradicted:
            reason = (
                f"was edited after {each.database} applied it, or was only stamped: the tables "
                "are not as it leaves them"
            )
            problems.append(Problem(each.path, reason, _REBUILD))
        elif each.path not in survey.ran and memory.was_edited(each, each.path in modified):
            reason = f"was edited after {each.database} applied it"
            problems.append(Problem(each.path, reason, _REBUILD))
    applied = {each.path for each in known}
    for path in (path for path in changed if path not in {each.path for each in known}):
        if survey.errors:
            problems.append(Problem(path, "may not be applied", f"Fix this: {survey.errors[0]}"))
        elif memory.was_reset_with(path):
            applied.add(path)
        elif path in modified:
            reason = "was edited, and nothing shows that the database has the new version"
            problems.append(Problem(path, reason, "Rebuild the database with --reset."))
    memory.save()
    return problems, applied - {problem.path for problem in problems}


def _is_to_blame(root: Path, change: Change, path: str, drift: Drift) -> bool:
    if not drift.name:
        return path in drift.files
    version = change.old_version(path)
    old = (version.content or b"") if version else b""
    lines = set(old.splitlines()) ^ set((disk.read(str(root / path)) or b"").splitlines())
    # A table's name may be its class's, in snake case.
    name = re.escape(drift.name).replace("_", "_?")
    return re.search(rf"(?i)\b{name}\b".encode(), b"\n".join(lines)) is not None


@contextlib.contextmanager
def resetting(root: Path, change: Change, ask: Callable[[], Survey]) -> Iterator[None]:
    """Around `reset`: record the changed migrations that it has applied anew.

    Django has a time for each, which needs no record. Of Alembic's, the database must show a new
    application. Only for a tool that cannot be asked is the command's word taken.
    """
    changed = changed_in(change)
    if not changed:
        yield
        return
    before = ask()
    with contextlib.ExitStack() as held:
        # While the old file is open, a new one cannot get its inode.
        files = {
            m.file: held.enter_context(open(m.file, "rb")) for m in before.migrations if m.file
        }
        yield
        after = ask()
        then = {(each.path, each.application) for each in before.migrations}
        kept = {name for name, file in files.items() if _is_same_file(name, file.fileno())}
    stayed = {
        each.path
        for each in after.migrations
        if each.is_timed or ((each.path, each.application) in then and each.file in ("", *kept))
    }
    if anew := [path for path in changed if path not in stayed and not after.errors]:
        _store(root, digests=_stored(root).get("digests", {}) | walk.digests(str(root), anew))


def _is_same_file(name: str, descriptor: int) -> bool:
    return os.path.exists(name) and os.path.samestat(os.stat(name), os.fstat(descriptor))


class _Memory:
    """What earlier commands saw of the changed migrations. Nothing is learnt from a copy."""

    def __init__(self, root: Path, changed: Collection[str], on_a_copy: bool) -> None:
        self._root, self._digests = root, walk.digests(str(root), list(changed))
        self._on_a_copy = on_a_copy
        self._stored = _stored(root) if changed else {}
        self._applied: dict[str, list[str]] = {}

    def was_reset_with(self, path: str) -> bool:
        then = self._stored.get("digests", {}).get(path)
        return then is not None and then == self._digests.get(path)

    def was_edited(self, migration: Migration, is_modified: bool) -> bool:
        path, digest = migration.path, self._digests.get(migration.path, "")
        seen = self._stored.get("applied", {}).get(path)
        if not migration.is_timed and self.was_reset_with(path):
            seen = [migration.application, digest]
        elif not (isinstance(seen, list) and self._is_the_same(migration, seen)):
            is_later = self._is_later(migration, is_modified)
            seen = [migration.application, "" if is_later else digest]
        self._applied.setdefault(path, seen)
        return seen[1:] != [digest]

    def _is_the_same(self, migration: Migration, seen: list[str]) -> bool:
        """Alembic's mark of an application also moves with a later migration, and in a copy."""
        may_have_moved = not migration.is_timed and (self._on_a_copy or not migration.is_head)
        return may_have_moved or seen[:1] == [migration.application]

    def _is_later(self, migration: Migration, is_modified: bool) -> bool:
        # Alembic keeps no time, so a change to a migration of the base counts as coming after.
        if not migration.is_timed and (is_modified or migration.edited_since_import):
            return True
        written = (self._root / migration.path).stat().st_mtime
        return migration.at is not None and written > migration.at

    def save(self) -> None:
        is_news = self._applied and self._applied != self._stored.get("applied")
        if is_news and not self._on_a_copy:
            _store(self._root, applied=self._applied)


def _stored(root: Path) -> dict[str, dict[str, Any]]:
    try:
        stored = state.load(state.location(root) / "migrations.json")
    except UsageError:
        return {}
    return {key: value for key, value in stored.items() if isinstance(value, dict)}


def _store(root: Path, **parts: object) -> None:
    state.save(state.folder(root) / "migrations.json", {**_stored(root), **parts})

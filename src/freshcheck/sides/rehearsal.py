"""Runs Alembic revisions on a copy of a database that says it has them already."""

from __future__ import annotations

from collections.abc import Sequence

from .session import DataSession


def error_of(session: DataSession, paths: Sequence[str]) -> str:
    """Empty if each revision's upgrade ran. Raises NoSandboxError.

    The copy is first taken down to before them. A downgrade may be missing, so if the upgrade then
    fails, an empty database gets the whole history.
    """
    errors = []
    for empty in (False, True):
        with session.side({}, empty=empty) as side:
            survey = side.survey(session.python(), apply=(), again=paths)
        if set(survey.ran).issuperset(paths) and not survey.errors:
            return ""
        errors += survey.errors
    return errors[0].rstrip(".") if errors else "Alembic did not take it up"

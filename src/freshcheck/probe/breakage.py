"""Finds a syntax error without booting anything."""

from __future__ import annotations

import ast
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from ..change.reading import Change
from ..errors import UnreachableError
from ..protocol import Kind
from ..runtime import disk
from ..server.session import Session


def refuse_if_broken(session: Session, change: Change) -> None:
    """Spare a working server a restart that cannot succeed, and explain one that is mute."""
    root, running, restart = session.config.root, session.running, session.may_restart
    greeting = running.greeting if running else None
    if greeting and (report := greeting.report):
        ours = "{}.{}.".format(*sys.version_info)
        modules = {i.path for i in report.inputs if i.kind is Kind.MODULE}
        certain = restart and report.python_version.startswith(ours)
        suspects = [fault.path for fault in report.faults if certain and fault.path in modules]
    else:
        mute = greeting is None or (greeting.stamp is None and greeting.status >= 500)
        suspects = [file.path for file in change.files if file.certain and mute and not restart]
    for path, error in _syntax_errors(root, suspects):
        raise UnreachableError(
            f"The server cannot load {path}.",
            next=f"Fix {path}:{error.lineno}, then try again.",
            log="".join(traceback.format_exception_only(error)).rstrip(),
        )


def _syntax_errors(root: Path, paths: Iterable[str]) -> Iterable[tuple[str, SyntaxError]]:
    for path in paths:
        if path.endswith(".py") and (source := disk.read(str(root / path))):
            try:
                ast.parse(source, str(root / path))
            except SyntaxError as error:
                yield path, error
            except (ValueError, RecursionError):
                continue

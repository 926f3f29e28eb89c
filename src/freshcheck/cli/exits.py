"""Verdicts and errors as exit codes."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

import click

from ..config import Config, load_redactor
from ..errors import FreshcheckError, StrangerError, UnreachableError
from ..redaction import Redactor
from . import checkout, terminal

CODES = {"verified": 0, "fresh": 0, "failed": 1, "stale": 3, "unproven": 4, "unreachable": 5}
BAD_USAGE = 2


def report_error(error: Exception, *, as_json: bool) -> int:
    """Print an error, and return its exit code."""
    if isinstance(error, (UnreachableError, StrangerError)):
        return _report_verdict(error, as_json)
    # By its name, because click before 8.2 has no such class.
    if isinstance(error, click.ClickException) and type(error).__name__ == "NoArgsIsHelpError":
        error.show()
        return BAD_USAGE
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        message = error.format_message()
        advice = f"See `{context.command_path if context else 'freshcheck'} --help`."
    elif isinstance(error, FreshcheckError):
        message, advice = str(error), error.next
    elif isinstance(error, OSError):
        message, advice = f"{error.filename or 'The system'}: {error.strerror or error}.", ""
    else:
        message = f"freshcheck itself failed, with {type(error).__name__}: {error}"
        advice = "Run it again with FRESHCHECK_DEBUG=1, and report the traceback."
    message, advice = map(_redactor().text, (message, advice))
    if as_json:
        terminal.print_json(error_json(message, advice))
    else:
        terminal.print_error(message, advice)
    return BAD_USAGE


def _redactor() -> Redactor:
    if root := checkout.root():
        with contextlib.suppress(OSError):
            return load_redactor(Config(Path(root)))
    return Redactor(environ=os.environ.items())


def error_json(message: str, advice: str) -> dict[str, object]:
    empty: dict[str, object] = {"before": None, "after": None}
    empty |= {key: [] for key in ("stale", "expectations", "canaries", "diff", "places")}
    return {"schema": 1, "verdict": None, "error": message, **empty, "next": advice or message}


def _report_verdict(error: UnreachableError | StrangerError, as_json: bool) -> int:
    # Imported here because the hooks use this module, and must start quickly.
    from ..verify.result import result_of_error
    from .report.printout import print_result

    result = result_of_error(error).redacted(_redactor())
    print_result(result, as_json=as_json)
    return CODES[result.verdict.value]

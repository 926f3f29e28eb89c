"""Tells from a command line whether a process that has no stamp serves the project's app.

Much else listens from a project's folder: docs, a front end, a mock. What is taken for the server
gets stopped, so only whole words count, and of a path only its last part.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from . import commands

_SERVER = r"uvicorn|gunicorn|hypercorn|daphne|granian|waitress(-serve)?|runserver\w*|fastapi"
_LAUNCHER = r"python[\d.]*|node(mon)?|uvx?|poetry|pipenv|pdm|hatch|run|exec|env"
_TAKES_A_VALUE = ("-r", "--require", "--import", "--loader", "-X", "-W", "--with")
# These listen from inside a project too, and a stray HTTP request can upset them.
_TOOL = r"(debugpy.adapter|ipykernel\w*|jupyter[\w-]*|pylsp|pytest)$"


def is_tool(argv: Sequence[str]) -> bool:
    return any(re.search(_TOOL, word) for word in argv[:3])


def is_dev_server(argv: Sequence[str]) -> bool:
    words = _words(argv)
    return {"flask", "run"} <= {*words} or any(re.fullmatch(_SERVER, word) for word in words)


def serves_the_app(argv: Sequence[str], command: commands.Command | None) -> bool:
    """Whether it is what `command` starts, or a dev server that names no other app."""
    words, ours = _words(argv), _words([commands.text(command or "")])
    theirs, named = _apps(words), _apps(ours)
    # `app` may be `src.app` from another folder, but `users.main` is not `billing.main`.
    same = any(a.endswith(b) or b.endswith(a) for a in theirs for b in named)
    if theirs and named and not same:
        return False
    running, main = _main(words), _main(ours)
    return is_dev_server(argv) or (bool(main) and main[:1] == running[:1] and {*main} <= {*words})


def _main(words: Sequence[str]) -> list[str]:
    """The program and its plain arguments, without the values of flags."""
    own = (word for flag, word in pairwise(("", *words)) if flag not in _TAKES_A_VALUE)
    plain = (word for word in own if re.fullmatch(r"[A-Za-z][\w.:-]*", word))
    return [word for word in plain if not re.fullmatch(_LAUNCHER, word)]


def _words(argv: Sequence[str]) -> list[str]:
    """A process may have set a title, such as `gunicorn: master [app:app]`."""
    line = argv[0].split() if len([*filter(None, argv)]) == 1 and argv[0] else argv
    return [os.path.basename(word.removesuffix("/__main__.py")).strip("[]'\":") for word in line]


def _apps(words: Sequence[str]) -> set[str]:
    """Each module that is named as the app, after a dot."""
    specs = [word for word in words if re.fullmatch(r"[A-Za-z_][\w.]*:[A-Za-z_].*", word)]
    specs += [word for flag, word in pairwise(words) if flag in ("--app", "-A")]
    return {"." + spec.partition(":")[0].removesuffix(".py") for spec in specs}

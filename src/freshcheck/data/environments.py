"""Gives Poetry and Pipenv the project's virtual environment, although they run in a copy.

Both name an environment after the project's path, so in a copy they would make a new, empty one.
Both use the one in `VIRTUAL_ENV`, if that is set. So a sandbox has a script by each one's name
first on its PATH, which asks the tool for the working tree's environment and then runs the tool.
A hook in the tool's Python would not do: pipx starts that with -E.
"""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

#: The arguments with which each tool prints the path of the environment.
_QUESTIONS = {"poetry": "env info --path", "pipenv": "--venv"}
_SCRIPT = """\
#!/bin/sh
tool={tool} top={top} real_top={real_top}
# The flags before `run` may name another folder, as in `poetry -C backend run`.
flags=
for word; do
    if [ "$word" = run ] && [ -z "$VIRTUAL_ENV" ]; then
        here=$(pwd -P)
        found=$(cd "$real_top${{here#"$top"}}" && "$tool" $flags {question} </dev/null 2>/dev/null)
        [ -d "$found" ] && export VIRTUAL_ENV="$(cd "$found" && pwd -P)"
        break
    fi
    flags="$flags $word"
done
exec "$tool" "$@"
"""


def write_scripts(folder: Path, search_path: str, real_top: Path, top: Path) -> None:
    """`folder` is made only if one of the tools is installed."""
    for name, question in _QUESTIONS.items():
        if tool := shutil.which(name, path=search_path):
            paths = {"tool": tool, "top": top, "real_top": real_top}
            quoted = {key: shlex.quote(str(path)) for key, path in paths.items()}
            folder.mkdir(exist_ok=True)
            (folder / name).write_text(_SCRIPT.format(question=question, **quoted))
            (folder / name).chmod(0o700)


def link_poetrys_folder(real_cache: Path, cache: Path) -> None:
    """Poetry keeps its environments in the user's cache, and a sandbox has a private one."""
    environments = Path("pypoetry", "virtualenvs")
    (cache / environments.parent).mkdir(parents=True)
    if (real_cache / environments).is_dir():
        (cache / environments).symlink_to(real_cache / environments)

"""Gives Poetry, Pipenv and Hatch the project's virtual environment, although they run in a copy.

They name an environment after the project's path, so in a copy they would make a new, empty one.
Each can be given another in a variable. So a sandbox has a script by each one's name first on its
PATH, which asks the tool for the working tree's environment, sets that variable and runs the tool.
A hook in the tool's Python would not do: pipx starts that with -E.
"""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

#: For each tool, the arguments with which it prints the environment, and the variables to set.
_TOOLS = {
    "poetry": ("env info --path", 'VIRTUAL_ENV="$found"'),
    "pipenv": ("--venv", 'VIRTUAL_ENV="$found"'),
    "hatch": (
        "env find $name",
        'HATCH_ENV_TYPE_VIRTUAL_PATH="$found" HATCH_DATA_DIR="$TMPDIR/hatch"',
    ),
}
_SCRIPT = """\
#!/bin/sh
tool={tool} top={top} real_top={real_top}

# Its flags may name a folder or an environment: `poetry -C api run`, `hatch -e dev run`,
# `hatch run dev:serve`.
print_the_environment() {{
    flags= name=$HATCH_ENV here=$(pwd -P)
    while [ "$1" != run ]; do
        [ $# -gt 0 ] || return
        case $1 in -e | --env) name=$2 ;; esac
        flags="$flags $1"
        shift
    done
    case $2 in *:*) name=${{2%%:*}} ;; esac
    cd "$real_top${{here#"$top"}}" && "$tool" $flags {question} </dev/null 2>/dev/null
}}

found=$(print_the_environment "$@")
if [ -d "$found" ]; then
    found=$(cd "$found" && pwd -P)
    export {variables}
fi
exec "$tool" "$@"
"""


def write_scripts(folder: Path, search_path: str, real_top: Path, top: Path) -> None:
    """`folder` is made only if one of the tools is installed."""
    for name, (question, variables) in _TOOLS.items():
        if tool := shutil.which(name, path=search_path):
            paths = {"tool": tool, "top": top, "real_top": real_top}
            quoted = {key: shlex.quote(str(path)) for key, path in paths.items()}
            folder.mkdir(exist_ok=True)
            script = _SCRIPT.format(question=question, variables=variables, **quoted)
            (folder / name).write_text(script)
            (folder / name).chmod(0o700)


def link_poetrys_folder(real_cache: Path, cache: Path) -> None:
    """Poetry keeps its environments in the user's cache, and a sandbox has a private one."""
    environments = Path("pypoetry", "virtualenvs")
    (cache / environments.parent).mkdir(parents=True)
    if (real_cache / environments).is_dir():
        (cache / environments).symlink_to(real_cache / environments)

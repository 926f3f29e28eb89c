"""Classifies a file by its path, for when the server has not been seen to use it.

Paths are relative to the project root and use forward slashes.
"""

from __future__ import annotations

import enum
import re

from ..protocol import STATE_FOLDER
from .globs import Patterns


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TOOL_FOLDERS = _words("__pycache__ node_modules site-packages __pypackages__ htmlcov")
_LITTER_FOLDERS = TOOL_FOLDERS | {STATE_FOLDER}
OUTPUT_FOLDERS = _words("build dist target")
DATA_FOLDERS = _words("cache caches log logs media tmp temp upload uploads")
_STORAGE_FOLDERS = DATA_FOLDERS | _words("data instance public static storage var")
TEST_FOLDERS = _words("test tests __tests__ e2e")
DOC_FOLDERS = _words("doc docs")
TEMPLATE_FOLDERS = _words("templates jinja2")
#: A folder with one of these in it is a virtual environment.
ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")

CONFIG_SUFFIXES = _words(".json .json5 .jsonc .toml .yaml .yml .ini .cfg .conf .env .properties")
TEMPLATE_SUFFIXES = _words(".html .htm .jinja .jinja2 .j2 .mako .tmpl .tpl .sql .graphql .xml")
_RENDERED_SUFFIXES = _words(".html .htm .djhtml .jinja .jinja2 .j2 .txt .xml .eml .mjml")
_SERVED_FOLDERS = _words("static public") | OUTPUT_FOLDERS
MEDIA_SUFFIXES = _words(".png .jpg .jpeg .gif .svg .ico .webp .woff .woff2 .ttf .pdf")
ASSET_SUFFIXES = MEDIA_SUFFIXES | _words(".css .scss .js .mjs .jsx .ts .tsx .vue .map")
NATIVE_SUFFIXES = _words(".c .h .cc .cpp .cxx .hpp .pyx .pxd .pxi .rs .go .zig .f90")
PROGRAM_SUFFIXES = NATIVE_SUFFIXES | _words(
    ".js .mjs .cjs .jsx .ts .mts .tsx .rb .php .java .kt .cs .ex .exs .swift .lua"
)
CODE_SUFFIXES = PROGRAM_SUFFIXES | {".py"}
_SOURCE_SUFFIXES = TEMPLATE_SUFFIXES | CODE_SUFFIXES | {".css", ".scss", ".vue", ".svelte"}

_DOC_SUFFIXES = (".md", ".mdx", ".markdown", ".rst", ".adoc", ".txt")
_DOC_NAMES = _words("readme licence license changelog authors notice note notes todo")
_TEST = re.compile(
    r"^((.*_)?test_.*|.*_tests?|tests|conftest)\.(py|go)$|\.(test|spec)\.[cm]?[jt]sx?$"
)
_TEST_FOLDER = re.compile(r"(^|/)(([^/]*[_-])?(tests|e2e)|(tests|e2e)[_-][^/]*)/")
_LITTER = re.compile(
    r"~$|^\.#|^#.*#$|\.(sw[a-p]|swx|bak|orig|rej|tmp|pyc|pyo)$|___jb_\w+___$|\.tmp\.[\w.]+$"
    r"|^(4913|\.DS_Store|Thumbs\.db|__pycache__|\.freshcheck|\.git|\.coverage)$|^\.\w+_cache$"
)
_DATA = re.compile(r"\.(sqlite3?|db)(-journal|-wal|-shm)?$|\.log(\.[\w-]+)?$|\.(pid|sock|out)$")
_TOOLING = (
    r"^(pyproject\.toml|freshcheck\.toml|setup\.(py|cfg)|tox\.ini|noxfile\.py|pytest\.ini|mypy\.ini"
    r"|\.?ruff\.toml|mkdocs\.yml|package(-lock)?\.json|[jt]sconfig.*\.json|pnpm-lock\.yaml|.*\.lock"
    r"|(docker-)?compose.*\.ya?ml|Dockerfile.*|\.(git|docker)\w+|\.editorconfig|\.mcp\.json"
    r"|\.pre-commit-config\.yaml|\.python-version|(GNU)?[Mm]akefile|\.?[Jj]ustfile|Procfile.*|Pipfile"
    r"|.*\.Dockerfile"
    r"|Taskfile\.ya?ml|Jenkinsfile|MANIFEST\.in|CODEOWNERS|\.flake8|\.?pylintrc|\.coveragerc)$"
)
_DOTENV_EXAMPLE = r"[._-](example|sample|template|dist)$"


class Role(enum.Enum):
    """Whether a file that differs is part of the change."""

    CERTAIN = "certain"
    UNCERTAIN = "uncertain"  # part of the change only if the server takes it
    NONE = "none"


def base(path: str) -> str:
    return path.rpartition("/")[2]


def suffix(path: str) -> str:
    stem, dot, ending = base(path).rpartition(".")
    return (dot + ending).lower() if stem else ""


def _under(path: str, folders: frozenset[str]) -> bool:
    return not folders.isdisjoint(path.split("/")[:-1])


def is_doc(path: str) -> bool:
    # An app may well have a package called `docs`, so only a top folder of that name counts.
    in_docs = "/" in path and path.partition("/")[0] in DOC_FOLDERS
    name = base(path).lower()
    is_prose = name.endswith(_DOC_SUFFIXES) or name in _DOC_NAMES
    return in_docs or (is_prose and not _under(path, TEMPLATE_FOLDERS))


def is_test(path: str) -> bool:
    return _under(path, TEST_FOLDERS) or bool(_TEST_FOLDER.search(path) or _TEST.search(base(path)))


def is_test_in(test: str, group: str) -> bool:
    """Whether the id `group` is that test, or its function, class, module or folder."""
    return test == group or test.startswith((f"{group}[", f"{group}::", f"{group}/"))


def is_litter(path: str) -> bool:
    """Left by an editor, the interpreter or another tool."""
    return _under(path, _LITTER_FOLDERS) or bool(_LITTER.search(base(path)))


def is_data(path: str) -> bool:
    """The kind of thing that an app writes: a database, a log, an upload, a cache."""
    return bool(_DATA.search(path)) or (_under(path, DATA_FOLDERS) and not _is_source(path))


def _is_source(path: str) -> bool:
    """Whether a file in a data folder is source: `routes/upload/a.js` is, `uploads/a.js` is not."""
    among_code = path.partition("/")[0] not in _STORAGE_FOLDERS
    is_code = path.endswith(".py") or (among_code and suffix(path) in CODE_SUFFIXES)
    return is_code or _under(path, TEMPLATE_FOLDERS)


def is_tooling(path: str) -> bool:
    """Settings of the tools around the app, and not of the app."""
    hidden = any(part.startswith(".") for part in path.split("/")[:-1])
    return hidden or bool(re.search(_TOOLING, base(path)))


def is_dotenv(path: str) -> bool:
    name = base(path)
    return (
        name.startswith((".env", ".flaskenv"))
        and not re.search(_DOTENV_EXAMPLE, name)
        and not is_litter(name)
    )


def holds_variables(path: str) -> bool:
    """A `.env` file, or one like `dev.env`."""
    return is_dotenv(path) or suffix(path) == ".env"


def is_the_systems(path: str) -> bool:
    """Outside the root and under /etc or /usr, like the list of MIME types."""
    return bool(re.match(r"(\.\./)+(etc|private/etc|usr)/", path))  # macOS links /etc there


def is_aside(path: str) -> bool:
    """Docs, tests and litter: never part of the server unless it was seen to take them."""
    return is_doc(path) or is_test(path) or is_litter(path)


def is_python(path: str) -> bool:
    return suffix(path) == ".py"


def may_hold_secrets(path: str) -> bool:
    """Wider than what a server takes variables from: `.env.bak` holds the same passwords."""
    return base(path).startswith((".env", ".flaskenv")) or suffix(path) == ".env"


def is_data_even_if_tracked(path: str) -> bool:
    """Data by its own name. A committed `cache/policy.json` is not data for its folder's name."""
    return is_data(base(path))


def classify(path: str, *, tracked: bool, ignore: Patterns) -> Role:
    """What part a file that differs from the base plays in the change."""
    if is_litter(path) or ignore.match(path):
        return Role.NONE
    # A server may well import `ab_test.py`, or be a library's `tests/demo/app.py`.
    if path.startswith("../") or is_aside(path) or is_tooling(path):
        return Role.UNCERTAIN
    if is_data(path) and not (tracked and suffix(path) in _SOURCE_SUFFIXES):
        return Role.UNCERTAIN
    if tracked or suffix(path) in _SOURCE_SUFFIXES:
        return Role.CERTAIN
    return Role.UNCERTAIN


def is_carried(path: str, *, tracked: bool, ignore: Patterns) -> bool:
    """Whether the copy of the base gets today's file, because it is data or a local setting."""
    if is_data(path):
        return not tracked or is_data_even_if_tracked(path)
    local = is_dotenv(path) or base(path) == "freshcheck.toml" or ignore.match(path)
    return local and not tracked


def is_in_template_folder(path: str) -> bool:
    return _under(path, TEMPLATE_FOLDERS)


def is_in_served_folder(path: str) -> bool:
    return _under(path, _SERVED_FOLDERS)


def may_be_template(path: str) -> bool:
    """Whether Django or Jinja may render it. Its content has the last word."""
    if is_in_template_folder(path):
        return not is_python(path)
    return suffix(path) in _RENDERED_SUFFIXES and not _under(path, _SERVED_FOLDERS)


def can_hold_canaries(path: str) -> bool:
    return is_python(path) or may_be_template(path)

"""Scripts and style sheets that a bundler or a compiler wrote.

The first of these that says anything is taken: the file's source map, the paths that the bundler
left in it as comments, a line of `package.json` that writes it, or a namesake beside it.
"""

from __future__ import annotations

import binascii
import json
import os
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from .. import disk
from .derivation import Derivation, Project
from .includes import with_included

_COMPILED_FROM = {
    ".css": (".scss", ".sass", ".less", ".styl"),
    ".js": (".ts", ".tsx", ".jsx"),
    ".mjs": (".mts",),
}
_MAP_LINK = r"[#@] sourceMappingURL=([^\s*]+)[\s*/]*$"
_PATH_COMMENT = r"(?m)^ {0,2}(?://|/\*) ([\w./@-]+\.\w+)(?: \*/)?$"
_OUTPUT = r"(?:\s-o|\s--out(?:put|file|-file)|>)[= ]*(\S+)"
_OUTPUT_FOLDER = r"\s--out-?dir[= ](\S+)"


def derivations(product: str, project: Project) -> Iterator[Derivation]:
    if os.path.splitext(product)[1] not in _COMPILED_FROM:
        return
    text, home = disk.read_text(product), _package_folder(product, project)
    if mapped := list(_by_source_map(product, text, home)):
        yield from mapped
        return
    sources = _in_comments(product, text, home)
    sources = sources or with_included(_in_scripts(product, home) or _namesakes(product))
    for source in sources:
        yield Derivation(product, source)


def _package_folder(product: str, project: Project) -> str:
    """Where a bundler runs: by the nearest `package.json` above the product, else in the root."""
    folder = os.path.dirname(product)
    while folder.startswith(project.root + os.sep):
        if os.path.isfile(os.path.join(folder, "package.json")):
            return folder
        folder = os.path.dirname(folder)
    return project.root


def _by_source_map(product: str, text: str, home: str) -> Iterator[Derivation]:
    source_map, folder = _source_map(product, text)
    listed, contents = source_map.get("sources"), source_map.get("sourcesContent")
    if not isinstance(listed, list):
        return
    held = dict(enumerate(contents)) if isinstance(contents, list) else {}
    # webpack spells a path with the package's name, so a vendored bundle leads to no file here.
    own_prefix = f"webpack://{_package(home).get('name', '')}/"
    for position, name in enumerate(map(str, listed)):
        if name.startswith(own_prefix):
            path = os.path.join(home, name.removeprefix(own_prefix))
        else:
            below = str(source_map.get("sourceRoot") or "")
            path = os.path.join(folder, below, name.removeprefix("file://"))
        source = os.path.normpath(path)
        if os.path.isfile(source):
            content = _digest(str(held.get(position)))
            yield Derivation(product, source, partial(_is_held, source, content))


def _source_map(product: str, text: str) -> tuple[dict[str, Any], str]:
    """The map, and the folder that its paths start from."""
    link = re.search(_MAP_LINK, text[text.rfind("sourceMappingURL=") - 2 :])
    target = link[1] if link else os.path.basename(product) + ".map"
    if not target.startswith("data:"):
        path = os.path.join(os.path.dirname(product), target)
        return _json_object(disk.read_text(path)), os.path.dirname(path)
    try:
        return _json_object(binascii.a2b_base64(target.partition(",")[2])), os.path.dirname(product)
    except ValueError:
        return {}, ""


def _is_held(source: str, digest: str) -> bool | None:
    """A difference shows nothing: the map may hold the source as a loader had changed it."""
    return True if _digest(disk.read_text(source)) == digest else None


def _digest(text: str) -> str:
    return disk.digest(text.replace("\r\n", "\n").encode(errors="replace"))


def _in_comments(product: str, text: str, home: str) -> list[str]:
    """Unless it minifies, esbuild puts each source's path above its code."""
    named = (os.path.normpath(os.path.join(home, name)) for name in re.findall(_PATH_COMMENT, text))
    return [path for path in dict.fromkeys(named) if path != product and os.path.isfile(path)]


def _in_scripts(product: str, home: str) -> list[str]:
    """The other files on a command line that has the product as its output."""
    scripts = _package(home).get("scripts")
    lines = " && ".join(map(str, scripts.values())) if isinstance(scripts, dict) else ""
    found = []
    for command in re.split(r"&&|;|\|\|", re.sub("""["']""", "", lines)):
        words = re.split(r"[\s=]+", command.strip())
        paths = [os.path.normpath(os.path.join(home, word)) for word in words[1:]]
        files = [path for path in paths if path != product and os.path.isfile(path)]
        for output in re.findall(_OUTPUT, command):
            if os.path.normpath(os.path.join(home, output)) == product:
                found += files
        for output in re.findall(_OUTPUT_FOLDER, command):
            if os.path.normpath(os.path.join(home, output)) == os.path.dirname(product):
                found += [path for path in files if _stem(path) == _stem(product)]
    return found


def _namesakes(product: str) -> list[str]:
    stem, ending = os.path.splitext(product)
    endings = _COMPILED_FROM[ending]
    if stem.endswith(".min"):
        stem, endings = stem.removesuffix(".min"), (ending, *endings)
    return [stem + each for each in endings if os.path.isfile(stem + each)][:1]


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _package(home: str) -> dict[str, Any]:
    return _json_object(disk.read_text(os.path.join(home, "package.json")))


def _json_object(text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}

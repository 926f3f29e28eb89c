"""Python modules that a tool wrote: Jinja's precompiled templates, and protoc's classes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from .. import disk
from .derivation import Derivation, Project

#: By the module's file name, the line in which it names its source.
_NAMING_LINES = {
    r"tmpl_[0-9a-f]{40}\.py": r"(?m)^name = '([^']+)'$",
    r"\w+_pb2\.py": r"(?m)^# source: (\S+)$",
}


def derivations(product: str, project: Project) -> Iterator[Derivation]:
    for file_name, line in _NAMING_LINES.items():
        if not re.fullmatch(file_name, os.path.basename(product)):
            continue
        for name in re.findall(line, disk.read_text(product)):
            # The name starts at a search folder that the module does not give.
            found = [path for path in project.files if f"/{path}".endswith(f"/{name}")]
            if found:
                yield Derivation(product, project.absolute(min(found, key=len)))

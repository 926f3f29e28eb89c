"""Small files to upload. They stay in freshcheck's folder, so that a printed probe finds them."""

from __future__ import annotations

import base64
import os
from dataclasses import dataclass
from pathlib import Path

from .. import state

_CONTENTS = {
    "png": base64.b64decode(  # one pixel
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
    ),
    "csv": b"name,value\nsample,1\n",
    "json": b"{}\n",
    "html": b'<!doctype html><dl><dt><a href="https://example.com/">sample</a></dl>\n',
    "txt": b"sample\n",
}
_PICTURES = ("image", "avatar", "photo", "picture", "logo", "icon", "jpg", "jpeg")


@dataclass(frozen=True)
class Uploads:
    root: Path
    folder: Path  # from which the user runs freshcheck

    def path_for(self, name: str, accept: str = "") -> str:
        """A file that suits a field of this name, with this `accept` attribute."""
        wanted = (accept or name).lower()
        kinds = ["png"] if any(word in wanted for word in _PICTURES) else []
        kind = next(iter(kinds + [kind for kind in _CONTENTS if kind in wanted]), "txt")
        file = state.folder(self.root, "samples") / f"sample.{kind}"
        if not file.exists():
            file.write_bytes(_CONTENTS[kind])
        return os.path.relpath(file, self.folder) if file.is_relative_to(self.root) else str(file)

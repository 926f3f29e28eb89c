"""Finds the URL of a changed script, style sheet or image: by its path, and by the pages' links."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from urllib.parse import urljoin, urlsplit

from ..change.place import Place, PlaceKind
from ..client.response import Response
from ..system import names
from .candidate import Candidate, Source, quoted

_BUILT_INTO = {".scss": ".css", ".sass": ".css", ".ts": ".js", ".tsx": ".js", ".jsx": ".js"}
_MOST_BUNDLES = 10
_RELATIVE_PATH = re.compile(r"""["'(]([\w./-]{1,200}\.\w+)["')]""")


class Assets:
    def __init__(self, places: Sequence[Place]) -> None:
        files = (place for place in places if place.kind is PlaceKind.FILE and not place.removed)
        paths = (path for place in files for path in (*place.products, place.path))
        self._files = [path for path in paths if names.suffix(path) in names.ASSET_SUFFIXES]
        #: The URLs' paths at which one of the files may be served.
        self.paths: set[str] = set()
        self._bundles: set[str] = set()

    def guesses(self) -> Iterator[Candidate]:
        for file in self._files:
            inside = f"/{file}".rpartition("/static/")[2].lstrip("/")
            elsewhere = (f"/{inside.split('/', 1)[-1]}", f"/static/{names.base(file)}")
            in_its_package = f"/{file.split('/', 1)[-1]}"
            for path in (f"/static/{inside}", f"/{file}", in_its_package, *elsewhere):
                self.paths.add(quoted(path))
                yield Candidate("GET", quoted(path), source=Source.EARLIER)

    def imported_by(self, response: Response) -> Iterator[Candidate]:
        """The changed files that a style sheet or a script pulls in, by their names."""
        if names.suffix(urlsplit(response.url).path) not in (".css", ".js", ".mjs"):
            return
        for link in dict.fromkeys(_RELATIVE_PATH.findall(response.text)):
            if names.base(link) in map(names.base, self._files):
                path = quoted(urlsplit(urljoin(response.url, link)).path)
                self.paths.add(path)
                yield Candidate("GET", path, source=Source.EARLIER)

    def may_serve_one(self, link: str) -> bool:
        """Whether the link has a changed file's name, or may be a bundle that is built from one."""
        path = link.partition("?")[0]
        kinds = [_BUILT_INTO.get(names.suffix(file), names.suffix(file)) for file in self._files]
        if names.suffix(path) not in kinds:
            return False
        if _stem(path) not in map(_stem, self._files):
            if names.suffix(path) not in (".css", ".js") or len(self._bundles) >= _MOST_BUNDLES:
                return False
            self._bundles.add(path)
        self.paths.add(link)
        return True


def _stem(path: str) -> str:
    return names.base(path).partition(".")[0]

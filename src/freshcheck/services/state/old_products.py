"""Keeps copies of built files, so that the old code can have the old ones after a rebuild.

Git ignores most built files, and only the user knows how to build them. So each that a server
reports is copied to `.freshcheck/products/`, with the digests of the sources that it was built
from. One that is behind an edited source is taken to be built from that source as committed.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ... import state
from ...change.git import GitError, Repository
from ...change.listing import project_files
from ...change.versions import ABSENT, Version
from ...protocol import Cause, Input, Report
from ...system import disk, names, store
from ...system.products.twins import UNPACKERS

_FOLDER = "products"
_MOST_BYTES = 64 * 1024 * 1024  # of all copies together
_MOST_COPIES = 500


class _Copy(NamedTuple):
    """Its file has a line of JSON with these fields, and then the product's content."""

    product: str
    sources: dict[str, str]


def keep(root: Path, report: Report) -> None:
    """Copy each built file that the process took, unless that was done before."""
    behind = {fault.path for fault in report.faults if fault.cause is Cause.UNBUILT}
    for taken in report.inputs:
        if not taken.built_from or taken.path in report.written or not _is_in_the_tree(taken.path):
            continue
        with contextlib.suppress(OSError, GitError):  # the old code then goes without it
            if _is_as_in(root, Path(report.root), (taken.path, *taken.built_from)):
                _keep(root, taken, behind)


def put_back(root: Path, versions: Mapping[str, Version]) -> dict[str, Version]:
    """`versions`, with the old state of what is built from them."""
    if not versions:
        return {}
    found: dict[str, Version] = {}
    files = disk.Disk()
    for file, copy in _copies(root):
        if copy.product in found or versions.keys().isdisjoint(copy.sources):
            continue
        old = {}
        for path in copy.sources:
            old[path] = (
                versions[path].digest if path in versions else files.digest(str(root / path))
            )
        if old == copy.sources:
            found[copy.product] = Version.of(file.read_bytes().partition(b"\n")[2])
    for path in (*versions, *found):
        found |= dict.fromkeys(_stand_ins(root, path), ABSENT)
    return {**found, **versions}


def _stand_ins(root: Path, path: str) -> Iterator[str]:
    """The products that take a file's place. Without them, the file itself is used."""
    for ending in UNPACKERS:
        if (root / (path + ending)).is_file():
            yield path + ending
    if names.is_python(path):
        module = Path(path)
        for name in disk.names_in(str(root / module.parent)):
            if name.partition(".")[0] == module.stem and name.endswith((".so", ".pyd")):
                yield module.with_name(name).as_posix()


def _is_in_the_tree(path: str) -> bool:
    return not (os.path.isabs(path) or path.startswith("..") or "site-packages/" in path)


def _is_as_in(root: Path, tree: Path, paths: Iterable[str]) -> bool:
    """A sandbox's copy of a file has the original's time, unless it was taken back or rebuilt."""
    if tree == root:
        return True
    return all((root / p).stat().st_mtime_ns == (tree / p).stat().st_mtime_ns for p in paths)


def _keep(root: Path, product: Input, behind: set[str]) -> None:
    status = os.stat(root / product.path)
    name = disk.digest(os.fsencode(f"{product.path} {status.st_size} {status.st_mtime_ns}"))
    file = state.location(root) / _FOLDER / name
    if file.exists() or status.st_size > _MOST_BYTES:
        return
    sources, files, own = {}, disk.Disk(), set(project_files(root))
    for path in product.built_from:
        if path not in own and path not in behind:  # built in turn, as Cython's C file is
            continue
        sources[path] = files.digest(str(root / path))
        if path in behind:
            committed = _committed(root, path)
            if committed in ("", sources[path]):  # it is older still, as after a pull
                return
            sources[path] = committed
    header = json.dumps(_Copy(product.path, sources)).encode()
    state.folder(root, _FOLDER)
    store.write(str(file), header + b"\n" + (root / product.path).read_bytes())
    _drop_the_oldest(file.parent)


def _committed(root: Path, path: str) -> str:
    repository = Repository.around(root)
    if repository is None or repository.head is None:
        return ""
    from_the_top = Path(os.path.relpath(root / path, repository.top)).as_posix()
    return disk.digest(repository.file_at(repository.head, from_the_top))


def _copies(root: Path) -> list[tuple[Path, _Copy]]:
    found = []
    for file in _newest_first(state.location(root) / _FOLDER):
        with contextlib.suppress(OSError, ValueError, TypeError), file.open("rb") as stream:
            found.append((file, _Copy(*json.loads(stream.readline()))))
    return found


def _drop_the_oldest(folder: Path) -> None:
    total = 0
    for count, file in enumerate(_newest_first(folder)):
        total += file.stat().st_size
        if total > _MOST_BYTES or count >= _MOST_COPIES:
            file.unlink()


def _newest_first(folder: Path) -> list[Path]:
    files = [folder / name for name in disk.names_in(str(folder)) if not name.endswith(".tmp")]
    return sorted(files, key=lambda file: disk.changed_at(str(file)) or 0, reverse=True)

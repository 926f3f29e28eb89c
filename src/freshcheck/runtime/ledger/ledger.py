"""The ledger: what the process took from the disk, and which of it the disk no longer holds.

Any thread may add to it at any time, an importing one included, so adding takes no lock.
"""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from types import CodeType

from ...protocol import Cause, Fault, Input, Kind
from ...stamp import State
from ...system import disk, names
from ...system.root import project_id
from ..zones import Zone, Zones
from . import entries
from .entries import Content, Dependency, Grip, Holder, Link, Scan
from .products import Products
from .stores import Stores
from .writes import Writes

IMPORTER = "import"  # the holder of every module
GUESS = "guess"
NAMED = "named"  # C code may have read the file, for all that is known until Python does
SHADOWS = "shadows"

_SERVING_LIMIT = 20_000
_MISSING_LIMIT = 2_000
_HOLDER_LIMIT = 64
_NEW_FOLDER_LIMIT = 500


class Ledger:
    def __init__(self, zones: Zones) -> None:
        self.zones = zones
        self.disk = disk.Disk()
        self.writes = Writes(project_id(zones.root))
        self.stores = Stores(project_id(zones.root))
        self.contents: dict[str, Content] = {}
        self.listings: dict[str, dict[Hashable, Scan]] = {}
        self.dependencies: dict[str, Dependency] = {}
        #: Symlinks that boot-time code resolved, so that no input is spelled with them.
        self.links: dict[str, Link] = {}
        self.products = Products(self.disk)
        #: Faults that no later state of the disk can clear.
        self.lasting: dict[str, Fault] = {}
        #: Paths entered or altered since the freshness check last looked.
        self.news: deque[str] = deque()
        #: Listings that hold a new folder, where a file that counts may yet appear.
        self.unsettled: set[str] = set()
        self.booting = True
        self.booted_at = float("inf")
        #: Whether a file guessed to be read at boot stays so after a request reads it.
        self.guess_stands: Callable[[str], bool] = lambda path: True
        self._served = self._missed = 0

    def take(
        self,
        path: str,
        kind: Kind,
        site: Hashable,
        grip: Grip,
        digest: str | None = None,
        code: CodeType | None = None,
    ) -> None:
        """Record that the code at `site` takes the file's content now."""
        digest = digest or self.disk.digest(path)
        entry = self.contents.get(path)
        if entry is None:
            if grip in (Grip.MAYBE, Grip.PASSING) and not self._has_room(digest, grip):
                return
            entry = self.contents.setdefault(path, Content(path, kind))
        self._accept_own_write(entry)
        if kind is not Kind.FILE:
            entry.kind = kind
        old = entry.holders.get(site)
        if old and (old.digest, old.code) == (digest, code):
            return
        if old is None and len(entry.holders) >= _HOLDER_LIMIT:
            return
        entry.holders[site] = Holder(digest, grip, time.time(), code)
        if site != NAMED and digest != disk.PRESENT:
            entry.holders.pop(NAMED, None)
        if GUESS in entry.holders and not self.booting and not self.guess_stands(path):
            entry.holders.pop(GUESS, None)
        self.news.append(path)

    def release(self, path: str, site: Hashable) -> None:
        """The code at `site` has let go of what it took."""
        entry = self.contents.get(path)
        if entry and entry.holders.pop(site, None):
            self.news.append(path)

    def will_write(self, path: str, *, replaces: bool) -> None:
        """`replaces` is false for an open that leaves the content as it is."""
        self._settle(path)
        if replaces and (entry := self.contents.get(path)):
            entry.missed = set()
        self.writes.announce(path, replaces=replaces)

    def settle_writes(self) -> None:
        """Call when the app starts or stops work, which divides its writes from other people's."""
        for path in self.writes.unsettled(self.contents):
            self._settle(path)

    def _settle(self, path: str) -> None:
        entry = self.contents.get(path)
        if entry is None:
            self.writes.settle(path)
            return
        self._accept_own_write(entry)
        digests = {holder.digest for holder in list(entry.holders.values())}
        entry.missed = digests - {self.disk.digest(path), disk.PRESENT}

    def linger(self, path: str, site: Hashable) -> None:
        """What the code at `site` took may stay in use, though it is about to take it anew."""
        entry = self.contents.get(path)
        if entry and (old := entry.holders.get(site)):
            self.take(path, entry.kind, ("lingering", old.digest), Grip.MAYBE, old.digest)

    def _has_room(self, digest: str, grip: Grip) -> bool:
        """Bound the number of entries, since clients choose the paths that a server looks up."""
        if digest == disk.ABSENT:
            self._missed += 1
            return self._missed <= _MISSING_LIMIT
        self._served += 1
        if self._served > _SERVING_LIMIT and grip is Grip.MAYBE:
            self.give_up(f"more than {_SERVING_LIMIT} files were read while serving")
        return self._served <= _SERVING_LIMIT

    def has_loaded(self, path: str) -> bool:
        entry = self.contents.get(path)
        return entry is not None and IMPORTER in entry.holders

    def has_read(self, path: str) -> bool:
        """Whether any code holds its content, and has not only asked if it exists."""
        entry = self.contents.get(path)
        holders = list(entry.holders.values()) if entry else ()
        return any(holder.digest != disk.PRESENT for holder in holders)

    def scan(self, folder: str, site: Hashable, scan: Scan) -> None:
        scans = self.listings.setdefault(folder, {})
        if site in scans or len(scans) < _HOLDER_LIMIT:
            scans[site] = scan
            self.news.append(folder)

    def depend(self, path: str, *, doubtful: bool = False) -> None:
        if path not in self.dependencies and (status := disk.status_of(path)):
            signature = None if doubtful else disk.signature(status)
            self.dependencies[path] = Dependency(signature, time.time())
            self.news.append(path)

    def follow(
        self, link: str, grip: Grip, *, target: str | None = None, inherited: bool = False
    ) -> None:
        if self.zones.counts(link) and (link not in self.links or self.links[link].grip < grip):
            self.links[link] = Link(target or os.path.realpath(link), grip, time.time(), inherited)
            self.news.append(link)

    def condemn(self, path: str, state: State, cause: Cause, reason: str) -> None:
        fault = Fault(self.zones.relative(path), state, cause, reason, None, disk.changed_at(path))
        self.lasting[path] = fault
        self.news.append(path)

    def give_up(self, reason: str) -> None:
        """From here on the ledger is incomplete, so the process is never fresh again."""
        if self.zones.root not in self.lasting:
            self.condemn(self.zones.root, State.UNKNOWN, Cause.ERROR, reason)

    def knows(self, path: str) -> bool:
        books = (self.contents, self.listings, self.dependencies, self.links)
        return any(path in book for book in books) or path in self.products.sources

    def paths(self) -> set[str]:
        taken = {*self.contents, *self.listings, *self.dependencies, *self.links}
        return {*taken, *self.products.sources, *self.lasting}

    def faults(self, path: str) -> list[Fault]:
        """What is wrong with one path, by the disk as it is now."""
        found = [self.lasting[path]] if path in self.lasting else []
        if path in self.products.sources:
            found.extend(self._source_faults(path))
        if entry := self.contents.get(path):
            found.extend(self._content_faults(entry))
        if path in self.listings:
            found.extend(self._listing_faults(path))
        if path in self.links:
            found.extend(self._link_faults(path))
        dependency = self.dependencies.get(path)
        if dependency and not dependency.is_unchanged(path):
            reason = "this dependency changed after it was imported"
            found.append(self._fault(path, Grip.KEPT, reason, dependency.at))
        return found

    def faults_rest_on_itself(self, path: str) -> bool:
        """Whether only a write to this very path can change its faults, as with a module."""
        entry = self.contents.get(path)
        if path in self.links or path in self.products.sources:
            return False
        return entry is not None and entry.kind is Kind.MODULE

    def _content_faults(self, entry: Content) -> Iterator[Fault]:
        self._accept_own_write(entry)
        now = self.disk.digest(entry.path)
        holder = entry.outdated(now)
        if holder is None or self._is_data(entry, holder, now):
            return
        if entry.kind is Kind.FILE and self.writes.explain(entry.path):
            entry.missed = set()
            self._rebase(entry)
        elif holder.code is not None and holder.digest == now:
            reason = "the process runs cached bytecode that is older than this source"
            fault = self._fault(entry.path, Grip.KEPT, reason, holder.at)
            yield fault._replace(cause=Cause.BYTECODE)
        else:
            reason = entries.reason(entry.kind, holder, now)
            yield self._fault(entry.path, holder.grip, reason, holder.at)

    def _is_data(self, entry: Content, holder: Holder, now: str) -> bool:
        """Whether it is in a library's store, or is a deleted entry of the app's own cache."""
        if entry.kind is not Kind.FILE:
            return False
        if now == disk.ABSENT and holder.grip is Grip.MAYBE and entry.path in self.writes.paths:
            return True
        return self.stores.holds(entry.path, at_boot=holder.grip is Grip.KEPT)

    def _source_faults(self, source: str) -> Iterator[Fault]:
        relative, changed = self.zones.relative(source), disk.changed_at(source)
        for product in self.products.behind(source):
            name = self.zones.relative(product)
            if product in self.writes.paths:
                reason = f"changed after the app built {name} from it"
                yield Fault(relative, State.UNKNOWN, Cause.CHANGED, reason, None, changed)
            else:
                reason = f"is not what {name} was built from"
                yield Fault(relative, State.STALE, Cause.UNBUILT, reason, None, changed, name)

    def _link_faults(self, link: str) -> Iterator[Fault]:
        (then, grip, at, inherited), now = self.links[link], os.path.realpath(link)
        if now == then or self.writes.is_as_left(link) or (inherited and not os.path.isdir(link)):
            return
        taken = (p for p in list(self.contents) if (p + os.sep).startswith(then + os.sep))
        if any(self.disk.digest(p) != self.disk.digest(now + p[len(then) :]) for p in taken):
            fault = self._fault(link, grip, "points elsewhere than it did at boot", at)
            yield fault._replace(cause=Cause.RELINKED) if inherited else fault

    def _accept_own_write(self, entry: Content) -> None:
        if self.writes.settle(entry.path) and entry.kind is Kind.FILE:
            self._rebase(entry)

    def _rebase(self, entry: Content) -> None:
        now = self.disk.digest(entry.path)
        for site, holder in list(entry.holders.items()):
            if holder.digest not in entry.missed:
                entry.holders[site] = holder._replace(digest=now)

    def _listing_faults(self, folder: str) -> Iterator[Fault]:
        now = disk.names_in(folder)
        self.unsettled.discard(folder)
        for site, scan in list(self.listings[folder].items()):
            if self.stores.holds(folder, at_boot=scan.grip is Grip.KEPT):
                continue
            for name in sorted(now ^ scan.names):
                path = os.path.join(folder, name)
                if names.is_litter(name) or not self.zones.counts(path):
                    continue
                self._settle(path)
                if self.writes.made_or_removed(path):
                    continue
                if self._could_match(scan, folder, name) and not self.writes.explain(path):
                    event = "added to" if name in now else "removed from"
                    reason = f"{event} a folder that " + {
                        Grip.KEPT: "was scanned at boot",
                        Grip.MAYBE: "was scanned while serving; the old list may be cached",
                    }.get(scan.grip, "may have been searched before freshcheck was imported")
                    if site == SHADOWS:
                        reason = "an import would now find this, in place of the module it took"
                    yield self._fault(path, scan.grip, reason, scan.at)

    def _could_match(self, scan: Scan, folder: str, name: str) -> bool:
        if scan.matches(name):
            return True
        path = os.path.join(folder, name)
        if not os.path.isdir(path):
            return False
        self.unsettled.add(folder)
        below = (
            os.path.relpath(os.path.join(parent, file), folder).replace(os.sep, "/")
            for parent, _, files in os.walk(path)
            for file in files
        )
        return any(scan.matches(file) for file in islice(below, _NEW_FOLDER_LIMIT))

    def _fault(self, path: str, grip: Grip, reason: str, at: float) -> Fault:
        relative = self.zones.relative(path)
        return Fault(relative, grip.state, Cause.CHANGED, reason, at, disk.changed_at(path))

    def inputs(self) -> Iterator[Input]:
        for entry in list(self.contents.values()):
            holders = list(entry.holders.values())
            if not holders or self._is_a_dependency(entry.path):
                continue
            digests = {entries.DOUBTFUL if h.code else h.digest for h in holders}
            grips = {holder.grip for holder in holders}
            yield Input(
                self.zones.relative(entry.path),
                Kind.MISSING if digests == {disk.ABSENT} else entry.kind,
                tuple(sorted(digests)),
                kept=Grip.KEPT in grips,
                guessed=grips == {Grip.GUESSED},
                late=min(holder.at for holder in holders) > self.booted_at,
                built_from=self._origins(entry.path),
            )
        yield from self._source_inputs()
        for folder, scans in list(self.listings.items()):
            # A site that is a string marks freshcheck's own listing of the folder.
            seen = [scan for site, scan in list(scans.items()) if not isinstance(site, str)]
            if seen and self.zones.zone(folder) is not Zone.DEPENDENCY:
                kept = any(scan.grip is Grip.KEPT for scan in seen)
                listed = tuple(sorted({name for s in seen for name in s.names if s.matches(name)}))
                yield Input(self.zones.relative(folder), Kind.LISTING, listed, kept)

    def _is_a_dependency(self, path: str) -> bool:
        return self.zones.zone(path) is Zone.DEPENDENCY and path not in self.products

    def _source_inputs(self) -> Iterator[Input]:
        """The sources that the process has only through what was built from them."""
        for source, ties in list(self.products.sources.items()):
            if ties and source not in self.contents:
                digests = {tie.built_from or entries.DOUBTFUL for tie in list(ties.values())}
                kept = any(map(self.has_loaded, list(ties)))
                path, origins = self.zones.relative(source), self._origins(source)
                yield Input(path, Kind.FILE, tuple(sorted(digests)), kept, built_from=origins)

    def _origins(self, path: str) -> tuple[str, ...]:
        return tuple(map(self.zones.relative, self.products.origins(path)))

"""What a run is about: the change, its edit, and the places that the proof still wants."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..change.feeds import with_what_they_feed
from ..change.place import Place, PlaceKind
from ..change.reading import Change
from ..change.uses import Uses
from ..config import Config
from ..evidence.observation import Observation
from ..evidence.records import PlaceState
from ..evidence.store import Store
from ..proof.api import Proof
from ..proof.book import Batch, Book
from ..proof.scope import Scope, scope_of, with_dotenv
from ..protocol import Kind, Mark, Report
from ..services import cmdline
from ..services.state import old_products, outside
from ..system import names
from .seen import Seen

_RECIPES = {"make": "makefile", "just": "justfile", "task": "taskfile.yml", "honcho": "procfile"}


@dataclass(frozen=True)
class Target:
    """The places that it gives know what would show their use."""

    config: Config
    change: Change  # what the verdict is about
    scope: Scope  # what the proof is about, which may hold committed work too
    store: Store | None  # None outside git
    uses: Uses
    #: The sources of those native libraries of which no old build has been kept.
    compiled: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls,
        config: Config,
        change: Change,
        replaced: Report | None = None,
        booted: Report | None = None,
        uses: Uses | None = None,
    ) -> Target:
        """The reports are those of the server that was running, and of the new one.

        `uses` may be those of an earlier target on the same tree.
        """
        uses = uses or Uses(config.root)
        if change.tree is None:
            return cls(config, change, Scope(change, ""), None, uses)
        store = Store(config.root, change.tree.repository)
        outdated = [fault.path for fault in replaced.faults] if replaced else []
        change = with_dotenv(change, store, outdated)
        compiled = _without_an_old_build(config, change, booted) if booted else frozenset()
        scope = scope_of(config, change, store)
        return cls(config, change, scope, store, uses, compiled)

    def with_the_stored_proof(self) -> Target:
        tree = self.change.tree
        return replace(self, store=Store(self.config.root, tree.repository)) if tree else self

    @cached_property
    def book(self) -> Book | None:
        return Book(self.config, self.scope, self.store) if self.store else None

    @cached_property
    def places(self) -> list[Place]:
        """Those of the change."""
        return self._with_uses(self.change.places)

    @cached_property
    def edit(self) -> list[Place]:
        return self.book.edit(self.places) if self.book else []

    @cached_property
    def unsettled(self) -> list[PlaceState]:
        return [each for each in self.book.states() if not each.is_settled] if self.book else []

    def left_open(self, passes: Sequence[Observation] = ()) -> list[Place]:
        """The places of the change that are open, and would be with these passes too."""
        return self.book.left_open(self.places, passes) if self.book else []

    def _with_uses(self, places: Sequence[Place]) -> list[Place]:
        found = [self.uses.added_to(self._as_versioned(place)) for place in places]
        return with_what_they_feed(self.config.root, found)

    def _as_versioned(self, place: Place) -> Place:
        """A copy of the tree gets today's ignored files, and only `build` can make old ones."""
        is_built_by_hand = place.path in self.compiled and not self.config.build
        is_a_file = place.kind is PlaceKind.FILE and self.change.has_no_old_side(place.path)
        return replace(place, is_unversioned=True) if is_built_by_hand or is_a_file else place

    @cached_property
    def marks(self) -> list[Mark]:
        """Every canary, the entry of each edited function, and the reads of all else."""
        marks: list[Mark] = []
        for place in (*self.places, *self._with_uses(self.scope.change.places)):
            marks += [canary.mark for canary in place.canaries]
            marks += [place.entry] if place.entry else []
            marks += sorted(place.uses | place.neighbours)
        return list(dict.fromkeys(marks))

    def served(self, seen: Seen, replaced: Report | None) -> Target:
        """Without the files that turned out to be no part of the server.

        The server that was `replaced` may have read a page that this one has not been asked for.
        """
        inputs = {*self._recipes(), *seen.taken, *seen.built}
        if seen.report is None and seen.stamp is None:
            inputs.update(outside.input_paths(self.config))
        for each in replaced.inputs if replaced and seen.report else ():
            if each.kind is Kind.FILE and names.is_doc(each.path) and not each.guessed:
                inputs.add(each.path)
        return self.narrowed(inputs, tuple(seen.written))

    def narrowed(self, inputs: Collection[str], written: Collection[str]) -> Target:
        scope = replace(self.scope, change=self.scope.change.narrowed(inputs, written))
        return replace(self, change=self.change.narrowed(inputs, written), scope=scope)

    def _recipes(self) -> list[str]:
        """A Makefile is a tool's settings, unless that tool builds or starts the server."""
        words = cmdline.words(self.config.command, self.config.build)
        named = {_RECIPES[word] for word in words if word in _RECIPES}
        return [
            file.path
            for file in self.scope.change.differences
            if names.base(file.path).lower() in named
        ]

    def record(
        self, batches: Sequence[Batch], receipt: str, mended: Sequence[Observation] = ()
    ) -> Proof:
        """Store the evidence. Those that are `mended` only end their failures."""
        change, root = self.scope.change, self.config.root
        if change.tree is None:
            return Proof(root, (), in_git=False)
        with Store.editing(root, change.tree.repository) as store:
            shared = store.shared
            shared.inputs = sorted({*shared.inputs, *(change.inputs or ())})
            shared.written = sorted(change.written)
            scope = replace(self.scope, change=change.narrowed(shared.inputs, shared.written))
            book = Book(self.config, scope, store)
            book.fix_the_edit()
            for seen in mended:
                book.mend(seen)
            book.add(self._with_uses(scope.change.places), batches, receipt)
            return Proof(root, book.close(), book.failures(), book.digest)


def _without_an_old_build(config: Config, change: Change, booted: Report) -> frozenset[str]:
    """The sources of each native library of the server that a copy of the base cannot be given."""
    found: set[str] = set()
    for library in booted.inputs:
        if library.kind is not Kind.LIBRARY:
            continue
        old = {
            path: version for path in library.built_from if (version := change.old_version(path))
        }
        if library.path not in old_products.put_back(config.root, old):
            found.update(library.built_from)
    return frozenset(found)

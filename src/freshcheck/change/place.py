"""What a comparison finds: changed files, their places, and the canaries in those."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from ..protocol import Mark
from ..system import disk

WHOLE_FILE = range(1, 2**31)


@dataclass(frozen=True)
class Canary:
    """One changed statement, expression or deletion. No two of a file share a mark."""

    path: str
    line: int  # for a deletion, the nearest line of the new file
    end_line: int  # of the header, for a compound statement
    source: str  # the first line that changed; for a deletion, the deleted text
    mark: Mark
    deleted: bool = False
    guards: tuple[Mark, ...] = ()  # what changed under this header, which then does not count
    around: tuple[int, int] | None = None  # for a deletion, the lines of its two neighbours
    inert: bool = False  # the change has no effect on behaviour, like a rename or a log call
    #: For a deleted branch or handler, its ways in, as marks in the old file. It has fired if the
    #: old code fires one of them.
    old_marks: tuple[Mark, ...] = ()
    #: It is on a part of a changed statement that only sometimes runs, as a side of `or` does.
    is_a_side: bool = False

    @property
    def fingerprint(self) -> str:
        """The same for as long as its line reads the same, wherever that moves."""
        return disk.digest(self.source.encode(errors="replace"))[:12]


class PlaceKind(str, enum.Enum):
    FUNCTION = "function"
    TEMPLATE = "template"
    DECLARATION = "declaration"  # a constant, a field, a decorator, a default
    MIGRATION = "migration"
    FILE = "file"


class Use(enum.Enum):
    """What shows that a declaration was used."""

    READ = "an expression reads its name"
    CALL = "its function is called, or its template rendered"
    GONE = "it is removed, and nothing refers to it any more"
    UNSEEN = "nothing can: it has to be needed"


@dataclass(frozen=True)
class Place:
    """One part of the change, which is proven as a whole."""

    path: str
    line: int  # the first changed one
    name: str  # empty for a whole file
    kind: PlaceKind
    digest: str  # of its content, without comments and layout
    lines: range  # all of its lines
    canaries: tuple[Canary, ...] = ()
    #: For each canary, a name for its spot that holds as long as `digest` does.
    keys: tuple[str, ...] = ()
    entry: Mark | None = None  # fires when the function is called, or the template rendered
    names: frozenset[str] = frozenset()  # by which other code refers to a declaration
    removed: bool = False
    old: str = ""  # a digest of what the base has in its stead
    use: Use = Use.UNSEEN
    is_an_order: bool = False  # it stands for a new order of statements
    is_a_new_constant: bool = False
    members: tuple[Place, ...] = ()  # of a new class: its header and its fields
    products: tuple[str, ...] = ()  # the changed files that are built from it
    #: These are filled in by `Uses.added_to`. One of the marks fires when the place is used.
    uses: frozenset[Mark] = field(default=frozenset(), compare=False)
    #: Marks that only come near it. For a file that is read at boot, they are the entries of the
    #: functions beside the code that names it. For a declaration, they read one of its names.
    neighbours: frozenset[Mark] = field(default=frozenset(), compare=False)
    #: For a new constant, the keys of the changed declarations that are made from it.
    feeds: frozenset[str] = field(default=frozenset(), compare=False)
    is_used_by_loading: bool = field(default=False, compare=False)  # it has no line to run
    #: A copy of the tree may get no old version of it, as of `.env` or of a compiled library.
    is_unversioned: bool = field(default=False, compare=False)
    is_called_at_boot: bool = field(default=False, compare=False)
    #: As a part of the edit, it has lost the canaries that were proven before that.
    is_partly_proven: bool = field(default=False, compare=False)

    @property
    def id(self) -> str:
        """It differs once the place's text does."""
        return f"{self.kind.value} {self.path} {self.name} {self.digest}"

    @property
    def key(self) -> str:
        """Evidence is stored under this, so it ends when the old or the new text changes."""
        return f"{self.id} {self.old}"

    @property
    def label(self) -> str:
        """It stays the same for as long as the place differs from the base at all."""
        return f"{self.name}@{self.path}"

    @property
    def runs(self) -> bool:
        """Whether all that changed in it can be seen to run."""
        return self.kind in (PlaceKind.FUNCTION, PlaceKind.TEMPLATE) and bool(self.canaries)

    @property
    def where(self) -> str:
        is_whole_file = self.kind in (PlaceKind.FILE, PlaceKind.MIGRATION)
        return self.path if is_whole_file else f"{self.path}:{self.line}"


@dataclass(frozen=True)
class FileChange:
    """How one file differs. The path is relative to the root, with forward slashes."""

    path: str
    canaries: tuple[Canary, ...] = ()  # in function and lambda bodies only
    outside: tuple[int, ...] = ()  # changed lines that can hold no canary
    opaque: bool = False  # not Python, or it does not parse
    certain: bool = True  # False if it counts only once the server is seen to take it
    is_test: bool = False
    removed: bool = False
    migration: bool = False
    entry: Mark | None = None  # of a template: fires whenever it is rendered
    digest: str = ""  # of a template's content, without comments and white space
    places: tuple[Place, ...] = field(default=(), compare=False)  # the same changes, grouped
    helpers: tuple[str, ...] = ()  # the new functions that this file does not name again
    #: The names that only conditions of changed branches use, with the changes in those branches.
    deciders: tuple[tuple[str, tuple[Mark, ...]], ...] = ()

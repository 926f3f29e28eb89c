"""What the observations of a run did to the edit, all together. Only advice goes by this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..change.place import Canary, Place, PlaceKind
from ..evidence import rules
from ..evidence.observation import Observation
from .target import Target


@dataclass(frozen=True)
class Reach:
    target: Target
    observations: Sequence[Observation]

    def by_any(self, rule: Callable[[Place, Observation], bool], place: Place) -> bool:
        return any(rule(place, seen) for seen in self.observations)

    def reached(self, place: Place) -> bool:
        return self.by_any(rules.reached, place)

    @property
    def has_ledger(self) -> bool:
        return any(seen.has_ledger for seen in self.observations)

    @property
    def ran_the_edit(self) -> bool:
        return any(rules.ran_the_edit(self.target.edit, seen) for seen in self.observations)

    @property
    def deleted_branches(self) -> list[Canary]:
        """Those of the edit that are not known to be taken, in functions that were entered."""
        edit = self.target.edit
        return [c for seen in self.observations for c in rules.deleted_branches(edit, seen)]

    @property
    def only_migrations(self) -> bool:
        edit = self.target.edit
        has_one = any(place.kind is PlaceKind.MIGRATION for place in edit)
        return has_one and not any(place.canaries for place in edit)

    @property
    def untaken(self) -> list[Place]:
        """One place of each edited file that no process read."""
        found = {}
        for place in self.target.edit if self.has_ledger else ():
            rules_of_taking = (rules.loaded, rules.used, rules.entered)
            is_taken = any(self.by_any(rule, place) for rule in rules_of_taking)
            if not (is_taken or place.kind is PlaceKind.MIGRATION):
                found[place.path] = place
        return list(found.values())

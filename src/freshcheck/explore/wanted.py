"""What the proof still lacks, so that a search does not stop at a request which adds nothing."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..change.place import Place
from ..evidence.records import PlaceState
from ..protocol import Mark


class Wanted:
    """The places that are sought, each with the changed lines that have yet to run."""

    def __init__(self, places: Sequence[Place], states: Sequence[PlaceState]) -> None:
        self.places = places
        missing = {state.place.id: state.missing for state in states}
        self._marks: dict[str, frozenset[Mark]] = {}
        for place in places:
            canaries = (missing.get(place.id) or place.canaries) if place.runs else ()
            self._marks[place.id] = frozenset(canary.mark for canary in canaries)

    def __contains__(self, place: Place) -> bool:
        return place.id in self._marks

    def marks(self, place: Place) -> frozenset[Mark]:
        return self._marks.get(place.id, frozenset())

    def gains(self, place: Place, ran: Collection[Mark]) -> bool:
        """Whether a request that reaches the place, and runs these marks, adds to its proof."""
        if place not in self:
            return False
        is_untouched = len(self.marks(place)) == len(place.canaries) or not place.runs
        return is_untouched or not self.marks(place).isdisjoint(ran)

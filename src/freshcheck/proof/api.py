"""`freshcheck proof`: read the proof, or waive a part of it. No server is started."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..change.reading import Change, read_change
from ..config import Config
from ..errors import UsageError
from ..evidence import rules
from ..evidence.records import Failure, PlaceState, PlaceStatus
from ..evidence.store import Store
from . import advice, waivers
from .book import Book
from .scope import scope_of, with_dotenv
from .searches import Searches


@dataclass(frozen=True)
class Proof:
    root: Path
    places: tuple[PlaceState, ...]
    failures: tuple[Failure, ...] = ()
    tree: str = ""  # as `Failure.tree`, for today's change
    in_git: bool = True
    notes: tuple[str, ...] = ()

    @property
    def unsettled(self) -> list[PlaceState]:
        """The failed places, and then the open ones, with the code before the other files."""
        found = (each for each in self.places if not each.is_settled)
        return sorted(
            found, key=lambda s: (s.state is not PlaceStatus.FAILED, advice.is_a_plain_file(s))
        )

    @property
    def standing(self) -> list[Failure]:
        return [failure for failure in self.failures if not failure.waiver]

    @property
    def verdict(self) -> str:
        if not self.in_git:
            return "unproven"
        return rules.verdict_of_proof(self.places, self.failures).value

    @property
    def summary(self) -> str:
        if not self.in_git:
            return "Outside git there is no change to prove."
        if not self.places:
            return "There is no change."
        states = [each.state for each in self.places]
        total = len(states) - states.count(PlaceStatus.UNCHECKED)
        parts = [f"{states.count(PlaceStatus.PROVEN)} of {total} place{'s' * (total != 1)}"]
        for status in (PlaceStatus.WAIVED, PlaceStatus.UNCHECKED):
            if count := states.count(status):
                parts.append(f"{count} {status.value}")
        if count := len(self.standing):
            parts.append(f"{count} failure{'s' * (count != 1)}")
        return ", and ".join(parts)

    def steps(self, most: int = 5) -> list[str]:
        """What to do about the first few failures, and about the first `most` open places."""
        found = [advice.step_for_failure(each, self.tree) for each in self.standing[:3]]
        blamed = {label for failure in self.standing for label in failure.blamed}
        others = [each for each in self.unsettled if each.place.label not in blamed]
        searches = Searches(self.root)
        for state in others[:most]:
            step = advice.step_for(self.root, state, searches.of(state.place))
            found.append(step + advice.about_its_folder(state, others))
        return found

    @property
    def next(self) -> str:
        if not self.in_git:
            return "Run `git init`, and commit the code as it was before your edit."
        return next(iter(self.steps(1)), "Nothing.")

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "places": [each.to_json() for each in self.places],
            "failures": [each.to_json() for each in self.failures],
            **({"notes": list(self.notes)} if self.notes else {}),
            "next": self.next,
        }


def read_proof(config: Config, *, base: str | None = None) -> Proof:
    change = read_change(config.root, base=base, ignore=config.ignore)
    if change.tree is None:
        return Proof(config.root, (), in_git=False)
    store = Store(config.root, change.tree.repository)
    if store.damage:
        with Store.editing(config.root, change.tree.repository):
            pass  # saving it replaces the damaged file
    book = _book(config, change, store)
    notes = (store.damage,) if store.damage else ()
    return Proof(config.root, book.states(), book.failures(), book.digest, notes=notes)


def waive(config: Config, folder: Path, where: str, why: str, *, base: str | None = None) -> None:
    """Waive what `where` names: see `waivers.waive`."""
    change = read_change(config.root, base=base, ignore=config.ignore)
    if change.tree is None:
        raise UsageError(f"{where} is no place: there is no change.", next="Leave out --waive.")
    with Store.editing(config.root, change.tree.repository) as store:
        book = _book(config, change, store)
        book.fix_the_edit()
        waivers.waive(book, store, config.root, folder, where, why.strip())
        book.close()


def _book(config: Config, change: Change, store: Store) -> Book:
    # No server is asked, so the last one's word stands on which doubtful files it takes.
    change = with_dotenv(change, store).narrowed(store.shared.inputs, store.shared.written)
    return Book(config, scope_of(config, change, store), store)

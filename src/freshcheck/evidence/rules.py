"""The rules of the proof and of a run's verdict. Nothing here reads a file or starts a process."""

# The proof makes one claim: every changed line ran, in a fresh process, in something that passed,
# and nothing is known to be broken.
#
# The change is cut into places. An observation is one step, test or command, with the jobs that it
# enqueued. Each rule below looks at one observation at a time, so none lends evidence to another.
# Only a run whose processes were fresh, and whose tree stood still, has any observations. The base
# is the last commit. A side is an arm of `a if b else c`, or a later operand of `and` or `or`.
#
#     place                 is proven once passing observations have
#     function, template    run every changed statement, and every side in it that could raise
#     declaration, file     used it, or needed it
#     migration             a database that is known to have had this very text applied
#
# RAN      Its canary fired, and the statement did not raise. An exception is excused if the
#          observation is a test or asked for that status, and a test or the framework took the
#          exception for an answer. A deleted branch has run if the base enters it.
# USED     An expression read that very name, the function with that header was called, or the file
#          was opened or served. A new class is also used when anything reads one of its own
#          attributes from an instance. A read of what a test has patched in is no use, and nor is
#          one by an import or by Django's system checks. Loading counts only for a place that has
#          no line to run: a lock file, an empty or moved module, imports that were only sorted, or
#          something removed that nothing refers to. A file with no old version, such as `.env`, is
#          used by the functions beside the code that reads it, since it cannot be taken back.
# NEEDED   With this place alone taken back, the tree still imports, and the observation fails or
#          has another answer or other effects. That also stands in for the canaries that cannot
#          fire, as in a function that runs only at boot.
#
# A new constant from which a changed declaration is made is used or needed whenever that one is.
#
# Evidence is filed under the old and the new text of its place. It ends when a place that its
# observation went through is taken back, or when commits change its file and then change it again.
#
# The steps of a probe pass or fail together, and each test by itself. What fails adds no evidence,
# and the places that it reached are `failed` until something passes that reaches them. A crash or a
# failing test that the base does not have is a failure of the whole proof, until that same request
# or test passes. A test that fails on the base too counts for nothing, either way.
#
# A run's verdict is about its edit: the places that were open when the tree became what it is now,
# with the waived ones, or all if none was open. A passing run is `verified` if one of its
# observations exercised the edit.

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ..change.place import Canary, Place, PlaceKind
from ..protocol import BY_A_FRAMEWORK, Mark
from ..stamp import State
from ..system import names
from .observation import Observation, Result
from .records import Evidence, Failure, History, PlaceState, PlaceStatus, Record
from .verdict import Ground, Require, Verdict

# What one observation did to one place


def ran(seen: Observation) -> frozenset[Mark]:
    if not (seen.raised or seen.entered_before):
        return seen.fired
    excused = (each.mark for each in seen.raised if each.is_an_answer and seen.expects_errors)
    return seen.fired.union(excused, seen.entered_before)


def entered(place: Place, seen: Observation) -> bool:
    """Whether its function was called or its template rendered, whatever ran in it."""
    marks = {place.entry, *(canary.mark for canary in place.canaries)}
    return not marks.isdisjoint(ran(seen)) or any(each.mark in marks for each in seen.raised)


def loaded(place: Place, seen: Observation) -> bool:
    if not seen.has_ledger:
        return False
    if place.path in seen.built or (place.removed and place.kind is PlaceKind.FILE):
        return True
    return not seen.loaded.isdisjoint((place.path, *place.products))


def served(place: Place, seen: Observation) -> bool:
    return not seen.served.isdisjoint((place.path, *place.products))


def used(place: Place, seen: Observation) -> bool:
    if served(place, seen) or not place.uses.isdisjoint(ran(seen)):
        return True
    if place.is_unversioned and _ran_beside(place, seen):
        return True
    return place.is_used_by_loading and loaded(place, seen)


def is_near(place: Place, seen: Observation) -> bool:
    return _ran_beside(place, seen) or used(place, seen)


def _ran_beside(place: Place, seen: Observation) -> bool:
    """Whether it ran a function beside the code that read the file at boot."""
    return loaded(place, seen) and not place.neighbours.isdisjoint(ran(seen))


def is_watched(place: Place, seen: Observation) -> bool:
    """Whether a canary would have fired, had its changed lines run."""
    is_compiled = place.path in seen.built and place.path not in seen.loaded
    if is_compiled or not (place.runs and seen.has_ledger):
        return False
    return any(canary.mark not in seen.unwatched for canary in place.canaries)


def reached(place: Place, seen: Observation) -> bool:
    """Whether it ran or used the place. A log call does not count beside a real change."""
    if not is_watched(place, seen):
        return is_near(place, seen) or entered(place, seen)
    effective = [canary for canary in place.canaries if not canary.inert] or place.canaries
    marks = ran(seen)
    return served(place, seen) or any(canary.mark in marks for canary in effective)


def _out_of_sight(place: Place, seen: Observation) -> list[Canary]:
    """The canaries that could not have fired, so that only being needed can speak for them."""
    if not entered(place, seen):
        return list(place.canaries)
    if place.entry in seen.unwatched:  # the work went on in another process
        return []
    return [canary for canary in place.canaries if canary.mark in seen.unwatched]


# From observations to records


def evidence_from(place: Place, seen: Observation, record: Record) -> Evidence | None:
    """What a passing observation shows of the place, if anything."""
    marks, basis = set(ran(seen)), ""
    is_needed = place.key in seen.needed or not place.feeds.isdisjoint(seen.needed)
    if place.kind is PlaceKind.MIGRATION:
        basis = "applied" if place.path in seen.applied else ""
    elif place.runs:
        if used(place, seen) and not is_watched(place, seen):
            marks.update(canary.mark for canary in place.canaries)
        # A function that a request has been seen to run does not run only at boot.
        if is_needed and (entered(place, seen) or not record.evidence):
            marks.update(canary.mark for canary in _out_of_sight(place, seen))
    elif used(place, seen):
        basis = "served" if served(place, seen) else "used"
    elif is_needed:
        basis = "needed"
    pairs = zip(place.canaries, place.keys, strict=True)
    keys = tuple(key for canary, key in pairs if canary.mark in marks)
    if basis:
        return Evidence(keys, shown=True, basis=basis)
    if not keys:
        return None
    if is_needed and not entered(place, seen):
        return Evidence(keys, basis="needed")
    return Evidence(keys, basis="rendered" if place.kind is PlaceKind.TEMPLATE else "ran")


def went_through(place: Place, seen: Observation) -> bool:
    """Whether the observation may rest on the place. One whose use cannot be seen, it may."""
    if place.kind is PlaceKind.MIGRATION:
        return True
    if entered(place, seen) or used(place, seen) or place.key in seen.needed:
        return True
    has_readers = any(mark.node not in BY_A_FRAMEWORK for mark in place.uses)
    is_unseen = not place.runs and (place.kind is PlaceKind.FILE or not has_readers)
    return is_unseen and loaded(place, seen)


def after_a_pass(place: Place, record: Record, seen: Observation, run: Evidence) -> Record:
    """`run` has what all evidence of this observation shares, such as its receipt."""
    pairs = list(zip(place.canaries, place.keys, strict=True))
    errors = {each.mark: each.error for each in seen.raised}
    raised = {key: errors[canary.mark] for canary, key in pairs if canary.mark in errors}
    record = replace(record, raised=record.raised | raised)
    found = evidence_from(place, seen, record)
    if found or reached(place, seen):
        record = replace(record, failed="", receipt="")
    if found is None:
        return record
    is_news = not set(found.ran) <= _keys_run(record) or (found.shown and not _is_shown(record))
    if not is_news:
        return record
    through = tuple(label for label in run.through if label != place.label)
    found = replace(run, ran=found.ran, shown=found.shown, basis=found.basis, through=through)
    return replace(record, evidence=(*record.evidence, found))


def is_to_blame(place: Place, seen: Observation) -> bool:
    """For an observation of a run that failed. After a crash it is enough to have been entered."""
    if place.is_used_by_loading or (seen.is_a_test and seen.breaks_on_base):
        return False
    if reached(place, seen) or any(each.mark in place.uses for each in seen.raised):
        return True
    return seen.result is Result.BROKE and entered(place, seen)


def mends(seen: Observation, failure: Failure) -> bool:
    """A test that passes also shows that its module imports, and that its class can be set up."""
    return seen.key == failure.key or (seen.is_a_test and names.is_test_in(seen.key, failure.key))


def stands(seen: Observation) -> bool:
    """Whether it is a failure of the proof. It is one unless the base is known to break too."""
    return seen.result is Result.BROKE and not seen.breaks_on_base


# From records to states


def still_good(
    place: Place, record: Record, labels: Collection[str], history: Callable[[str], History]
) -> Record:
    """The record without the evidence that has ended. `labels` are those of today's places."""
    kept = []
    for evidence in record.evidence:
        since = history(evidence.base)
        gone = (label for label in evidence.through if label not in labels)
        is_taken_back = any(label.rpartition("@")[2] not in since.committed for label in gone)
        if not (is_taken_back or place.path in since.reworked):
            kept.append(evidence)
    return replace(record, evidence=tuple(kept))


def state_of(place: Place, record: Record) -> PlaceState:
    keys = _keys_run(record)
    unrun = [pair for pair in zip(place.canaries, place.keys, strict=True) if pair[1] not in keys]
    missing = [pair for pair in unrun if pair[1] not in record.waived_lines]
    is_shown = place.runs or _is_shown(record)
    if record.failed:
        return PlaceState(place, PlaceStatus.FAILED, record.receipt or None, record.failed)
    last = record.evidence[-1] if record.evidence else Evidence()
    found = PlaceState(place, PlaceStatus.OPEN, last.receipt or None, last.how)
    if is_shown and not unrun:
        return replace(found, state=PlaceStatus.PROVEN, basis=last.basis)
    if record.waiver or (is_shown and not missing):
        reasons = dict.fromkeys(record.waived_lines.get(key, "") for _, key in unrun)
        why = record.waiver or "; ".join(reasons)
        return replace(found, state=PlaceStatus.WAIVED, detail=why, missing=_canaries(unrun))
    missing.sort(key=lambda pair: pair[1] not in record.raised)
    raised = record.raised.get(missing[0][1], "") if missing else ""
    return replace(found, missing=_canaries(missing), raised=raised)


def _keys_run(record: Record) -> set[str]:
    return {key for evidence in record.evidence for key in evidence.ran}


def _is_shown(record: Record) -> bool:
    return any(evidence.shown for evidence in record.evidence)


def _canaries(pairs: Sequence[tuple[Canary, str]]) -> tuple[Canary, ...]:
    return tuple(canary for canary, _ in pairs)


def is_current(failure: Failure, files: Collection[str]) -> bool:
    """A failure belongs to its change, and ends once none of the files of that is changed."""
    return any(path in files for path in failure.files)


def verdict_of_proof(states: Sequence[PlaceState], failures: Sequence[Failure]) -> Verdict:
    is_broken = any(not failure.waiver for failure in failures)
    if is_broken or any(each.state is PlaceStatus.FAILED for each in states):
        return Verdict.FAILED
    return Verdict.VERIFIED if all(each.is_settled for each in states) else Verdict.UNPROVEN


# The edit


def edit_among(
    states: Sequence[PlaceState], proven_before: Mapping[str, Collection[str]]
) -> dict[str, list[str]]:
    """The edit of a tree that no run has seen: the key of each place, with those of its canaries.

    `proven_before` has, by label, the lines that a place had when it was last proven. If it has
    been edited again, only its newer lines count.
    """
    checked = [each for each in states if each.state is not PlaceStatus.UNCHECKED]
    if all(each.is_settled for each in checked):
        return {each.place.key: list(each.place.keys) for each in checked}
    edit = {}
    for place in (each.place for each in checked if each.state is not PlaceStatus.PROVEN):
        older = proven_before.get(place.label, ())
        pairs = zip(place.canaries, place.keys, strict=True)
        newer = [key for canary, key in pairs if canary.fingerprint not in older]
        edit[place.key] = newer or list(place.keys)
    return edit


# The verdict of a run


@dataclass(frozen=True)
class Circumstances:
    """What holds for a whole run. No field has a default, so none is passed over."""

    state: State
    moved: bool  # the tree changed during the run
    crashed: bool  # an exception that nothing handled, and whose status was not expected
    failed: bool  # an expectation does not hold
    inconclusive: bool  # a comparison had no before, or nothing steady in it
    bad_migration: bool  # a changed one is not applied, was edited afterwards, or is missing
    require: Require
    demand_missed: bool  # a canary that `--canary` or `--require all` asks for did not fire


#: What can show that an observation exercised the edit, the strongest first.
_GROUNDS = (
    Ground.CANARY,
    Ground.FLIPPED,
    Ground.UNCHANGED,
    Ground.SERVED,
    Ground.USED,
    Ground.MIGRATED,
    Ground.NOT_REQUIRED,
    Ground.LOADED,
    Ground.NOT_RUN,
)
#: The grounds on which a run gives its observations to the proof as passing ones.
PASSING = (*_GROUNDS, Ground.NO_CHANGE, Ground.DEMAND)


def judge(
    run: Circumstances, edit: Sequence[Place], observations: Sequence[Observation]
) -> tuple[Verdict, Ground]:
    """An answer from old code says nothing about the edit, so `stale` comes first."""
    if run.state is State.STALE:
        return Verdict.STALE, Ground.OLD_CODE
    if run.state is State.UNKNOWN:
        return Verdict.UNPROVEN, Ground.UNKNOWN
    if run.moved:
        return Verdict.UNPROVEN, Ground.MOVED
    if run.crashed:
        return Verdict.FAILED, Ground.CRASHED
    if run.failed:
        return Verdict.FAILED, Ground.EXPECTATION
    if run.inconclusive:
        return Verdict.UNPROVEN, Ground.INCONCLUSIVE
    if run.bad_migration:
        return Verdict.UNPROVEN, Ground.MIGRATION
    if run.demand_missed:
        return Verdict.UNPROVEN, Ground.DEMAND
    if not edit:
        return Verdict.VERIFIED, Ground.NO_CHANGE
    if run.require is Require.ALL and any(ran_the_edit(edit, seen) for seen in observations):
        return Verdict.VERIFIED, Ground.CANARY  # each canary has fired, in one or another
    grounds = [exercised(edit, seen) for seen in observations]
    grounds.append(Ground.NOT_REQUIRED if run.require is Require.NONE else Ground.NOT_RUN)
    ground = min(grounds, key=_GROUNDS.index)
    return (Verdict.UNPROVEN if ground is Ground.NOT_RUN else Verdict.VERIFIED), ground


def exercised(edit: Sequence[Place], seen: Observation) -> Ground:
    # Where the old code can be asked, running some of a function's changes is not enough.
    is_too_little = _left_unrun(edit, seen) and seen.flipped is False and not seen.unchanged
    if ran_the_edit(edit, seen) and not is_too_little:
        return Ground.CANARY
    if seen.flipped and not _is_another_flip(edit, seen):
        return Ground.FLIPPED
    is_in_use = any(is_near(place, seen) for place in edit if not is_watched(place, seen))
    if seen.unchanged and (is_in_use or any(_is_blind_to(place, seen) for place in edit)):
        return Ground.UNCHANGED
    if any(served(place, seen) for place in edit):
        return Ground.SERVED
    if any(not place.uses.isdisjoint(ran(seen)) for place in edit):
        return Ground.USED
    migrations = [place for place in edit if place.kind is PlaceKind.MIGRATION]
    is_applied = [place.path in seen.applied for place in migrations if not place.removed]
    if is_applied and all(is_applied) and not any(place.canaries for place in edit):
        return Ground.MIGRATED
    if all(used(place, seen) and not is_watched(place, seen) for place in edit):
        return Ground.LOADED
    is_loaded = has_nothing_to_run(edit) and all(loaded(place, seen) for place in edit)
    if is_loaded and is_in_use and seen.flipped is None:
        return Ground.LOADED
    return Ground.NOT_RUN


def ran_the_edit(edit: Sequence[Place], seen: Observation) -> bool:
    """Whether more ran than the header of a changed branch, or a log call beside a real change."""
    canaries = [canary for place in edit for canary in place.canaries if not canary.is_a_side]
    marks, fired = {canary.mark for canary in canaries}, ran(seen)
    only_inert = all(place.runs for place in edit) and all(canary.inert for canary in canaries)
    for canary in canaries:
        if canary.mark in fired and marks.isdisjoint(canary.guards):
            if only_inert or not canary.inert:
                return True
    return False


def _left_unrun(edit: Sequence[Place], seen: Observation) -> bool:
    known = ran(seen) | seen.unwatched
    statements = (c for place in edit if entered(place, seen) for c in place.canaries)
    return any(not canary.is_a_side and canary.mark not in known for canary in statements)


def _is_another_flip(edit: Sequence[Place], seen: Observation) -> bool:
    """Whether it may come from proven lines, which are taken back with the rest of their place."""
    passed_by = [place for place in edit if _was_passed_by(place, seen)]
    return len(passed_by) == len(edit) or any(place.is_partly_proven for place in passed_by)


def _was_passed_by(place: Place, seen: Observation) -> bool:
    """Whether canaries show that its function ran, and that none of the edit in it did."""
    known = ran(seen).union(seen.unwatched, (each.mark for each in seen.raised))
    is_unmet = all(c.mark not in known and not c.old_marks for c in place.canaries)
    return place.runs and entered(place, seen) and is_unmet


def _is_blind_to(place: Place, seen: Observation) -> bool:
    """Whether its process has the place's function, and no canary could watch that."""
    return place.runs and loaded(place, seen) and not is_watched(place, seen)


def has_nothing_to_run(edit: Sequence[Place]) -> bool:
    """Whether it has no function body, no migration and no program in another language."""
    for place in edit:
        if not all(canary.inert for canary in place.canaries):
            return False
        if place.kind is PlaceKind.FILE:
            if names.suffix(place.path) in names.PROGRAM_SUFFIXES and not place.removed:
                return False
        elif place.kind is not PlaceKind.DECLARATION and not place.canaries:
            return False
    return True


# What to ask the old code


def deleted_branches(places: Sequence[Place], seen: Observation) -> list[Canary]:
    """Those of the functions that it entered. Only the base can show that one was taken."""
    canaries = (canary for place in places if entered(place, seen) for canary in place.canaries)
    return [c for c in canaries if c.old_marks and c.mark not in seen.entered_before]


def wants_a_flip(
    run: Circumstances, edit: Sequence[Place], observations: Sequence[Observation]
) -> bool:
    """Whether the verdict turns on what the tree without the edit would answer."""
    hopes = set()
    for flipped in (True, False):
        supposed = [replace(seen, flipped=flipped) for seen in observations]
        hopes.add(judge(run, edit, supposed)[0])
    return len(hopes) > 1


def may_be_needed(
    places: Sequence[Place], observations: Sequence[Observation], *, is_all_that_is_left: bool
) -> list[Place]:
    """Those of the open places that are worth taking back, the likeliest first.

    A function that nothing entered may have run at boot, but is far more often another request's.
    So it waits for a sign, or for a run that `is_all_that_is_left`: one that proves nothing else.
    """
    found = []
    for place in places:
        if place.kind is PlaceKind.MIGRATION or place.feeds:
            continue
        if any(_is_worth_asking(place, seen, is_all_that_is_left) for seen in observations):
            found.append(place)
    is_near_one = {p.key: any(is_near(p, seen) for seen in observations) for p in found}
    return sorted(found, key=lambda place: (place.runs, not is_near_one[place.key]))


def _is_worth_asking(place: Place, seen: Observation, is_all_that_is_left: bool) -> bool:
    if place.runs and entered(place, seen):
        return bool(_out_of_sight(place, seen))
    if seen.flipped or not seen.has_ledger:
        return True
    if not loaded(place, seen):
        return is_all_that_is_left and place.kind is PlaceKind.FILE
    if place.runs and is_watched(place, seen):
        return place.is_called_at_boot or is_all_that_is_left
    return True
